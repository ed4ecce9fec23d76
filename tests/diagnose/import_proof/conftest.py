import textwrap

import pytest

from envcheck.catalog.rules import bundled_rules
from envcheck.diagnose.judge import hits
from envcheck.diagnose.wording import fill
from envcheck.probe.distributions import read_distributions
from envcheck.records.facts import Facts, Site
from envcheck.records.run import Run, Setting


@pytest.fixture
def proofs():
    return [rule for rule in bundled_rules() if rule.family == "imports"]


@pytest.fixture
def installed(tmp_path):
    """Write files into a site-packages and return its facts. Versions are 99.0 unless given."""

    def install(files, *, versions=(), script=None, **settings):
        for name, text in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text))
            package = name.partition("/")[0]
            (tmp_path / package / "__init__.py").touch()
            version = dict(versions).get(package, "99.0")
            metadata = tmp_path / f"{package}-{version}.dist-info"
            metadata.mkdir(exist_ok=True)
            (metadata / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
        found = read_distributions([str(tmp_path)])
        run = Run(
            settings={name: Setting(name, value) for name, value in settings.items()},
            scripts={"train.py": textwrap.dedent(script)} if script else {},
        )
        return Facts(
            packages={name: each.package for name, each in found.items()},
            whole=True,
            run=run if script or settings else None,
            site=Site("python", (str(tmp_path),), {name: str(each.metadata) for name, each in found.items()}),
        )

    return install


@pytest.fixture
def titles(proofs):
    """Each finding as "severity: title"."""
    return lambda facts: [
        f"{hit.severity}: {fill(hit.rule.title, hit.fault.values, facts)}" for hit in hits(proofs, facts)
    ]


@pytest.fixture
def found(installed, titles):
    return lambda files, **options: titles(installed(files, **options))
