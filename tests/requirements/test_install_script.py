"""Install scripts and RUN lines, read as bash and Docker run them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envcheck.errors import InputError
from envcheck.requirements import read_plans

SURE = [
    'P="a==1 b==2"\npip install $P',
    "(cd /tmp && pip install a==1)\npip install b==2",
    'P=(a==1)\nP+=("b==2")\npip install "${P[@]}"',
    'PIP="pip -q"\n$PIP install a==1 b==2',
    'add() { pip install "$@"; }\nadd a==1 && add b==2',
    "unused() { pip install c; }\npip install a==1 b==2",
    "cat <<EOF\npip install c\nEOF\npip install a==1 b==2",
    "bash <<EOF\npip install a==1 b==2\nEOF",
    "pip install a==1 b==2\nexit 0\npip install c",
    "for p in a==1 b==2; do pip install $p; done",
    "date && pip install a==1 > log b==2 && date",
    "if [ -d x ]; then date; fi && date | cat && pip install a==1 b==2",
    "[ -d . ] || exit 1\npip install a==1 b==2 2>&1 | cat",
    "V=1\nif [ $V = 2 ]; then pip install c; else pip install a==$V b==${W:-2}; fi",
    "env X=1 bash -c 'pip install a==1' && command pip install b==2",
]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, name="install.sh", others=None):
    for file, content in {name: text + "\n", **(others or {})}.items():
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text(content)
    return read_plans(Path(name))


def specs(plan):
    return [f"{one.name}{one.specifier}" for step in plan.steps for one in step.requirements]


@pytest.mark.parametrize("script", SURE)
def test_a_script_installs_what_bash_gives_to_pip(script, tmp_path):
    stub = f'#!/bin/sh\nfor w; do case $w in install|-*) ;; *) echo "$w" >> {tmp_path}/seen;; esac; done\n'
    [plan] = read(script, others={"bin/pip": stub})
    Path("bin/pip").chmod(0o755)
    variables = {"PATH": f"{tmp_path}/bin:{os.defpath}"}
    subprocess.run([shutil.which("bash"), "install.sh"], env=variables, capture_output=True, check=True)
    assert specs(plan) == Path("seen").read_text().split() == ["a==1", "b==2"]
    assert not plan.unread


@pytest.mark.parametrize("script", SURE)
def test_a_run_line_is_read_as_a_script_is(script):
    [plan] = read(f"FROM python:3.11\nRUN <<'END'\n{script}\nEND", "Dockerfile")
    assert (specs(plan), plan.unread) == (["a==1", "b==2"], ())


@pytest.mark.parametrize(
    "command",
    [
        "python3.11 -m pip install",
        "/opt/sim/python.sh -m pip install",
        "$PYTHON -m pip install",
        "uv pip install --system",
        "python -m uv pip install",
        "conda run -n x --no-capture-output pip install",
        "sudo -H /opt/env/bin/pip3 --timeout 5 install -qU",
    ],
)
def test_each_way_to_start_pip(command):
    [plan] = read(f"{command} a==1")
    assert (specs(plan), plan.unread) == (["a==1"], ())


@pytest.mark.parametrize(
    "script",
    [
        "[ -f x ] && pip install a",
        '[ -n "$GPU" ] && pip install a',
        "command -v nvcc && pip install a",
        "python -c 'import a' || pip install a",
        "if nvidia-smi; then pip install a; fi",
        "if [ -f done ]; then exit 0; fi; pip install a",
        "f() { [ -f done ] && return; pip install a; }; f",
        'f() { pip install a; }; "$@"',
        "cat list | xargs pip install",
        "$PIP install a",
        "pip install $(cat list)",
        "pip install a-{b,c}",
        "git clone other && cd other && pip install -r r.txt",
        "sed -i /a/d r.txt; pip install -r r.txt",
        "grep -v a all.txt > r.txt; pip install -r r.txt",
    ],
)
def test_what_may_not_be_installed_is_unread(script):
    [plan] = read(script, others={"r.txt": "a"})
    assert (specs(plan), [at.line for at in plan.unread]) == ([], [1])


def test_files_are_found_from_the_working_directory():
    script = (
        'ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"\nsource "$(dirname "$0")/pins.sh"\n'
        '(cd "$ROOT/sub" && pip install -r r.txt)\npushd $ROOT/sub; popd; pip install $PINS\n'
        "cat > made.txt <<EOF && pip install -r made.txt\nc==3\nEOF"
    )
    others = {"tools/pins.sh": "PINS=b==2", "sub/r.txt": "a==1", "r.txt": "wrong"}
    [plan] = read(script, "tools/install.sh", others)
    assert specs(plan) == ["a==1", "b==2", "c==3"]
    assert [step.folder for step in plan.steps] == [Path("sub"), Path("tools"), Path("tools")]


def test_each_environment_is_a_plan_of_its_own():
    script = (
        "conda activate x\npip install a==1\nconda run -n y pip install a==2\n"
        "pip install b\nz/bin/pip install c"
    )
    assert list(map(specs, read(script))) == [["a==1", "b"], ["a==2"], ["c"]]


def test_an_unquoted_range_loses_its_bound_and_no_other_word():
    [plan] = read("V=2\ndate && pip install a>=1 b >=$V 'c>=3' d")
    assert specs(plan) == ["a", "b", "c>=3", "d"]
    assert [one.text for one in plan.steps[0].requirements if one.unquoted] == ["a>=1", "b>=2"]


def test_a_dockerfile_template_is_not_taken_for_a_script():
    [plan] = read("FROM base:{{ TAG }}\nRUN pip install a==1 {{ MORE }}", "Dockerfile.jinja")
    assert (specs(plan)[-1], [at.line for at in plan.unread]) == ("a==1", [2])


_PIECES = (
    "pip install a==1 -r -e >=1 $A ${A:-b} $(pwd) ( ) && || ; | if then fi cd popd exit <<E E \\ ' \" [ ]"
)


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*_PIECES.split(), "\n", "\nRUN", "\nCOPY", "\nENV", "\nFROM"])))
def test_any_text_is_read_or_refused_with_its_name(tmp_path_factory, pieces):
    file = tmp_path_factory.mktemp("any") / "file"
    for start in ("#!/bin/bash\n", "FROM x\nRUN "):
        file.write_text(start + " ".join(pieces))
        try:
            assert read_plans(file)
        except InputError as error:
            assert str(file) in str(error)


def test_a_dockerfile_follows_its_variables_folders_and_copies():
    text = (
        'FROM python:3.11\nENV P="a==1 b==2" \\\n  Q=c\nWORKDIR /app\nCOPY . .\nRUN cd sub && X=1\n'
        'SHELL ["/bin/bash", "-c"]\nRUN pip install $P \\ \n\n  $Q\nRUN cd sub && pip install -r r.txt\n'
        'RUN ["bash", "-c", "pip install $Q"]\nCOPY <<E /e.txt\ne\nE\nRUN pip install -r /e.txt\n'
        "RUN --mount=type=bind,source=sub,target=/m sh /m/more.sh\nRUN python <<E\npip install no\nE"
    )
    [plan] = read(
        text, "docker/Dockerfile", {"setup.py": "", "sub/r.txt": "d", "sub/more.sh": "pip install f"}
    )
    assert (specs(plan), plan.unread) == (["a==1", "b==2", "c", "d", "c", "e", "f"], ())
    assert [step.folder for step in plan.steps[1:3]] == [Path(), Path("sub")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "Dockerfile",
            "FROM python:3.11\nARG HF_TOKEN=madeUpValue99\nRUN pip install $HF_TOKEN== a>=$HF_TOKEN",
        ),
        ("Dockerfile", "FROM python:3.11\nENV T=hf_madeUpValue99abcdefghijklmnop\nRUN pip install $T -e $T"),
        ("requirements.txt", "trl==0.19.1\nANY_NAME=madeUpValue99\nhf_madeUpValue99abcdefghijklmnop"),
        ("environment.yml", 'dependencies: [pip]\nvariables:\n  A: "madeUpValue99'),
        ("environment.yml", "dependencies: [pip]\nvariables:\n  A: *madeUpValue99"),
    ],
)
def test_a_secret_reaches_nothing_that_is_shown(name, text):
    try:
        lines = [one for step in read(text, name)[0].steps for one in step.requirements]
        shown = str([(one.text, one.name, one.problem) for one in lines])
    except InputError as error:
        shown = str(error)
        assert f"{name}:3" in shown
    assert "madeupvalue" not in shown.lower()
