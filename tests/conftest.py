import json
import os
import subprocess
import sys
import venv
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from envcheck.catalog import index

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ENVCHECK_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("ENVCHECK_TODAY", index.index_date().isoformat())


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def finding(self, rule_id):
        [found] = [finding for finding in self.json["findings"] if finding["id"] == rule_id]
        return found


@pytest.fixture
def envcheck(tmp_path):
    """Run the real command in tmp_path."""

    def run(*arguments, stdin="", **variables):
        done = subprocess.run(
            [Path(sys.executable).with_name("envcheck"), *map(str, arguments)],
            cwd=tmp_path,
            input=stdin,
            env=os.environ | {"COLUMNS": "100"} | {name: str(value) for name, value in variables.items()},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return Finished(done.returncode, done.stdout, done.stderr)

    return run


@dataclass
class Environment:
    root: Path

    @property
    def python(self):
        return self.root / "bin/python"

    @property
    def site(self):
        return next(self.root.glob("lib/python*/site-packages"))

    def add(self, name, version, *requires, folder=None, **files):
        """Write a distribution's metadata, as an installer would."""
        metadata = (folder or self.site) / f"{name.replace('-', '_')}-{version}.dist-info"
        metadata.mkdir(parents=True)
        headers = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {line}" for line in requires)]
        (metadata / "METADATA").write_text(
            "\n".join(["Metadata-Version: 2.1", *headers, "", "Version: prose"])
        )
        for file_name, text in files.items():
            (metadata / file_name.replace("direct_url", "direct_url.json")).write_text(text)
        return metadata


@pytest.fixture
def environment(tmp_path):
    """A real, empty venv, with no pip."""
    venv.create(tmp_path / "env", symlinks=True)
    return Environment(tmp_path / "env")
