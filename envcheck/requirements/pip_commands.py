"""The pip and uv commands in a line of shell, as a Dockerfile or an install script has them."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from envcheck.records.installs import InstallPlan, InstallStep, RequirementLine
from envcheck.records.run import Location
from envcheck.requirements.pip_file import INCLUDES, INDEX_OPTIONS, PipLines
from envcheck.versions import canonical

MAX_VALUE = 4096

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^{}]*))?\})")
# A variable, a command's output, or a pattern for file names; not the * of name==1.*
_UNKNOWN_WORD = re.compile(r"[$`]|^[^=]*\*")
_PIP = re.compile(r"(?:\S*/)?pip[\d.]*")
_OTHER_INSTALLERS = re.compile(r"\b(uv (sync|add)|poetry install|(conda|mamba) (install|create|env))\b")
_TAKES_A_VALUE = {
    *INCLUDES,
    *INDEX_OPTIONS,
    *("-e", "--editable", "-t", "--target", "--prefix", "--root", "--src", "-p", "--python", "--cache-dir"),
    *(
        "--trusted-host",
        "--proxy",
        "--timeout",
        "--default-timeout",
        "--retries",
        "--resume-retries",
        "--cert",
    ),
    *(
        "--no-binary",
        "--only-binary",
        "-C",
        "--config-settings",
        "--global-option",
        "--progress-bar",
        "--log",
    ),
    *(
        "--upgrade-strategy",
        "--use-feature",
        "--use-deprecated",
        "--root-user-action",
        "--platform",
        "--extra",
    ),
    *("--index-strategy", "--torch-backend", "--prerelease", "--link-mode", "--group", "--exclude-newer"),
    *("--no-build-isolation-package", "--python-version", "--python-platform", "--exists-action"),
}

Lines = Sequence[tuple[int, str]]  # those of one command, which backslashes join, with their numbers


@dataclass
class Shell:
    """What has been installed so far, and what is needed to read further commands."""

    path: Path
    variables: dict[str, str] = field(default_factory=dict)
    copied: dict[str, Path] = field(default_factory=dict)  # by the last part of the name in the image
    steps: list[InstallStep] = field(default_factory=list)
    unread: list[Location] = field(default_factory=list)
    branches: int = 0  # how many `if`, `case` and loops are open

    def run(self, lines: Lines) -> None:
        start = Location(str(self.path), lines[0][0])
        for words, sure in self._commands(" ".join(line for _, line in lines), start):
            at = next((at for at, word in enumerate(words) if _PIP.fullmatch(word)), len(words))
            verb = next((word for word in words[at + 1 :] if not word.startswith("-")), None)
            if verb in ("install", "sync", "uninstall") and words[0] not in ("echo", "printf"):
                if sure:
                    self._pip(verb, words[words.index(verb, at) + 1 :], lines)
                else:
                    self.unread.append(start)
            elif _OTHER_INSTALLERS.search(" ".join(words[:3])):
                self.unread.append(start)

    def _commands(self, text: str, start: Location) -> Iterator[tuple[list[str], bool]]:
        lexer = shlex.shlex(text, posix=True, punctuation_chars=";&|")
        lexer.whitespace_split, lexer.commenters = True, ""
        try:
            tokens = list(lexer)
        except ValueError:
            self.unread += [start] * ("pip" in text)
            return
        tokens = tokens[: next((at for at, token in enumerate(tokens) if token.startswith("#")), None)]
        fallback = False
        for separator, group in groupby(tokens, lambda token: bool(token) and not token.strip(";&|")):
            words = list(group)
            if separator:
                fallback = "||" in words
                continue
            self.branches += (words[0] in ("if", "case", "for", "while")) - (
                words[0] in ("fi", "esac", "done")
            )
            sure = self.branches <= 0 and not fallback
            words = [expand(word, self.variables) for word in words]
            if all("=" in word for word in words[words[0] == "export" :]):
                for name, _, value in (word.partition("=") for word in words if "=" in word):
                    self.variables[name] = value if sure else "$"
            yield words, sure

    def _pip(self, verb: str, words: list[str], lines: Lines) -> None:
        found, flags, rest = PipLines(), set(), iter(words)
        for name in ("INDEX_URL", "EXTRA_INDEX_URL"):
            urls = self.variables.get(f"PIP_{name}") or self.variables.get(f"UV_{name}") or ""
            found.index_options += (f"--{canonical(name)}={url}" for url in urls.split())
        for word in rest:
            name, given, value = word.partition("=") if word.startswith("-") else ("", "", word)
            value = next(rest, "") if name in _TAKES_A_VALUE and not given else value
            number, line = next((one for one in lines if value in expand(one[1], self.variables)), lines[0])
            location = Location(str(self.path), number)
            flags.add(name)
            if re.match(r"\d?[<>]", word):
                value = value.lstrip("12<>") or next(rest, "")
            elif name == "--torch-backend":
                found.index_options.append(f"--extra-index-url=https://download.pytorch.org/whl/{value}")
            elif name and name not in (*INCLUDES, *INDEX_OPTIONS, "-e", "--editable"):
                continue
            elif _UNKNOWN_WORD.search(value) and name not in INDEX_OPTIONS:
                found.unread.append(location)
            elif name in INCLUDES or (verb == "sync" and not name):
                self._include(found, value, name or "-r", location)
            elif name:
                found.add(f"{name} {value}", location)
            else:
                found.add(value, location)
                found.requirements[-1] = _as_the_shell_reads(found.requirements[-1], value, line)
        self.unread += found.unread
        if verb == "uninstall":
            self.steps.append(
                InstallStep((), removes=tuple(one.name for one in found.requirements if one.name))
            )
            return
        step = replace(
            found.step,
            resolves=verb == "install" and "--no-deps" not in flags,
            upgrades=bool(flags & {"-U", "-qU", "-Uq", "--upgrade", "--force-reinstall", "--reinstall"}),
            isolated=not flags & {"--no-build-isolation", "--no-build-isolation-package"},
        )
        self.steps.append(step)

    def _include(self, found: PipLines, name: str, option: str, location: Location) -> None:
        """A path inside an image is looked for where COPY took it from, or by its ever shorter ends."""
        parts = [part for part in name.split("/") if part]
        roots = (self.path.parent, Path())
        places = [root.joinpath(*parts[at:]) for at in range(len(parts[:20])) for root in roots]
        known = [self.copied[parts[-1]]] if parts and parts[-1] in self.copied else []
        if file := next((place for place in (*known, *places) if _is_file(place)), None):
            found.include(file, INCLUDES[option])
        else:
            found.unread.append(location)


def read_script(text: str, path: Path) -> list[InstallPlan]:
    shell = Shell(path)
    for lines in joined_lines(text):
        shell.run(lines)
    return [InstallPlan(tuple(shell.steps), unread=tuple(shell.unread))]


def joined_lines(text: str) -> Iterator[Lines]:
    pending = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith("#"):
            pending.append((number, line.removesuffix("\\")))
            if not line.endswith("\\"):
                yield pending
                pending = []
    if pending:
        yield pending


def expand(word: str, variables: Mapping[str, str]) -> str:
    """A variable with no known value stays as it is written."""
    expanded = _VARIABLE.sub(lambda one: variables.get(one[1] or one[2]) or one[3] or one[0], word)
    return expanded if len(expanded) <= MAX_VALUE else "$"


def _as_the_shell_reads(requirement: RequirementLine, word: str, line: str) -> RequirementLine:
    if (
        re.search(r"[<>]", word)
        and f" {word} " in f" {line} "
        and not re.search(r"['\"]", line.partition(word)[0])
    ):
        if "<" in word:
            return replace(requirement, problem="without quotes, the shell takes its < for a redirection")
        return replace(requirement, specifier="", unquoted=True)
    return requirement


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a name too long for the file system
        return False
