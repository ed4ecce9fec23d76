"""A Dockerfile's stages and what each installs: https://docs.docker.com/reference/dockerfile/"""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from envcheck.errors import InputError
from envcheck.records.installs import InstallPlan
from envcheck.records.run import Location
from envcheck.requirements.docker_syntax import Instruction, instructions
from envcheck.requirements.images import image_plan
from envcheck.requirements.install_script import InstallShell
from envcheck.requirements.workspace import Workspace
from envcheck.shell.expansion import expand_text
from envcheck.shell.values import HOLE, HOLES, Word, is_known
from envcheck.shell.variables import Variables

MAX_STAGES = 200

_SET_BY_THE_BUILDER = re.compile(r"(TARGET|BUILD)(PLATFORM|OS|ARCH|VARIANT)")
_TEMPLATE_FIELD = re.compile(r"\{\{[^{}\n]*\}\}")  # Jinja fills it in before the build
_POSIX_SHELL = re.compile(r"\b(ba|da|a|z)?sh\b")


@dataclass
class _Stage:
    base: InstallPlan
    shell: InstallShell
    runs_posix_shell: bool = True  # SHELL may name another, such as PowerShell
    extended: bool = False


def read_dockerfile(text: str, path: Path) -> list[InstallPlan]:
    """A plan for each stage that no other stage starts from, the last one first."""
    arguments = Variables(live=False)  # those before the first FROM
    stages: list[_Stage] = []
    named: dict[str, _Stage] = {}
    try:
        for instruction in instructions(_TEMPLATE_FIELD.sub(HOLE, text), str(path)):
            if instruction.verb == "FROM" and (words := instruction.words):
                if len(stages) >= MAX_STAGES:
                    raise InputError(f"{path} has more than {MAX_STAGES} stages")
                image = HOLES.sub(r"${\1}", expand_text(words[0], instruction.location, arguments))
                parent = named.get(image.lower())
                stages.append(_extend(parent) if parent else _start(image, instruction.location))
                if len(words) > 2:
                    named[words[2].lower()] = stages[-1]
            elif stages:
                _apply(instruction, stages[-1], arguments)
            elif instruction.verb == "ARG":
                _assign(instruction, arguments, arguments)
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply") from error
    final = [stage for stage in reversed(stages) if not stage.extended]
    return [plan for stage in final for plan in stage.shell.plans(stage.base)] or [InstallPlan(())]


def _start(image: str, at: Location) -> _Stage:
    workspace = Workspace(Path(at.file), Variables(live=False))
    workspace.variables.assign("PWD", "/", at, export=True)
    return _Stage(image_plan(image, at), InstallShell(workspace))


def _extend(parent: _Stage) -> _Stage:
    parent.extended = True
    variables = Variables(live=False, table=dict(parent.shell.variables.table))
    shell = InstallShell(parent.shell.workspace.for_next_stage(variables))
    shell.installs, shell.unread = list(parent.shell.installs), list(parent.shell.unread)
    shell.mistakes, shell.pythons = dict(parent.shell.mistakes), dict(parent.shell.pythons)
    return _Stage(parent.base, shell, parent.runs_posix_shell)


def _apply(instruction: Instruction, stage: _Stage, arguments: Variables) -> None:
    at, workspace = instruction.location, stage.shell.workspace
    match instruction.verb:
        case "ARG" | "ENV":
            _assign(instruction, workspace.variables, arguments)
        case "WORKDIR":
            workspace.enter(expand_text(instruction.text.strip(), at, workspace.variables), at)
        case "SHELL":
            stage.runs_posix_shell = bool(_POSIX_SHELL.search(instruction.text))
        case "COPY" | "ADD":
            _copy(instruction, workspace)
        case "RUN":
            _mount(instruction, workspace)
            with stage.shell.child([]):
                _run(instruction, stage)


def _assign(instruction: Instruction, variables: Variables, arguments: Variables) -> None:
    at, words = instruction.location, instruction.words
    if instruction.verb == "ENV" and words and "=" not in words[0]:  # the older `ENV NAME value`
        words = [f"{words[0]}={' '.join(words[1:])}"]
    values = {}
    for word in words:
        name, has_value, value = word.partition("=")
        if instruction.verb == "ARG" and _SET_BY_THE_BUILDER.fullmatch(name):
            values[name] = HOLE
        elif has_value:
            values[name] = expand_text(value, at, variables)
        elif name in arguments.table:
            values[name] = arguments.text(name)
    # Every value of one instruction is expanded before any is assigned.
    for name, value in values.items():
        variables.assign(name, value, at, export=True)


def _copy(instruction: Instruction, workspace: Workspace) -> None:
    written = instruction.json_words or instruction.words
    if len(written) < 2 or any(flag.startswith("--from") for flag in instruction.flags):
        return
    *sources, destination = (expand_text(word, instruction.location, workspace.variables) for word in written)
    for document in instruction.documents:
        name = posixpath.join(destination, document.name) if destination.endswith("/") else destination
        text = document.text
        if not document.quoted:
            text = expand_text(text, document.location, workspace.variables, document=True)
        workspace.write(name, text, document.location)
    for source in filter(is_known, sources):
        workspace.copy_in(source, destination)


def _mount(instruction: Instruction, workspace: Workspace) -> None:
    for flag in instruction.flags:
        expanded = expand_text(flag.removeprefix("--mount="), instruction.location, workspace.variables)
        fields = dict(field.partition("=")[::2] for field in expanded.split(","))
        target = fields.get("target") or fields.get("dst") or fields.get("destination")
        if target and fields.get("type", "bind") == "bind" and "from" not in fields:
            workspace.copy_in(fields.get("source") or fields.get("src") or ".", target)


def _run(instruction: Instruction, stage: _Stage) -> None:
    script, at = instruction.script()
    if instruction.json_words:
        stage.shell.execute([Word(text, at) for text in instruction.json_words])
        return
    first_line = script.partition("\n")[0]
    is_shell = _POSIX_SHELL.search(first_line) if first_line.startswith("#!") else stage.runs_posix_shell
    if is_shell:
        stage.shell.evaluate(script, at)
    elif "pip" in script:
        stage.shell.unread.append(at)
