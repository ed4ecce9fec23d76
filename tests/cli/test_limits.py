"""Data that is named by mistake is refused before anything parses it."""

import json
from pathlib import Path

import pytest

ROWS = '{"question": "What is 17 plus 25?", "answer": "42"}\n' * 40_000
LITERAL = f"from trl import GRPOConfig\nROWS = {[1, 2] * 30_000}\n"
TARGET = ("--gpu", "H100", "--python-version", "3.12")


def notebook(source, output=""):
    cell = {"cell_type": "code", "source": source, "outputs": [{"text": output}]}
    return json.dumps({"cells": [cell]})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("env.txt").write_text("trl==1.20.0\ntransformers==5.25.1\ntorch==2.14.0\n")


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        (("doctor", "data.jsonl", "--from", "env.txt"), "a launch file"),
        (("doctor", "--from", "data.jsonl"), "a listing"),
        (("check", "data.jsonl", *TARGET), "an install file"),
        (("check", "requirements.txt", *TARGET), "an install file"),
        (("lock", "data.jsonl", "--out", "out", *TARGET), "an install file"),
    ],
)
def test_a_long_file_is_refused_wherever_it_is_named(envcheck, words, kind):
    Path("data.jsonl").write_text(ROWS)
    Path("requirements.txt").write_text("-r data.jsonl\n")
    done = envcheck(*words)
    assert done.code == 2
    assert f"data.jsonl is too long for {kind}: over 2,000,000 characters" in done.err


def test_many_short_rows_are_refused_as_requirements(envcheck):
    Path("rows.txt").write_text("q,a\n" * 5001)
    done = envcheck("check", "rows.txt", *TARGET)
    assert done.code == 2
    assert "over 5,000 requirements" in done.err


@pytest.mark.parametrize(
    ("name", "text"), [("train.py", LITERAL), ("train.ipynb", notebook(LITERAL))], ids=["py", "ipynb"]
)
def test_a_literal_of_many_items_is_refused(envcheck, name, text):
    Path(name).write_text(text)
    done = envcheck("doctor", name, "--from", "env.txt")
    assert done.code == 2
    assert f"{name} cannot be read as Python: it has over 50,000 lines and commas" in done.err


def test_a_long_string_and_a_notebooks_long_output_are_no_obstacle(envcheck):
    script = (
        f"from trl import GRPOConfig\nTEXT = '{'word ' * 200_000}'\nGRPOConfig('out', no_such_option=1)\n"
    )
    Path("train.ipynb").write_text(notebook(script, ROWS))
    done = envcheck("doctor", "train.ipynb", "--from", "env.txt")
    assert done.code == 1
    assert "no_such_option" in done.out
