"""How a repository installs itself, found from its folder."""

from pathlib import Path

import pytest

from envcheck.errors import InputError
from envcheck.requirements.repository import read_repository

PROJECT = '[project]\nname = "mine"\nversion = "1"\ndependencies = ["trl==0.17.0"]\n'
SETUP = 'from setuptools import setup\nsetup(name="mine", version="1", install_requires=["trl==0.17.0"])\n'


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(files, *extras):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        return read_repository(Path(), extras)

    return read


def wanted(repository):
    return {f"{one.name}{one.specifier}" for one in repository.requirements if one.role == "requirement"}


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "trl==0.17.0\n"},
        {"pyproject.toml": PROJECT},
        {"setup.py": SETUP},
        {
            "setup.cfg": "[metadata]\nname = mine\n[options]\ninstall_requires =\n  trl==0.17.0\n",
            "setup.py": "from setuptools import setup\nsetup()\n",
        },
        {"pyproject.toml": '[tool.poetry]\nname = "mine"\n[tool.poetry.dependencies]\ntrl = "0.17.0"\n'},
        {"environment.yml": "dependencies:\n  - pip:\n    - trl==0.17.0\n"},
        {"setup.sh": "cd src/mine\npip install -e .\n", "src/mine/setup.py": SETUP},
        {"Dockerfile": "FROM python:3.11\nRUN pip install trl==0.17.0\n"},
        {"README.md": "## Install\n```bash\npip install trl==0.17.0\n```\n"},
    ],
    ids=lambda files: next(iter(files)),
)
def test_each_way_to_install_is_found_and_named(read, files):
    repository = read(files)
    assert wanted(repository) == {"trl==0.17.0"}
    assert next(iter(files)) in repository.files


def test_a_folder_that_says_nothing_is_refused(read):
    with pytest.raises(InputError):
        read({"train.py": "print()"})


def test_an_extra_and_a_group_bring_their_lines_and_their_includes(read):
    text = PROJECT + (
        '[project.optional-dependencies]\ngpu = ["vllm==0.8.5"]\n'
        '[dependency-groups]\nbase = ["peft"]\ntrain = [{include-group = "base"}, "deepspeed"]\n'
    )
    assert wanted(read({"pyproject.toml": text})) == {"trl==0.17.0"}
    assert wanted(read({}, "gpu", "train")) == {"trl==0.17.0", "vllm==0.8.5", "peft", "deepspeed"}
    with pytest.raises(InputError, match="gpu"):
        read({}, "gpus")


def test_a_member_of_a_workspace_is_local_and_brings_its_requirements(read):
    root = (
        '[project]\nname = "top"\nversion = "1"\ndependencies = ["mine"]\n'
        '[tool.uv.workspace]\nmembers = ["packages/*"]\n[tool.uv.sources]\nmine = {workspace = true}\n'
    )
    repository = read({"pyproject.toml": root, "packages/mine/pyproject.toml": PROJECT})
    assert [one.name for one in repository.local] == ["mine"]  # uv installs no project without a build system
    assert wanted(repository) == {"trl==0.17.0"}


def test_the_entry_point_is_the_file_that_the_scripts_launch(read):
    files = {
        "requirements.txt": "trl\n",
        "scripts/train.sh": "accelerate launch src/grpo.py\n",
        "src/grpo.py": "import math_verify\nimport helper\n",
        "src/helper.py": "import datasets\n",
        "src/evaluate.py": "import lighteval\n",
    }
    code = read(files).code
    assert code.entry_points == (Path("src/grpo.py"),)
    assert set(code.imports) == {"math_verify", "datasets"}
