"""pip's requirements file: https://pip.pypa.io/en/stable/reference/requirements-file-format/"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from envcheck.errors import InputError
from envcheck.records.installs import InstallPlan, InstallStep, RequirementLine, Role
from envcheck.records.run import Location
from envcheck.requirements.pip_options import OptionError, split_line
from envcheck.requirements.spec import read_editable, read_spec
from envcheck.text import read_named_file, refuse_if_long

MAX_DEPTH = 20
MAX_REQUIREMENTS = 5000

_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_COMMENT = re.compile(r"(^|\s)#.*")


@dataclass
class PipLines:
    """Collects one run of pip from lines of a file, or of a command."""

    requirements: list[RequirementLine] = field(default_factory=list)
    index_options: list[str] = field(default_factory=list)
    unread: list[Location] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    # What a script exports; its caller may set more. None for this process's environment, which is whole.
    variables: Mapping[str, str] | None = None
    _open: list[str] = field(default_factory=list)
    _seen: set[tuple[str, Role]] = field(default_factory=set)

    @property
    def step(self) -> InstallStep:
        return InstallStep(tuple(self.requirements), tuple(self.index_options), files=tuple(self.files))

    def include(self, path: Path, role: Role, text: str | None = None) -> None:
        real = os.path.realpath(path)
        if real in self._open:
            raise InputError(f"{path} includes itself")
        if len(self._open) >= MAX_DEPTH:
            raise InputError(f"{path}: includes are nested more than {MAX_DEPTH} deep")
        if (real, role) in self._seen:
            return
        self._seen.add((real, role))
        self._open.append(real)
        self.files.append(str(path))
        text = read_named_file(path) if text is None else text
        refuse_if_long(text, path, "an install file")
        lines = list(_lines(text))
        if len(lines) > MAX_REQUIREMENTS:
            raise InputError(
                f"{path} is too long for an install file: over {MAX_REQUIREMENTS:,} requirements"
            )
        for number, line in lines:
            self.add(line, Location(str(path), number), role)
        self._open.pop()

    def add(self, line: str, location: Location, role: Role = "requirement") -> None:
        try:
            spec, options = split_line(self._expanded(line))
            written, written_options = split_line(line)
        except OptionError as error:
            self._refuse(line, location, f"pip stops here: {str(error).partition('=')[0][:80]}")
            return
        if editable := options.get("--editable"):
            as_written = written_options.get("--editable", editable)[0]
            found = read_editable(editable[0], location, role)
            self._require(found, read_editable(as_written, location, role), editable[0])
        elif spec:  # pip passes over the file's own options on such a line
            self._require(read_spec(spec, location, role), read_spec(written, location, role), spec)
        elif named := options.get("--requirement"):
            # Even in a file of constraints, -r brings requirements.
            self._follow(named[0], location, "override" if role == "override" else "requirement")
        elif named := options.get("--constraint"):
            self._follow(named[0], location, "constraint")
        else:
            self._take_options(options, Path(location.file).parent)

    def _expanded(self, line: str) -> str:
        variables = os.environ if self.variables is None else self.variables
        return _VARIABLE.sub(lambda found: variables.get(found[1]) or found[0], line)

    def _require(self, found: RequirementLine, written: RequirementLine, expanded: str) -> None:
        """A variable may hold a secret. So a line is shown as written, and a URL keeps its variables."""
        if written.url and "://" in written.url and not written.problem:
            found = replace(found, url=written.url, problem=None) if found.url else written
        elif found.location and self._lacks_variable(expanded, found.location):
            return
        self.requirements.append(replace(found, text=found.text if found.source == "wheel" else written.text))

    def _lacks_variable(self, text: str, location: Location) -> bool:
        unset = _VARIABLE.search(text)
        if unset and self.variables is None:
            self._refuse(unset[0], location, f"the variable {unset[1]} is not set")
        elif unset:
            self.unread.append(location)
        return unset is not None

    def _refuse(self, line: str, location: Location, problem: str) -> None:
        shown = line.split()[0].partition("=")[0] if line.startswith("-") else re.split(r"\s-", line)[0]
        self.requirements.append(replace(read_spec(shown, location), problem=problem))

    def _follow(self, name: str, location: Location, role: Role) -> None:
        if name.startswith("file:"):
            name = unquote(urlsplit(name).path)
        if "://" in name:
            self.unread.append(location)
        elif not self._lacks_variable(name, location):
            self.include(Path(location.file).parent / name, role)

    def _take_options(self, options: Mapping[str, Sequence[str]], folder: Path) -> None:
        if main := options.get("--index-url"):
            # pip starts its list of indexes afresh here.
            indexes = ("--index-url=", "--extra-index-url=")
            self.index_options = [one for one in self.index_options if not one.startswith(indexes)]
            self.index_options.append(f"--index-url={index_place(main[-1], folder)}")
        for name in ("--extra-index-url", "--find-links"):
            self.index_options += (f"{name}={index_place(one, folder)}" for one in options.get(name, ()))
        self.index_options += (f"--trusted-host={host}" for host in options.get("--trusted-host", ()))
        self.index_options += (flag for flag in ("--no-index", "--pre") if flag in options)


def index_place(value: str, folder: Path) -> str:
    """A URL as it is, and a path as an absolute one: in `folder` if it is there, else in the current one."""
    if "://" in value or value.startswith("${"):
        return value
    there = os.path.exists(folder / value) or not os.path.exists(value)  # noqa: PTH110 - never raises
    return str((folder / value if there else Path(value)).absolute())


def read_pip_file(text: str, path: Path) -> list[InstallPlan]:
    found = PipLines()
    found.include(path, "requirement", text)
    if found.requirements and not any(
        one.specifier or one.url or not one.problem for one in found.requirements
    ):
        first = found.requirements[0]
        if not re.search(r"[=<>]", first.text):
            raise InputError(f"{first.location}: {first.text!r} is not a requirement ({first.problem})")
    return [InstallPlan((found.step,), unread=tuple(found.unread))]


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines are joined before comments are cut, and only a whole-line comment cannot be continued."""
    pending: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        is_comment = line.lstrip().startswith("#")
        # Blanks after the backslash are a slip that hides nothing, so they are forgiven.
        continues = line.rstrip().endswith("\\") and not is_comment
        pending.append(line.rstrip().strip("\\") if continues else f" {line}" if is_comment else line)
        if not continues:
            if whole := " ".join(_COMMENT.sub("", "".join(pending)).split()):
                yield number + 1 - len(pending), whole
            pending = []
