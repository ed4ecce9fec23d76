import pytest

from envcheck.catalog.rules import bundled_rules
from envcheck.logs.cause import explain_text
from envcheck.records.facts import Facts, Package

SITE = "/venv/lib/python3.11/site-packages"


@pytest.fixture
def traceback():
    """Python's text for an error raised under `path:function` frames. A path with a folder is installed."""

    def write(error, *frames, prefix=""):
        lines = ["Traceback (most recent call last):"]
        for path, function in (frame.split(":") for frame in frames or ["train.py:<module>"]):
            place = f"{SITE}/{path}" if "/" in path else f"/work/{path}"
            lines += [
                f'  File "{place}", line 12, in {function}',
                "    result = call(x)",
                "             ^^^^^^^",
            ]
        return "".join(f"{prefix}{line}\n" for line in [*lines, *error.split("\n")])

    return write


@pytest.fixture
def steps():
    return lambda count=5: "".join(f"{{'loss': 0.{step}, 'reward': 0.5}}\n" for step in range(count))


@pytest.fixture
def explained():
    def explain(log, packages="", rules=None, **facts):
        pins = (pin.split("==") for pin in packages.split())
        known = Facts({name: Package(name, version) for name, version in pins}, **facts)
        own_notes = [rule for rule in bundled_rules() if rule.reported_by == "explain"]
        return explain_text(log, known, bundled_rules() if rules is None else [*rules, *own_notes]).findings

    return explain
