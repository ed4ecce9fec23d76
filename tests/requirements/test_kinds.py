"""Each kind of file, read into what it installs."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envcheck.errors import InputError
from envcheck.requirements import read_plans

SAMPLES = {
    "requirements": "# ours\ntrl==0.15.2\nvllm==0.7.2  # why\n",
    "pyproject": '[project]\nname = "p"\ndependencies = [\n  "trl==0.15.2",\n  "vllm==0.7.2",\n]\n',
    "poetry": '[tool.poetry.dependencies]\npython = "^3.10"\ntrl = "0.15.2"\nvllm = { version = "0.7.2" }\n',
    "setup": 'import setuptools\nBASE = ["trl==0.15.2"]\n'
    'setuptools.setup(install_requires=BASE + ["vllm==0.7.2"])\n',
    "setup-table": 'from setuptools import setup\n_deps = ["trl==0.15.2", "vllm==0.7.2", "ruff"]\n'
    'deps = {d.split("=")[0]: d for d in _deps}\nsetup(install_requires=[deps["trl"], *deps_list("vllm")])\n',
    "conda": "name: e\ndependencies:\n  - pip:\n    - trl==0.15.2\n    - vllm==0.7.2\n",
    "docker": "FROM python:3.11\nARG V=0.7.2\nRUN --mount=type=cache,target=/c apt-get update \\\n"
    "  # a comment\n  && python -m pip install --no-cache-dir --timeout 60 trl==0.15.2 \\\n"
    "  vllm==${V} > /log\n",
    "docker-heredoc": "FROM python:3.11\nRUN <<EOF\nuv pip install trl==0.15.2 vllm==0.7.2\nEOF\n",
    "docker-exec": 'FROM python:3.11\nRUN ["pip", "install", "trl==0.15.2", "vllm==0.7.2"]\n',
    "script": "#!/bin/bash\nT=0.15.2\necho pip install nothing\npip install trl==$T vllm==0.7.2\n",
    "pylock": 'lock-version = "1.0"\n[[packages]]\nname = "trl"\nversion = "0.15.2"\n'
    '[[packages]]\nname = "vllm"\nversion = "0.7.2"\n',
    "uv-lock": 'version = 1\n[[package]]\nname = "p"\nsource = { virtual = "." }\n'
    'dependencies = [{ name = "trl" }]\n'
    '[[package]]\nname = "trl"\nversion = "0.15.2"\ndependencies = [{ name = "vllm", version = "0.7.2" }]\n'
    '[[package]]\nname = "vllm"\nversion = "0.6.6"\n[[package]]\nname = "vllm"\nversion = "0.7.2"\n',
}


def plans(folder, text, encoding="utf-8", **others):
    for name, content in {"file": text, **others}.items():
        (folder / name.replace("_txt", ".txt")).write_bytes(content.encode(encoding))
    return read_plans(folder / "file")


def specs(plan):
    return [f"{one.name}{one.specifier}" for step in plan.steps for one in step.requirements]


@pytest.mark.parametrize("kind", SAMPLES)
@pytest.mark.parametrize(("end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_each_kind_is_told_from_its_content(tmp_path, kind, end, encoding):
    [plan] = plans(tmp_path, SAMPLES[kind].replace("\n", end), encoding)
    assert specs(plan) == ["trl==0.15.2", "vllm==0.7.2"]
    assert not plan.unread


@pytest.mark.parametrize(("kind", "line"), [("pyproject", 5), ("poetry", 4), ("conda", 5), ("docker", 6)])
def test_a_requirement_keeps_its_line(tmp_path, kind, line):
    assert plans(tmp_path, SAMPLES[kind])[0].steps[-1].requirements[-1].location.line == line


def test_each_extra_is_a_plan_of_its_own(tmp_path):
    text = (
        '[project]\nname = "p"\ndependencies = ["trl"]\n[project.optional-dependencies]\n'
        'a = ["vllm"]\nb = ["sglang"]\nall = ["p[a,all]"]\n[dependency-groups]\ndev = ["ruff"]'
    )
    found = list(map(specs, plans(tmp_path, text)))
    assert found == [["trl"], ["trl", "vllm"], ["trl", "sglang"], ["trl", "vllm"], ["trl", "ruff"]]


@pytest.mark.parametrize(
    ("given", "meant"), [("^0.14.1", "<0.15,>=0.14.1"), ("^2.1", "<3,>=2.1"), ("~2.1.3", "<2.2,>=2.1.3")]
)
def test_poetry_ranges(tmp_path, given, meant):
    assert specs(plans(tmp_path, f'[tool.poetry.dependencies]\na = "{given}"')[0]) == [f"a{meant}"]


def test_setup_py_is_never_run_and_its_requirements_file_is_followed(tmp_path):
    text = (
        f"from setuptools import setup\nopen({str(tmp_path / 'ran')!r}, 'w')\n"
        "with open('needs.txt') as f:\n    needs = f.read().splitlines()\nsetup(install_requires=needs)"
    )
    assert specs(plans(tmp_path, text, needs_txt="trl")[0]) == ["trl"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "text",
    [
        "from setuptools import setup\nsetup(install_requires=work_it_out())",
        "FROM python:3.11\nRUN pip install trl==$UNSET",
        "FROM python:3.11\nRUN pip install -r /elsewhere/gone.txt",
        "FROM python:3.11\nRUN if [ $A ]; then pip install trl; else pip install verl; fi",
    ],
)
def test_what_only_running_would_tell_is_unread(tmp_path, text):
    [plan] = plans(tmp_path, text)
    assert (specs(plan), plan.unread[0].line) == ([], 2)


def test_a_docker_stage_builds_on_its_parent_and_follows_copy(tmp_path):
    text = (
        "ARG CUDA=12.4.1\nFROM nvidia/cuda:${CUDA}-runtime-ubuntu22.04 AS base\nRUN pip install trl\n"
        "from base\nCOPY ours.txt /tmp/r.txt\nRUN pip install -r /tmp/r.txt"
    )
    [plan] = plans(tmp_path, text, ours_txt="peft")
    assert specs(plan) == ["trl", "peft"]
    assert (plan.image.cuda, plan.image.nvcc, plan.image.glibc) == ("12.4", False, "2.35")


def test_conda_pins_python_and_exact_versions_only(tmp_path):
    text = "dependencies:\n- python=3.10\n- pytorch::pytorch=2.4.0=py3.10_cuda12.1_0\n- numpy=1.26\n- a>=1"
    [plan] = plans(tmp_path, text)
    assert (plan.python, specs(plan)[1:]) == ("3.10", ["torch==2.4.0+cu121", "numpy", "a"])


def test_a_yaml_alias_bomb_is_not_expanded(tmp_path):
    levels = "".join(f"l{n}: &l{n} [*l{n - 1}, *l{n - 1}, *l{n - 1}]\n" for n in range(1, 60))
    assert specs(plans(tmp_path, f"l0: &l0 [a]\n{levels}dependencies: [*l59, trl]")[0]) == ["trl"]


def test_an_included_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="pipe is a pipe"):
        plans(tmp_path, "-r pipe")


@given(st.sampled_from(list(SAMPLES.values())), st.data())
def test_a_damaged_file_is_read_or_refused_with_its_name(tmp_path_factory, text, data):
    for _ in range(3):
        at, cut = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 12))
        text = text[:at] + data.draw(st.text("[]{}\"'\\\n=:#$&;<-3", max_size=3)) + text[at + cut :]
    folder = tmp_path_factory.mktemp("r")
    try:
        assert plans(folder, text)
    except InputError as error:
        assert str(folder) in str(error)
