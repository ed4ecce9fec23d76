import ast
import json
import re

from hypothesis import given
from hypothesis import strategies as st

from envcheck.rehearsal.events import Events
from envcheck.rehearsal.inside.notebook import as_python
from envcheck.rehearsal.inside.rewards.forms import forms_of, matching
from envcheck.rehearsal.inside.sampling import spread_order
from envcheck.rehearsal.inside.shell.slurm import split_options
from envcheck.rehearsal.shell_errors import shell_errors

PIECES = [
    "<think>",
    r"\n",
    ".*?",
    r"\s*",
    r"(\d+)",
    "[^<]+",
    "(?:yes|no)",
    r"[A-D]",
    r"\\boxed\{",
    r"[\s\S]*",
    "x{3}",
]
OPTIONS = {"-N 2": ("nodes", "2"), "-n8": ("ntasks", "8"), "--gres=gpu:4": ("gres", "gpu:4")}
OPTIONS |= {"--mem 1G": ("mem", "1G"), "--overlap": ("overlap", ""), "-l": ("l", "")}


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join))
def test_a_completion_is_made_that_the_rewards_pattern_matches(pattern):
    assert any(re.fullmatch(pattern, text) for text in matching(pattern))


@given(st.text(max_size=20))
def test_any_string_of_a_reward_may_be_tried_as_a_pattern(text):
    assert all(isinstance(form, str) for form in matching(text))


def test_a_rewards_format_is_found_in_its_globals_and_its_strings():
    names = {"PATTERN": re.compile(r"SCORE: (.+)!")}
    exec('def reward(text): return PATTERN.match(text) or "<plan>" in text', names)
    assert {"SCORE: {}!", "<plan>\n{}\n</plan>"} <= set(forms_of(names["reward"]))


@given(st.lists(st.sampled_from(sorted(OPTIONS)), unique=True))
def test_slurms_options_end_where_the_command_begins(options):
    words = [*" ".join(options).split(), "python", "-u", "train.py"]
    assert split_options(words) == (dict(OPTIONS[one] for one in options), ["python", "-u", "train.py"])


@given(st.lists(st.sampled_from(["x = 1", "!ls {x}", "%cd ..", "y = !ls", "x = (1\n != 2)", "!a \\\n b"])))
def test_a_cell_becomes_python_with_its_lines_in_place(lines):
    source = "\n".join([*lines, "last = 1"])
    assert ast.parse(as_python(source)).body[-1].lineno == source.count("\n") + 1


@given(st.integers(1, 3000))
def test_the_spread_order_has_every_row_and_reaches_the_far_half_at_once(size):
    order = list(spread_order(size))
    assert sorted(order) == list(range(size))
    assert max(order[:2]) >= size // 2


@given(st.lists(st.text(max_size=8), min_size=1), st.integers(1, 9))
def test_events_are_read_wherever_the_pipe_cuts_them(texts, size):
    lines = [
        json.dumps({"kind": "stand_in", "pid": 1, "text": text, "topic": "", "numbers": []}) for text in texts
    ]
    data = ('{"kind": "cut off\n' + "\n".join(lines) + "\n").encode()
    events = Events()
    read = events.reader(print)
    for start in range(0, len(data), size):
        read(data[start : start + size])
    assert events.stand_ins == texts


@given(st.text(max_size=30).filter(lambda text: "\n" not in text))
def test_a_shell_error_keeps_its_place_whatever_the_command_was(name):
    [error] = shell_errors([f"run.sh: line 7: {name}: command not found"])
    assert str(error.location) == "run.sh:7"
