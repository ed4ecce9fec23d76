"""Notebooks: what their cells install, and where a finding lies."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import envcheck
from envcheck.notebooks.cells import read_notebook
from envcheck.notebooks.scripts import as_scripts
from envcheck.requirements.kinds import read_route

TRAIN = 'from trl import GRPOConfig, GRPOTrainer\nargs = GRPOConfig("out",\n    max_prompt_length=64)\n'


def text_of(*cells, **metadata):
    code = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps(
        {"cells": [{"cell_type": "markdown", "source": "# A"}, *code], "metadata": metadata}, indent=1
    )


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(*cells, **metadata):
        Path("run.ipynb").write_text(text_of(*cells, **metadata))
        return Path("run.ipynb")

    return write


def installed(path, gpu=None):
    (plan,) = read_route(path, gpu).every_plan()
    return [one.text for step in plan.steps for one in step.requirements], len(plan.unread)


@pytest.mark.parametrize(
    ("cell", "expected", "unread"),
    [
        ("%%capture\n!pip install a\n%pip install -q b\n!uv pip install \\\n  c", ["a", "b", "c"], 0),
        (
            'import os\nif "COLAB_" not in "".join(os.environ):\n  !pip install a\nelse:\n  !pip install b',
            ["b"],
            0,
        ),
        ("try:\n  import google.colab\n  !pip install a\nexcept ImportError:\n  !pip install b", ["a"], 0),
        ('if os.path.exists("/kaggle"):\n  !pip install a\n!pip install b', ["b"], 0),
        ("if sys.argv:\n  !pip install a\n!pip install b", ["b"], 1),
        ('v = "1.0"\nspec = f"a=={v}"\n!pip install {spec} b==$v', ["a==1.0", "b==1.0"], 0),
        ('try: import a; spec = f"a=={a.__version__}"\nexcept: spec = "a"\n!pip install {spec}', ["a"], 0),
        ("%%bash\npip install a", ["a"], 0),
    ],
)
def test_cells_install_what_ipython_would(notebook, cell, expected, unread):
    assert installed(notebook(cell)) == (expected, unread)


def test_a_cell_that_asks_for_its_gpu_is_told(notebook):
    path = notebook(
        'try: is_t4 = "Tesla T4" in str(subprocess.check_output(["nvidia-smi"]))\nexcept: is_t4 = False\n'
        'one, other = ("a==1", "b") if is_t4 else ("a==2", "c")\n!pip install {one} {other}'
    )
    assert installed(path, "T4") == (["a==1", "b"], 0)
    assert installed(path, "A100") == (["a==2", "c"], 0)
    assert installed(path)[1] == 1


def test_the_training_cells_are_judged_against_the_installs_and_named_by_cell(notebook):
    report = envcheck.check(notebook("!pip install trl==0.18.1", "%pip install trl==1.20.0", TRAIN), gpu="T4")
    (found,) = [one for one in report.findings if one.id == "unknown-option"]
    assert (found.severity, str(found.location)) == ("error", "run.ipynb:cell 4:3")
    assert "taken to run on Colab" in report.reading.read_as[0]


def test_doctor_names_the_cell_too(notebook, envcheck):
    done = envcheck(
        "doctor", notebook("x = 1\n", TRAIN), "--from", "-", "--format", "json", stdin="trl==1.20.0\n"
    )
    assert done.finding("unknown-option")["location"] == {"file": "run.ipynb", "line": 3, "cell": 3}


LINES = [
    "!pip install a \\",
    "if x:",
    "  !ls {y}",
    "%%bash",
    "try:",
    "except: y = 1",
    "%env A=1",
    "",
    "x = (",
    "%",
]


@given(st.lists(st.lists(st.sampled_from(LINES), min_size=1, max_size=6).map("\n".join), max_size=3))
def test_both_scripts_keep_each_cells_lines_in_place(cells):
    read = read_notebook(text_of(*cells), "n")
    scripts = as_scripts(read)
    count = max(sum(len(cell.lines) + 1 for cell in read.cells), 1)
    assert scripts.python.count("\n") == scripts.shell.count("\n") == count


def test_a_package_from_git_may_lift_a_rule_and_gives_no_error(notebook):
    installs = "!pip install trl==0.22.2 transformers==5.2.0 'unsloth @ git+https://example.org/unsloth'"
    report = envcheck.check(
        notebook(installs, "import unsloth\nfrom trl import GRPOConfig\nGRPOConfig()"), gpu="T4"
    )
    assert not report.fails()
    assert "trl-warnings-issued" in [one.id for one in report.unchecked]
