"""Faults of a release that show in its metadata: a bound that it enforces, or a yank."""

from collections.abc import Iterator

from packaging.version import Version

from envcheck.catalog import index
from envcheck.catalog.declared import declared
from envcheck.catalog.rules import Remedy
from envcheck.diagnose.outcome import Fault
from envcheck.records.facts import Facts
from envcheck.versions import canonical, parse_version

# pkgs_to_check_at_runtime in transformers/dependency_versions_check.py, the same from 4.40 to 5.27.
_ENFORCED = frozenset(
    {"filelock", "huggingface-hub", "numpy", "packaging", "pyyaml", "regex", "requests", "safetensors"}
    | {"tokenizers", "tqdm"}
)


def enforced_by_transformers(facts: Facts) -> Iterator[Fault]:
    for needed in declared(facts.packages["transformers"], facts):
        name = canonical(needed.name)
        found = parse_version(facts.version(name)) if name in _ENFORCED else None
        # transformers orders pre-releases otherwise than installers do, and may let one pass.
        if found and not found.is_prerelease and found not in needed.specifier:
            spec = f"{name}{needed.specifier}"
            yield Fault(
                values={"name": name, "found": facts.version(name), "spec": spec},
                packages=frozenset({"transformers", name}),
                remedies=(Remedy(install=(spec,)), Remedy(install=("transformers",))),
            )


def yanked(facts: Facts) -> Iterator[Fault]:
    for name, versions in index.load("releases", "_index")["yanked"].items():
        installed = parse_version(facts.version(name))
        if installed is None or Version(installed.public) not in map(Version, versions):
            continue  # spares opening the package's file
        release = index.release(name, facts.version(name))
        if release and release.yanked:
            yield Fault(
                values={"package": f"{name} {release.version}"},
                packages=frozenset({name}),
                remedies=(Remedy(install=(f"{name}>{release.version}",)),),
            )
