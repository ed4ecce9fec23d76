"""A Dockerfile's FROM and pip lines."""

import json
import re
import shlex
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

from envcheck.records.installs import InstallPlan
from envcheck.records.run import Location
from envcheck.requirements.images import image_plan
from envcheck.requirements.pip_commands import Lines, Shell, expand, joined_lines

MAX_STAGES = 200


@dataclass
class _Stage:
    base: InstallPlan
    shell: Shell
    extended: bool = False


def read_dockerfile(text: str, path: Path) -> list[InstallPlan]:
    """A plan for each stage that no other stage starts from."""
    arguments: dict[str, str] = {}
    stages: list[_Stage] = []
    named: dict[str, _Stage] = {}
    instructions = joined_lines(text)
    for lines in instructions:
        verb, rest = [*" ".join(line for _, line in lines).split(None, 1), "", ""][:2]
        words = [word for word in _words(rest) if not word.startswith("--")]
        shell = stages[-1].shell if stages else None
        if verb.upper() == "FROM" and words and len(stages) < MAX_STAGES:
            image = expand(words[0], arguments)
            if parent := named.get(image.lower()):
                parent.extended = True
                stages.append(_Stage(parent.base, deepcopy(parent.shell)))
            else:
                stages.append(_Stage(image_plan(image, Location(str(path), lines[0][0])), Shell(path)))
            named |= dict.fromkeys(map(str.lower, words[2:3]), stages[-1])
        elif verb.upper() in ("ARG", "ENV"):
            variables = shell.variables if shell else arguments
            old_style = verb.upper() == "ENV" and words and "=" not in words[0]
            for word in [f"{words[0]}={' '.join(words[1:])}"] if old_style else words:
                name, given, value = word.partition("=")
                variables[name] = expand(value, variables) if given else arguments.get(name, "")
        elif shell and verb.upper() in ("COPY", "ADD") and len(words) == 2 and words[1].endswith(".txt"):
            shell.copied[words[1].rpartition("/")[2]] = path.parent / words[0]
        elif shell and verb.upper() == "RUN":
            for command in _commands(lines, rest, instructions):
                shell.run(command)
    plans = [
        replace(one.base, steps=(*one.base.steps, *one.shell.steps), unread=tuple(one.shell.unread))
        for one in stages
        if not one.extended
    ]
    return plans[::-1] or [InstallPlan(())]


def _commands(lines: Lines, rest: str, following: Iterator[Lines]) -> Iterator[Lines]:
    rest = re.sub(r"^(--\S+\s+)+", "", rest)
    if heredoc := re.search(r"<<-?\s*['\"]?(\w+)", rest):
        for body in following:
            if body[-1][1] == heredoc[1]:
                break
            if re.match(r"<<|(ba)?sh\b", rest):
                yield body
    elif rest.startswith("["):
        try:
            words = list(map(str, json.loads(rest)))
        except (ValueError, RecursionError):
            words = []
        yield [(lines[0][0], words[-1] if "-c" in words[1:2] else shlex.join(words) if words else rest)]
    else:
        yield [(lines[0][0], re.sub(r"^\S+\s*(--\S+\s*)*", "", lines[0][1])), *lines[1:]]


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()
