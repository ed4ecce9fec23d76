"""Requirements for `lock`, which takes only what a hash can pin."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envcheck.errors import InputError
from envcheck.records.installs import RequirementLine
from envcheck.requirements.kinds import read_plans
from envcheck.requirements.spec import read_spec


@dataclass
class RequirementList:
    requirements: list[Requirement] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    overrides: list[Requirement] = field(default_factory=list)
    index_options: list[str] = field(default_factory=list)  # "--extra-index-url=..."; may hold credentials
    pythons: dict[str, str] = field(default_factory=dict)  # by the file that settles it
    requires_python: dict[str, SpecifierSet] = field(default_factory=dict)  # by file


def read_requirements(path: Path, into: RequirementList) -> None:
    """Add a file's requirements to `into`, less a project's extras and what conda or an image brings."""
    plan = read_plans(path)[0]
    if plan.unread:
        raise InputError(f"{plan.unread[0]}: only running this would tell what it installs")
    if plan.python:
        into.pythons[str(path)] = plan.python
    if plan.requires_python:
        try:
            into.requires_python[str(path)] = SpecifierSet(plan.requires_python)
        except InvalidSpecifier as error:
            raise InputError(f"{path}: {plan.requires_python[:80]!r} is not a range of Pythons") from error
    for step in plan.steps:
        into.index_options += step.index_options
        for requirement in step.requirements:
            if requirement.source not in ("conda", "image"):
                add_requirement(requirement, into)


def add_requirement(requirement: RequirementLine, into: RequirementList) -> None:
    lists = {"requirement": into.requirements, "constraint": into.constraints, "override": into.overrides}
    lists[requirement.role].append(_lockable(requirement, str(requirement.location)))


def parse_spec(text: str, where: str) -> Requirement:
    """A name with a range, or the URL of a wheel."""
    return _lockable(read_spec(text, None), where)


def _lockable(requirement: RequirementLine, where: str) -> Requirement:
    if requirement.problem:
        raise InputError(f"{where}: {requirement.text[:80]!r} is not a requirement ({requirement.problem})")
    if requirement.text.startswith("-e "):
        raise InputError(
            f"{where}: an editable install has no hash, so it cannot be locked; install it after"
        )
    if requirement.url:
        url = urlsplit(requirement.url)
        if url.scheme not in ("http", "https") or requirement.source != "wheel":
            raise InputError(f"{where}: only a release or a wheel's URL has a hash that a lock can pin")
        if "@" in url.netloc or url.query:
            raise InputError(f"{where}: this URL may hold credentials, which would be written into the lock")
    extras = f"[{','.join(requirement.extras)}]" if requirement.extras else ""
    wanted = f"{requirement.name}{extras}" + (
        f" @ {requirement.url}" if requirement.url else requirement.specifier
    )
    try:
        return Requirement(f"{wanted} ; {requirement.marker}" if requirement.marker else wanted)
    except ValueError as error:
        raise InputError(f"{where}: {requirement.text[:80]!r} is not a requirement") from error
