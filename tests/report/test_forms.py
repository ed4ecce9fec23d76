"""Text from a user's files stays text in every format."""

import json
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import envcheck
from envcheck.records.findings import Change, Finding, Report, Stage, Unchecked
from envcheck.records.run import Location
from envcheck.report import FORMS, TextStyle, render
from tools.schema import SCHEMA_FILE, schema_text

PIECES = [
    "\n",
    "\r",
    "\x1b[2J",
    "\u202e",
    "::error::",
    "##[error]",
    "```",
    "`",
    "<img src=x>",
    "[a](b)",
    "*",
    "_",
]
HOSTILE = st.lists(st.sampled_from([*PIECES, "a", " ", "# ", "@ann", "%0A", ",", "\\"]), max_size=8).map(
    "".join
)


def report_of(text):
    finding = Finding(
        "a-rule", "error", f"t {text}", f"d {text}", text, "rule", (text,), Location(text, 3), text
    )
    return Report((finding,), (Unchecked("b", text, text),), changes=(Change(text, text, text),))


@given(HOSTILE, st.sampled_from(FORMS))
def test_no_control_character_gets_through(text, form):
    shown = render(report_of(text), form, TextStyle(verbose=True))
    assert not {"\r", "\x1b", "\u202e"} & set(shown)


@given(HOSTILE)
def test_markdown_holds_no_markup_but_ours(text):
    blocks = MarkdownIt().parse(render(report_of(text), "markdown", TextStyle(verbose=True)))
    inline = {child.type for block in blocks for child in block.children or ()}
    assert inline <= {"text", "code_inline"}
    assert [block.type for block in blocks].count("heading_open") == 1
    assert blocks[-2].content.startswith("1 change")


@given(HOSTILE)
def test_github_sees_one_command_for_a_finding(text):
    first, stop, *rest = render(report_of(text), "github", TextStyle(verbose=True)).split("\n")
    properties = first.removeprefix("::error ").partition("::")[0].split(",")
    assert [one.partition("=")[0] for one in properties] == ["file", "line", "title"]
    assert rest.index(f"::{stop.removeprefix('::stop-commands::')}::") == len(rest) - 1


def test_github_logs_the_findings_that_it_has_no_annotations_for():
    at = Location("req/../base.txt", 3)
    findings = tuple(
        Finding("a", "error", f"fault {n}!", "why", "how", "rule", location=at) for n in range(12)
    )
    annotations, _, log = render(Report(findings), "github", TextStyle()).partition("::stop-commands::")
    assert annotations.count("::error file=base.txt,line=3,") == 10
    assert all(finding.title in log for finding in findings)


def test_a_failed_stage_is_an_annotation():
    report = Report(stages=(Stage("imports", "failed", "No module\nnamed torch"),))
    assert render(report, "github", TextStyle()).startswith("::error title=imports failed::No module%0Anamed")


def test_a_narrow_terminal_wraps_all_but_what_is_pasted():
    finding = Finding("a", "error", "word " * 30, "word " * 30, "pip install " + "x" * 60, "rule")
    lines = render(Report((finding,)), "text", TextStyle(width=40)).splitlines()
    assert [line.split()[0] for line in lines if len(line) > 40] == ["fix:"]


def test_the_published_schema_is_that_of_the_records():
    assert SCHEMA_FILE.read_text() == schema_text(), "run ./dev python -m tools.schema"


def test_real_reports_meet_the_schema(tmp_path):
    locks = sorted(Path(__file__).parents[2].glob("lockfiles/*/"))
    reports = [
        envcheck.check("vllm==0.6.6", "trl==0.14.1", gpu="A100"),
        envcheck.diff(locks[0], locks[-1]),
        envcheck.fit(model="Qwen/Qwen2.5-3B-Instruct", gpu="A100", dump=locks[0] / "requirements.txt"),
        Report(stages=(Stage("imports", "passed", ""),)),
    ]
    schema = json.loads(SCHEMA_FILE.read_text())
    for report in reports:
        record = json.loads(render(report, "json", TextStyle()))
        jsonschema.validate(record, schema)
        assert set(record) <= set(schema["properties"])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"schema": 1, "findings": [{"id": "a"}], "unchecked": []}, schema)
