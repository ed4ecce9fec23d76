"""pyproject.toml: PEP 621's dependencies and extras, PEP 735's groups, and what uv and Poetry add."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from envcheck.errors import InputError
from envcheck.records.installs import InstallPlan, InstallStep, RequirementLine, Role
from envcheck.records.run import Location
from envcheck.requirements.pip_file import PipLines
from envcheck.requirements.shapes import items, strings, table
from envcheck.requirements.spec import located, read_spec
from envcheck.text import read_named_file
from envcheck.toml import parse_toml
from envcheck.versions import canonical


def read_pyproject(text: str, path: Path) -> list[InstallPlan]:
    document = parse_toml(text, path)
    project, uv = table(document, path, "project"), table(document, path, "tool", "uv")
    poetry = table(document, path, "tool", "poetry", "dependencies")
    dynamic = table(document, path, "tool", "setuptools", "dynamic", "dependencies")
    if "dependencies" not in project and not (poetry or dynamic):
        if (setup := path.with_name("setup.py")).is_file():
            from envcheck.requirements.setup_py import read_setup

            return read_setup(read_named_file(setup), setup)
        if "dependencies" in strings(project, path, "dynamic"):
            return [InstallPlan((), unread=(located(text, "dependencies", str(path)),))]

    def requirements(
        parent: Mapping[str, Any], key: str, role: Role = "requirement"
    ) -> list[RequirementLine]:
        specs = (spec for spec in items(parent, path, key) if isinstance(spec, str))
        return [
            _with_uv_source(read_spec(spec, located(text, spec, str(path)), role), uv, path) for spec in specs
        ]

    listed = PipLines()
    for name in strings(dynamic, path, "file"):
        listed.include(path.parent / name, "requirement")
    base = [
        *requirements(project, "dependencies"),
        *listed.requirements,
        *_poetry(poetry, text, path),
        *requirements(uv, "constraint-dependencies", "constraint"),
        *requirements(uv, "override-dependencies", "override"),
    ]
    extras, groups = table(project, path, "optional-dependencies"), table(document, path, "dependency-groups")
    by_extra = {canonical(name): requirements(extras, name) for name in extras}
    own_name = canonical(str(project.get("name", "")))
    options = (*listed.index_options, *_indexes(uv, path))
    isolated = not (
        uv.keys() & {"no-build-isolation", "no-build-isolation-package", "extra-build-dependencies"}
    )
    return [
        InstallPlan(
            (InstallStep(tuple(_expanded([*base, *more], own_name, by_extra)), options, isolated=isolated),),
            requires_python=next(iter(strings(project, path, "requires-python")), None),
        )
        for more in ([], *by_extra.values(), *(requirements(groups, name) for name in groups))
    ]


def _expanded(
    requirements: list[RequirementLine], own_name: str, extras: Mapping[str, list[RequirementLine]]
) -> Iterator[RequirementLine]:
    """`project[a,b]` in a project's own extra stands for those extras."""
    waiting = dict(extras)
    for requirement in requirements:  # the loop also visits what is added here
        if requirement.name == own_name:
            requirements += (more for extra in requirement.extras for more in waiting.pop(extra, ()))
        else:
            yield requirement


def _with_uv_source(requirement: RequirementLine, uv: Mapping[str, Any], path: Path) -> RequirementLine:
    sources = {canonical(name): source for name, source in table(uv, path, "sources").items()}
    source = sources.get(requirement.name or "")
    if source is None or requirement.problem or (isinstance(source, dict) and set(source) == {"index"}):
        return requirement
    place = source.get("url") or source.get("path") if isinstance(source, dict) else None
    if isinstance(place, str) and place.endswith(".whl"):
        return replace(read_spec(place, requirement.location, requirement.role), marker=requirement.marker)
    if isinstance(source, list) and all(isinstance(one, dict) and "index" in one for one in source):
        return requirement
    return replace(requirement, specifier="", url=".", source="tree")


def _indexes(uv: Mapping[str, Any], path: Path) -> Iterator[str]:
    yield from (f"--index-url={url}" for url in strings(uv, path, "index-url"))
    yield from (f"--extra-index-url={url}" for url in strings(uv, path, "extra-index-url"))
    for index in items(uv, path, "index"):
        if isinstance(index, dict) and isinstance(index.get("url"), str):
            yield f"--{'index' if index.get('default') else 'extra-index'}-url={index['url']}"


def _poetry(dependencies: Mapping[str, Any], text: str, path: Path) -> Iterator[RequirementLine]:
    for name, entry in dependencies.items():
        line = re.search(rf"^[ \t]*\"?{re.escape(name)}\"?[ \t]*=", text, re.MULTILINE)
        location = Location(str(path), line and text.count("\n", 0, line.start()) + 1)
        fields = {"version": entry} if isinstance(entry, str) else entry
        if not isinstance(fields, dict | list):
            raise InputError(f"{location}: {name} must be a version or a table")
        if name == "python" or (isinstance(fields, dict) and fields.get("optional")):
            continue
        # A git or path source, a list of alternatives, or `a || b` has no form as one range.
        plain = isinstance(fields, dict) and fields.keys() <= {"version", "extras", "optional"}
        version = str(fields.get("version")) if isinstance(fields, dict) and plain else None
        if version is None or "|" in version:
            yield RequirementLine(location, name, canonical(name), url=".", source="tree")
        else:
            yield read_spec(name + ",".join(map(_poetry_range, version.split(","))), location)


def _poetry_range(text: str) -> str:
    """https://python-poetry.org/docs/dependency-specification/"""
    text = text.strip()
    found = re.fullmatch(r"([\^~])\s*((\d{1,9}(?:\.\d{1,9})*).*)", text)
    if not found:
        return "" if text == "*" else f"=={text}" if text[:1].isdigit() else text
    numbers = list(map(int, found[3].split(".")))
    first_nonzero = next((at for at, number in enumerate(numbers) if number), len(numbers) - 1)
    at = first_nonzero if found[1] == "^" else min(1, len(numbers) - 1)
    return f">={found[2]},<{'.'.join(map(str, [*numbers[:at], numbers[at] + 1]))}"
