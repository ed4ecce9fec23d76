"""Several install commands as one list of requirements, which leaves what they would have left."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envcheck.catalog import index
from envcheck.catalog.declared import binding
from envcheck.catalog.tables import table
from envcheck.catalog.torch_builds import local_tag, pypi_build
from envcheck.records.facts import Facts
from envcheck.records.installs import InstallPlan, InstallStep, RequirementLine
from envcheck.requirements.conda_file import range_on_pypi
from envcheck.requirements.spec import local_path
from envcheck.versions import canonical, parse_version

_TORCH_INDEX = re.compile(
    r"--[a-z-]+=https://download\.pytorch\.org/whl/?(?:(cu\d+|cpu)/?)?(torch_stable\.html)?"
)
_INSTALLERS = ("pip", "uv")


@dataclass
class OneList:
    requirements: list[RequirementLine] = field(default_factory=list)
    index_options: list[str] = field(default_factory=list)
    without_dependencies: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def take(self, step: InstallStep, lines: Sequence[RequirementLine]) -> None:
        """Add the lines of a later command, which overrule those of earlier ones."""
        earlier = [one for one in self.requirements if one.name not in step.removes]
        self.requirements = list(earlier)
        for line in lines:
            asked = [one for one in self.requirements if one in earlier and one.role == "requirement"]
            if line.role != "requirement" or line.problem or self._overrule(line, asked, step):
                self.requirements.append(line)
            if (
                step.command
                and line.name
                and not step.resolves
                and line.name not in {one.name for one in asked}
            ):
                self.without_dependencies.add(line.name)
            elif line.name and step.resolves:
                self.without_dependencies.discard(line.name)

    def _overrule(self, line: RequirementLine, asked: Sequence[RequirementLine], step: InstallStep) -> bool:
        """Drop what `line` displaces. False if what is installed by then satisfies it, and stays."""
        for old in (one for one in asked if one.name == line.name and one.marker == line.marker):
            if old.url and not line.url and not (step.upgrades or _pin(line)):
                return False
            is_renewed = step.upgrades and step.command is not None and line.location == step.command
            if line.url or old.url or is_renewed or not _overlap(old.specifier, line.specifier):
                self._drop(old, line)
        for need in _needs(line) if step.resolves else ():
            for old in (one for one in asked if one.name == canonical(need.name) and not one.url):
                if not _overlap(old.specifier, str(need.specifier)):
                    self._drop(old, line)
        for old in (one for one in asked if one in self.requirements and line.specifier and not line.url):
            needs = (str(one.specifier) for one in _needs(old) if canonical(one.name) == line.name)
            if not all(_overlap(line.specifier, one) for one in needs):
                self.requirements.append(replace(line, role="override"))
                self.notes.append(f"{line.location} installs {line.text} over what {old.text} requires.")
                break
        return True

    def _drop(self, old: RequirementLine, new: RequirementLine) -> None:
        if old not in self.requirements:
            return
        self.requirements = [
            one for one in self.requirements if one not in (old, replace(old, role="override"))
        ]
        if old.extras and old.name == new.name:  # what its extras brought stays installed
            self.requirements.append(replace(old, specifier="", url=None, source="index"))
        if (old.specifier or old.url) and (old.specifier, old.url) != (new.specifier, new.url):
            self.notes.append(f"{new.text} at {new.location} replaces {old.text} at {old.location}.")


def as_one_list(plan: InstallPlan) -> OneList:
    found = OneList()
    local = {one.name for step in plan.steps for one in step.local}
    steps = [_without_author_settings(step, found.notes) for step in plan.steps]
    asking = [step for step in steps if any(one.source == "index" for one in step.requirements)]
    shared = (
        [
            one
            for one in (asking or steps)[0].index_options
            if all(one in step.index_options for step in asking)
        ]
        if steps
        else []
    )
    for step in steps:
        lines = [one for one in _lines(step, plan, found.notes) if one.name not in local]
        own = [one for one in step.index_options if one not in shared]
        # One command's index must not become that of the others, nor lose its packages to PyPI.
        if main := [one.partition("=")[2] for one in own if one.startswith("--index-url=")]:
            is_alone = not any(one.startswith("--extra-index-url=") for one in step.index_options)
            lines = [
                replace(one, index=one.index or main[-1]) if is_alone and not one.url else one
                for one in lines
            ]
        found.index_options += (one.replace("--index-url=", "--extra-index-url=", 1) for one in own)
        found.take(step, lines)
    found.index_options = list(dict.fromkeys([*shared, *found.index_options]))
    found.requirements = list(dict.fromkeys(found.requirements))
    return found


def _lines(step: InstallStep, plan: InstallPlan, notes: list[str]) -> Iterator[RequirementLine]:
    left_to_conda = []
    for line in step.requirements:
        if line.source == "conda" and _is_on_pypi(line):
            yield replace(line, specifier=range_on_pypi(line), source="index")
        elif line.source == "conda":
            left_to_conda += [str(line.name)] if line.name not in ("python", "pip") else []
        elif line.source == "image":
            if line.specifier:
                yield replace(line, specifier=line.specifier.partition("+")[0], source="index")
        elif line.source == "tree" and line.location in plan.unread and local_path(line):
            yield replace(line, problem=f"there is no project at {Path(line.url or '').name or line.url}")
        elif not (line.name in _INSTALLERS and line.location == step.command):
            yield line
    if left_to_conda:
        shown = ", ".join(left_to_conda[:6]) + (" and others" if left_to_conda[6:] else "")
        notes.append(f"A lock holds no conda packages, so it leaves out {shown}.")


def _is_on_pypi(line: RequirementLine) -> bool:
    """Only for names that are known to mean the same on both. Anyone may own conda's other names on PyPI."""
    known = {*index.packages(), *table("repositories")["distributions"].values()}
    return line.name in known and line.name not in ("setuptools", "triton", "protobuf")


def _without_author_settings(step: InstallStep, notes: list[str]) -> InstallStep:
    """A command may name its author's nearest mirror of PyPI, or the build of torch for their driver."""
    if step.command is None:
        return step
    pin = next((_pin(one) for one in step.requirements if one.name == "torch"), None) or ""
    in_readme = Path(step.command.file).suffix.lower() in (".md", ".rst")
    kept = []
    for option in step.index_options:
        torch = _TORCH_INDEX.fullmatch(option)
        host = option.partition("://")[2].partition("/")[0]
        if host in table("repositories")["public_mirrors"] and "pytorch" not in option:
            continue
        if torch and "+" not in pin:
            cuda = pypi_build(pin, "Linux", "x86_64").cuda if pin else None
            if cuda and local_tag(cuda) == torch[1]:
                continue
            if in_readme:
                if torch[1]:
                    notes.append(
                        f"{step.command} takes torch's {torch[1]} build. The lock picks one for your driver, "
                        f"unless you pass --torch-backend {torch[1]}."
                    )
                continue
        kept.append(option)
    return replace(step, index_options=tuple(kept))


def _pin(line: RequirementLine) -> str | None:
    exact = re.fullmatch(r"===?([^,*]+)", line.specifier)
    return exact[1] if exact else None


def _needs(line: RequirementLine) -> list[Requirement]:
    """What a pinned release is known to require."""
    pin = _pin(line) if line.source == "index" else None
    release = index.release(line.name or "", pin) if pin else None
    return binding(release.requires or (), Facts()) if release else []


def _overlap(one: str, other: str) -> bool:
    """Whether a version lies in both ranges. If one does, it is at an edge of either, or just past it."""
    both = SpecifierSet(one) & SpecifierSet(other)
    edges = list(filter(None, (parse_version(bound.version.removesuffix(".*")) for bound in both)))
    tried = ["0.0.1", *map(str, edges), *(f"{edge.base_version}.0.0.1" for edge in edges)]
    return any(both.contains(version, prereleases=True) for version in tried)
