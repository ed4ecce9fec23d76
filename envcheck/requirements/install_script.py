"""What a shell script installs, found by following it as bash would."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tree_sitter import Node

from envcheck.errors import InputError, NoInstallFileError
from envcheck.records.installs import InstallPlan, InstallStep
from envcheck.records.run import Location
from envcheck.requirements import environments, other_installers
from envcheck.requirements.pip_commands import pip_arguments, read_pip_command
from envcheck.requirements.workspace import TextFile, Workspace
from envcheck.shell.command import program_name
from envcheck.shell.interpreter import SYNTAX_MISTAKES, Shell
from envcheck.shell.statements import PRESUMED, Leave, Status
from envcheck.shell.values import HOLE, HOLES, Word, is_blank
from envcheck.shell.variables import Variables

_PROGRAMS = re.compile(r"(?:pip|python)[\d.]*")
# Scripts that set up a shell or a tool, and install no package.
_NO_PACKAGES = re.compile(
    r"activate|conda|mamba|miniforge|rustup|nvm|cuda|bashrc|zshrc|profile|modules|(^|/)(set_)?\.?env(\.sh)?$|^/etc/",
    re.IGNORECASE,
)
# These are run for their answer, so what follows their && may well be skipped.
_QUESTIONS = re.compile(
    r"(test|command|which|type|hash|[ef]?grep|ls|stat|cmp|diff|ping|dpkg|nvidia-smi|rocm-smi|nvcc)( |$)"
    r"|python[\d.]* -c|(uv |python[\d.]* -m )?pip[\d.]* show"
)
_OTHER_MACHINES = ("docker", "podman", "singularity", "apptainer", "ssh")
# Kept among the shell's variables, so that it ends with a subshell. No script can write this name.
_ENVIRONMENT = "active environment"
_MENTIONS_PIP = re.compile(r"\bpip[\d.]* install\b")


def read_script(text: str, path: Path) -> list[InstallPlan]:
    shell = _followed(text, path)
    if not (shell.installs or shell.unread or "install" in text):
        raise NoInstallFileError(f"{path} is a script that installs nothing")
    return shell.plans(InstallPlan(()))


def read_installs(text: str, path: Path) -> list[InstallPlan]:
    """The same for shell lines that need not install anything."""
    return _followed(text, path).plans(InstallPlan(()))


def _followed(text: str, path: Path) -> "InstallShell":
    variables = Variables(live=False)
    shell = InstallShell(Workspace.around_script(path, variables))
    variables.assign("0", str(path.absolute()), Location(str(path)))
    try:
        with suppress(Leave):
            shell.source_script(TextFile(path, text))
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply") from error
    return shell


class InstallShell(Shell):
    """Keeps the pip commands that are sure to run, and the places of those that may."""

    # An install script is written for the case that apt-get, git and the like work.
    usual_status = PRESUMED
    # The caller, a build argument or the base image may set what the script does not.
    tests_unset_as_empty = False

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, _PROGRAMS)
        self.workspace = workspace
        self.variables = workspace.variables
        self.installs: list[tuple[str, InstallStep]] = []  # each with its environment's name
        self.unread: list[Location] = []
        self.pythons: dict[str, str] = {}  # by the name of the environment that was made with it

    def plans(self, base: InstallPlan) -> list[InstallPlan]:
        """One for each environment that was filled, on top of `base`."""
        broken = [mistake.location for mistake in self.mistakes if mistake.kind in SYNTAX_MISTAKES]
        unread = tuple(dict.fromkeys([*self.unread, *broken]))
        only = next(iter(self.pythons.values())) if len(self.pythons) == 1 else base.python
        return [
            replace(
                base,
                steps=(*base.steps, *steps),
                python=self.pythons.get(name, only),
                unread=unread,
                files=tuple(self.workspace.scripts),
            )
            for name, steps in environments.by_environment(self.installs).items()
        ]

    def simple(self, node: Node) -> Status:
        for redirect in node.children:
            target = redirect.child_by_field_name("destination")
            if target and self.source.text_of(redirect).startswith(">"):
                self.workspace.forget(self.text(target))
        return super().simple(node)

    def execute(self, words: list[Word]) -> Status:
        if not words or words[0].text in self.functions:
            return super().execute(words)
        line, at = " ".join(word.text for word in words), words[0].location
        if environment := environments.activated_by(line):
            self.variables.assign(_ENVIRONMENT, environment, at, export=True)
            return PRESUMED
        if environment := environments.named_in(line):
            return self.isolated(lambda: self._in_environment(environment, words))
        return self._dispatch(words)

    def _in_environment(self, environment: str, words: list[Word]) -> Status:
        self.variables.assign(_ENVIRONMENT, environment, words[0].location, export=True)
        return self._dispatch(words)

    def _dispatch(self, words: list[Word]) -> Status:
        name, at = program_name(words[0]), words[0].location
        texts = [word.text for word in words[1:]]
        line = " ".join([name, *texts])
        created = environments.created_by(line)
        if created and created[1]:
            self.pythons[created[0]] = created[1]
        if arguments := pip_arguments(words):
            step, unread = read_pip_command(arguments, self.workspace)
            self._install(InstallPlan((step,), unread=tuple(unread)), at)
        elif plan := other_installers.read_command(line, words, self.workspace):
            self._install(plan, at, created and created[0])
        elif name == "git":
            other_installers.follow_git(texts, self.workspace, self.is_this_repository)
        elif self._is_missing_script(name, [words[0].text, *texts], at):
            self.unread.append(at)
            return super().execute(words) or PRESUMED
        elif name in ("cd", "pushd", "popd"):
            self._change_folder(name, [text for text in texts if not re.match(r"-[-LP]$", text)], at)
        elif name == "command" and texts and not texts[0].startswith("-"):
            return self.execute(words[1:])
        elif name == "sed" and any(re.match(r"-[a-zA-Z]*i|--in-place", text) for text in texts):
            for text in texts:
                self.workspace.forget(text)
        elif name not in _OTHER_MACHINES:
            return self._other_command(words, line)
        return PRESUMED

    def _other_command(self, words: list[Word], line: str) -> Status:
        name, at = program_name(words[0]), words[0].location
        seen = len(self.installs) + len(self.unread)
        status = super().execute(words)
        if seen == len(self.installs) + len(self.unread) and self._may_install(words):
            self.unread.append(at)
        if name == "test":
            return status
        if _QUESTIONS.match(line) or is_blank(name):
            return None
        return PRESUMED if status is None or _PROGRAMS.fullmatch(name) else status

    def _may_install(self, words: Sequence[Word]) -> bool:
        """As `xargs pip install` may, and `$TOOL install`, and a `"$@"` that calls a function."""
        name = program_name(words[0])
        if is_blank(name) or not words[0].certain:
            bodies = (source.text_of(body) for body, source in self.functions.values())
            return any(word.text == "install" for word in words) or any(map(_MENTIONS_PIP.search, bodies))
        starts = (index for index, word in enumerate(words) if _PROGRAMS.fullmatch(program_name(word)))
        return name not in ("echo", "printf", ":") and any(pip_arguments(words[start:]) for start in starts)

    def is_this_repository(self, remote: str) -> bool:
        """A script lies in the checkout already, so whatever it clones is another."""
        return False

    def _is_missing_script(self, name: str, texts: Sequence[str], at: Location) -> bool:
        if name in ("source", "."):
            script = next(iter(texts[1:]), "")
        else:
            started = texts[1:2] if name in ("bash", "sh") else texts[:1]
            script = next((text for text in started if text.endswith(".sh")), "")
        return (
            bool(script)
            and not _NO_PACKAGES.search(script)
            and not self.workspace.find_script(script, at.file)
        )

    def _install(self, plan: InstallPlan, at: Location, environment: str | None = None) -> None:
        if not self.certain or self.may_have_left:
            self.unread.append(at)
            return
        environment = environment or HOLES.sub("", self.variables.text(_ENVIRONMENT))
        folder = self.workspace.place()
        self.installs += ((environment, replace(step, folder=folder, command=at)) for step in plan.steps)
        self.unread += plan.unread
        if plan.python:
            self.pythons[environment] = plan.python

    def _change_folder(self, name: str, arguments: Sequence[str], at: Location) -> None:
        folder = arguments[0] if arguments else HOLE
        stack = self.variables.table["DIRSTACK"].words if "DIRSTACK" in self.variables.table else ()
        if name == "pushd":
            self.variables.assign_array("DIRSTACK", [*stack, Word(self.variables.text("PWD"), at)], at)
        elif name == "popd":
            folder = stack[-1].text if stack and stack[-1].certain else HOLE
            self.variables.assign_array("DIRSTACK", stack[:-1], at)
        self.workspace.enter(folder, at)
