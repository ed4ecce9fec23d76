"""Which Python a lock is for."""

from pathlib import Path

import pytest

from envcheck.errors import InputError
from envcheck.locking.record import Given
from envcheck.locking.target import python_for
from envcheck.locking.words import read_request


def project(requires):
    text = f'[project]\nname = "mine"\nrequires-python = "{requires}"\ndependencies = ["einops"]\n'
    Path("pyproject.toml").write_text(text)
    return "pyproject.toml"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("Dockerfile").write_text("FROM python:3.13-slim\nRUN pip install einops\n")
    Path("environment.yml").write_text("dependencies:\n- python=3.9\n- pip:\n  - einops\n")


def test_a_files_python_outranks_the_machines_and_the_option_outranks_both(lock):
    assert "Python 3.13" in lock("Dockerfile", gpu="none", python_version=None).lock.target
    assert "Python 3.9" in lock("environment.yml", gpu="none", python_version=None).lock.target
    assert "Python 3.10" in lock("Dockerfile", gpu="none", python_version="3.10").lock.target


@pytest.mark.parametrize(
    ("requires", "python"),
    [("==3.10.*", "3.10"), (">=3.9", "3.11"), (">=3.12", "3.12"), ("~=3.10.4", "3.10"), (">=3.13", "3.13")],
)
def test_requires_python_keeps_the_machines_only_if_it_admits_it(requires, python):
    assert python_for(read_request(Given((project(requires),))), None, "3.11.2") == python


@pytest.mark.parametrize(
    ("requires", "others", "stated", "message"),
    [
        ("==3.10.*", [], "3.12", "but --python-version gives 3.12"),
        ("==3.10.*", ["Dockerfile"], None, "but Dockerfile gives 3.13"),
        (">=3.9", ["Dockerfile", "environment.yml"], None, "choose one"),
        ("<3.8", [], None, "leaves none"),
        ("three", [], None, "not a range"),
    ],
)
def test_a_contradiction_is_refused(lock, requires, others, stated, message):
    with pytest.raises(InputError, match=message):
        lock(project(requires), *others, python_version=stated)


def test_offline_does_not_override_a_files_python(lock):
    Path("Dockerfile").write_text("FROM python:3.13-slim\nRUN pip install trl\n")
    assert "is for Python 3.12" in lock("Dockerfile", offline=True, python_version=None).findings[0].detail
