"""Which environment a command installs into, since one script may fill several."""

import re
from collections.abc import Sequence

from envcheck.records.installs import InstallStep

_ACTIVATE = re.compile(r"(?:conda|(?:micro)?mamba|source|\.) (?:\S*/)?activate (?:\S*/)?([\w.-]+)$")
_CONDA_RUN = re.compile(
    r"(?:conda|(?:micro)?mamba) run (?:-\S+ )*(?:-n|-p|--name|--prefix)[ =](?:\S*/)?([\w.-]+) "
)
_CREATES = re.compile(r"(conda|(micro)?mamba) create |uv venv\b|python[\d.]* -m venv |virtualenv ")
_SOURCE = re.compile(r"(?:source|\.) (?:\S*/)?([\w.-]+)/bin/activate$")
_PROGRAM_PATH = re.compile(
    r"(?:^|(?:--python|-p)[ =])(?:\S*/)?([\w.-]+?)(?:/local)?/bin/(?:pip|python)[\d.]*(?: |$)"
)


def activated_by(line: str) -> str | None:
    """The name of the environment that this command line makes the active one."""
    found = _ACTIVATE.match(line) or _SOURCE.match(line)
    return found[1] if found else None


def named_in(line: str) -> str | None:
    """The name of the environment that this command line picks for itself alone."""
    found = _CONDA_RUN.match(line) or _PROGRAM_PATH.search(line)
    return found[1] if found else None


def created_by(line: str) -> tuple[str, str | None] | None:
    """The name of the environment that this command line makes, and its Python."""
    if not _CREATES.match(line):
        return None
    name = re.search(r" (?:-n|--name|--prefix)[ =](?:\S*/)?([\w.-]+)| venv (?:\S*/)?([\w.][\w.-]*)", line)
    python = re.search(r"(?:^python| python ?={1,2} ?| (?:--python|-p)[ =](?:python)?)(3\.\d+)", line)
    return (name[1] or name[2] if name else ""), python and python[1]


def by_environment(installs: Sequence[tuple[str, InstallStep]]) -> dict[str, list[InstallStep]]:
    """A plain `pip`, whose environment is named "", goes with the latest named one, or else the first."""
    current = next((name for name, _ in installs if name), "")
    steps: dict[str, list[InstallStep]] = {current: []}
    for name, step in installs:
        current = name or current
        steps.setdefault(current, []).append(step)
    return steps
