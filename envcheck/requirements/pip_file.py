"""pip's requirements file: https://pip.pypa.io/en/stable/reference/requirements-file-format/"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from envcheck.errors import InputError
from envcheck.records.installs import InstallPlan, InstallStep, RequirementLine, Role
from envcheck.records.run import Location
from envcheck.requirements.spec import read_spec
from envcheck.text import read_named_file

MAX_DEPTH = 20

INCLUDES: dict[str, Role] = {
    "-r": "requirement",
    "--requirement": "requirement",
    "--requirements": "requirement",
    "-c": "constraint",
    "--constraint": "constraint",
    "--constraints": "constraint",
    "--override": "override",
    "--overrides": "override",
}
INDEX_OPTIONS = {
    "-i": "--index-url",
    "--index-url": "--index-url",
    "--default-index": "--index-url",
    "--extra-index-url": "--extra-index-url",
    "--index": "--extra-index-url",
    "-f": "--find-links",
    "--find-links": "--find-links",
}
_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[=\s]*(.*)")
# They say how pip installs, not what.
_IGNORED_OPTIONS = {
    "--require-hashes",
    "--prefer-binary",
    "--only-binary",
    "--no-binary",
    "--no-index",
    "--trusted-host",
    "--use-feature",
    "--pre",
}


@dataclass
class PipLines:
    """Collects one run of pip from lines of a file, or of a command."""

    requirements: list[RequirementLine] = field(default_factory=list)
    index_options: list[str] = field(default_factory=list)
    unread: list[Location] = field(default_factory=list)
    _open: list[str] = field(default_factory=list)
    _seen: set[tuple[str, Role]] = field(default_factory=set)

    @property
    def step(self) -> InstallStep:
        return InstallStep(tuple(self.requirements), tuple(self.index_options))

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
        for number, line in _lines(read_named_file(path) if text is None else text):
            self.add(line, Location(str(path), number), role)
        self._open.pop()

    def add(self, line: str, location: Location, role: Role = "requirement") -> None:
        option = _OPTION.fullmatch(line)
        if option is None:
            self.requirements.append(read_spec(re.sub(r"\s--?[A-Za-z].*", "", line), location, role))
            return
        name, value, folder = option[1], option[2].strip("'\""), Path(location.file).parent
        if name in INCLUDES and "://" in value:
            self.unread.append(location)
        elif name in INCLUDES:
            self.include(folder / value, INCLUDES[name] if role == "requirement" else role)
        elif name in INDEX_OPTIONS:
            place = os.path.expandvars(value) if "://" in value else (folder / value).absolute()
            self.index_options.append(f"{INDEX_OPTIONS[name]}={place}")
        elif name in ("-e", "--editable"):
            checkout = read_spec(value if re.search(r"://|@", value) else f"./{value}", location, role)
            self.requirements.append(replace(checkout, text=f"-e {checkout.text.removeprefix('./')}"))
        elif name not in _IGNORED_OPTIONS:
            problem = f"the option {name} is not supported in a requirements file"
            self.requirements.append(RequirementLine(location, name, problem=problem))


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
    pending: list[str] = []
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", raw).rstrip()
        pending.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := " ".join("".join(pending).split()):
                yield number + 1 - len(pending), whole
            pending = []
