from pathlib import Path
from textwrap import dedent

import pytest

from envcheck.launch import read_run
from envcheck.records.facts import Facts, Gpu, Machine, Package, Site

PACKAGES = "trl==0.19.1 transformers==4.53.0 accelerate==1.8.1 verl==0.5.0"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write files into the working directory, and return their paths."""
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
        return [Path(name) for name in files]

    return write


@pytest.fixture
def facts_with(tmp_path, monkeypatch):
    def facts_with(packages=PACKAGES, gpus=8, live=False):
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        return Facts(
            {name: Package(name, version) for name, version in (pin.split("==") for pin in packages.split())},
            machine=Machine(gpus=(Gpu("H100"),) * gpus if gpus else None),
            site=Site("python", (), {}) if live else None,
        )

    return facts_with


@pytest.fixture
def read(write, facts_with):
    """The run of the `given` files. Those `beside` them are only there to be followed."""

    def read(given, beside=None, **facts):
        write(beside or {})
        files = {"train.sh": given} if isinstance(given, str) else given
        return read_run(write(files), facts_with(**facts))

    return read


@pytest.fixture
def known():
    """The known values among some settings."""
    return lambda settings: {name: each.value for name, each in settings.items() if each.known}
