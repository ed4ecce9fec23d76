"""The install that a README describes: one route through its commands, of the several that it may offer."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envcheck.errors import InputError
from envcheck.records.installs import InstallPlan, InstallStep, RequirementLine
from envcheck.records.run import Location
from envcheck.requirements import environments
from envcheck.requirements.git_checkout import origin
from envcheck.requirements.install_script import InstallShell
from envcheck.requirements.project_files import read_project
from envcheck.requirements.readme_commands import ReadmeCommand, commands_in
from envcheck.requirements.spec import local_path
from envcheck.requirements.workspace import Workspace
from envcheck.shell.statements import Leave
from envcheck.shell.variables import Variables
from envcheck.versions import canonical

MAX_COMMANDS = 500

_INSTALLING = re.compile(
    r"install|set[ -]?up|environment|requirement|dependenc|prerequisite|安装|环境|依赖", re.IGNORECASE
)
_ASIDE = re.compile(
    r"optional|alternativ|(option|method) ?[2-9b-d]\b|docker|\b(amd|rocm|npu|ascend|mac(os)?|windows"
    r"|tpu|xpu|sft|faq|demo|news|docs)\b|eval|retriev|contribut|troubleshoot|inference|可选|评[估测]",
    re.IGNORECASE,
)
_WHOLE_INSTALL = re.compile(r"(conda|(micro)?mamba) env |uv sync|(poetry|pdm) install")


def read_readme(text: str, path: Path) -> InstallPlan | None:
    """The first section that installs from the repository's own files, else the first that installs."""
    sections = list(_sections(list(commands_in(text))[:MAX_COMMANDS]))
    if not sections:
        return None
    names = _own_names(text, path.parent)
    fallback = None
    for commands in sections:
        plan = _follow(commands, path, names)
        if plan and uses_own_files(plan):
            return plan
        fallback = fallback or plan
    return fallback and _from_checkout(fallback, path.parent)


def uses_own_files(plan: InstallPlan) -> bool:
    return any(_is_own(step, plan.files[0]) for step in plan.steps)


def _is_own(step: InstallStep, readme: str) -> bool:
    in_a_script = step.command is not None and step.command.file != readme
    return bool(step.files) or in_a_script or any(local_path(one) for one in step.requirements)


def _sections(commands: Sequence[ReadmeCommand]) -> Iterator[list[ReadmeCommand]]:
    """Those under a heading such as Installation come first, each with its subsections."""
    groups: dict[tuple[bool, bool, object], list[ReadmeCommand]] = {}
    for command in commands:
        titles = [title for line, title in command.headings if line > 1 or len(command.headings) == 1]
        if any(_ASIDE.search(title) and not re.search("train|grpo", title, re.I) for title in titles[-2:]):
            continue
        named = next((one for one in command.headings if _INSTALLING.search(one[1])), None)
        # "Step 1: Create an environment" and "Step 2: Install" are one section, under their common heading.
        above = command.headings[: command.headings.index(named)] if named else command.headings
        groups.setdefault((command.in_prose, named is None, above), []).append(command)
    for key in sorted(groups, key=lambda key: key[:2]):
        yield groups[key]


def _own_names(text: str, folder: Path) -> set[str]:
    """What the repository may be called, since a download may lie in a folder of any name."""
    title = re.search(r"^(?:# |\s*<h1)(.*)", text, re.MULTILINE)
    named = (Path(os.path.abspath(folder)).name, origin(folder))  # noqa: PTH100
    names = {re.sub(r"-(main|master)$", "", _repository_name(one)) for one in named}
    project = read_project(folder)
    first_word = re.search(r"[A-Za-z][\w.-]+", re.sub(r"^[^<]*>|<[^>]*>", "", title[1])) if title else None
    return {*names, (project and project.name) or "", canonical(first_word[0]) if first_word else ""} - {""}


def _repository_name(remote: str) -> str:
    return canonical(re.split(r"[/:]", remote.rstrip("/"))[-1].removesuffix(".git"))


class _ReadmeShell(InstallShell):
    def __init__(self, path: Path, names: Collection[str]) -> None:
        super().__init__(Workspace.around_script(path, Variables(live=False)))
        self.names = names
        self.workspace.own_names = names

    def is_this_repository(self, remote: str) -> bool:
        is_placeholder = ":" not in remote or re.search(r"your|anonym|xxx", remote, re.IGNORECASE)
        return bool(is_placeholder) or _repository_name(remote) in self.names


def _follow(commands: Sequence[ReadmeCommand], path: Path, names: Collection[str]) -> InstallPlan | None:
    shell = _ReadmeShell(path, names)
    previous = None
    for command in commands:
        is_installed = any(_is_own(step, str(path)) for _, step in shell.installs)
        if is_installed and environments.created_by(command.text):
            break
        if is_installed and (command.instead or _WHOLE_INSTALL.match(command.text)):
            continue
        if command.instead and "install" in command.text and shell.installs and not _names_a_file(command):
            continue
        if previous and previous.headings != command.headings:
            shell.workspace.leave_clones(Location(str(path), command.line))
        previous = command
        try:
            with suppress(Leave):
                shell.evaluate(_without_placeholders(command.text), Location(str(path), command.line))
        except RecursionError as error:
            raise InputError(f"{path} is nested too deeply") from error
    plans = [plan for plan in shell.plans(InstallPlan(())) if any(one.requirements for one in plan.steps)]
    plan = next((one for one in plans if uses_own_files(one)), plans[0] if plans else None)
    return plan and replace(plan, steps=tuple(_once_each(plan.steps, path)))


def _names_a_file(command: ReadmeCommand) -> bool:
    return re.search(r" (-[re] |\.($|[ \[]))", command.text) is not None


def _without_placeholders(command: str) -> str:
    """The shell would take <your-fork> for two redirections."""
    return re.sub(
        r"<([A-Za-z][\w -]*)>", "your-placeholder" if "clone" in command else "$PLACEHOLDER", command
    )


def _once_each(steps: Sequence[InstallStep], path: Path) -> Iterator[InstallStep]:
    """A project that it installs again, with other extras or from an index, is an alternative."""
    project = read_project(path.parent)
    lines = [one for step in steps for one in step.requirements]
    has_checkout = project and any(_is_folder(one, path.parent) for one in lines)
    seen: set[str | None] = set()
    for step in steps:
        kept = []
        for line in step.requirements:
            is_own_name = project is not None and project.name is not None and line.name == project.name
            key = local_path(line) or (line.name if is_own_name else None)
            in_readme = line.location is not None and line.location.file == str(path)
            if not (
                in_readme and key and (key in seen or (is_own_name and has_checkout and not local_path(line)))
            ):
                kept.append(line)
            seen.add(key)
        if kept or step.removes:
            yield replace(step, requirements=tuple(kept))


def _is_folder(line: RequirementLine, folder: Path) -> bool:
    path = local_path(line)
    return path is not None and os.path.realpath(path) == os.path.realpath(folder)


def _from_checkout(plan: InstallPlan, folder: Path) -> InstallPlan:
    """Where it names the project's own release, the checkout is meant."""
    project = read_project(folder)

    def local(line: RequirementLine) -> RequirementLine:
        if project is None or project.name is None or line.name != project.name:
            return line
        return replace(line, specifier="", url=str(folder.absolute()), source="tree", editable=True)

    steps = (replace(step, requirements=tuple(map(local, step.requirements))) for step in plan.steps)
    return replace(plan, steps=tuple(steps))
