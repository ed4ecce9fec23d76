"""tool.poetry: https://python-poetry.org/docs/dependency-specification/"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from envcheck.errors import InputError
from envcheck.records.installs import RequirementLine, UvIndex
from envcheck.records.run import Location
from envcheck.requirements.markers import all_of
from envcheck.requirements.project import Listed, Project
from envcheck.requirements.project_version import plain_version
from envcheck.requirements.shapes import strings, table, tables
from envcheck.requirements.sources import from_source
from envcheck.requirements.spec import read_spec
from envcheck.versions import canonical

_PYPI = "https://pypi.org/simple"


def read_poetry(poetry: Mapping[str, Any], text: str, path: Path) -> Project:
    sources = tables(poetry, path, "source")
    urls = {one["name"].lower(): str(one.get("url", _PYPI)) for one in sources}

    def listed(entries: Mapping[str, Any], *, optional: bool | None = None) -> Listed:
        return Listed(tuple(_requirements(entries, urls, text, path, optional)))

    main, extras = table(poetry, path, "dependencies"), table(poetry, path, "extras")
    groups = {
        name: table(poetry, path, "group", name, "dependencies") for name in table(poetry, path, "group")
    }
    if older := table(poetry, path, "dev-dependencies"):
        groups["dev"] = {**older, **groups.get("dev", {})}
    by_extra = {}
    for extra in extras:
        wanted = set(map(canonical, strings(extras, path, extra)))
        by_extra[canonical(extra)] = listed({name: main[name] for name in main if canonical(name) in wanted})
    python = main.get("python")
    return Project(
        path,
        canonical(str(poetry.get("name", ""))) or None,
        plain_version(poetry.get("version")),
        listed(main, optional=False),
        by_extra,
        {canonical(name): listed(entries) for name, entries in groups.items()},
        _range(python) or None if isinstance(python, str) else None,
        indexes=_indexes(sources),
    )


def _requirements(
    entries: Mapping[str, Any], urls: Mapping[str, str], text: str, path: Path, optional: bool | None
) -> Iterator[RequirementLine]:
    for name, entry in entries.items():
        line = re.search(rf"^[ \t]*\"?{re.escape(name)}\"?[ \t]*=", text, re.MULTILINE)
        location = Location(str(path), line and text.count("\n", 0, line.start()) + 1)
        for one in entry if isinstance(entry, list) else [entry]:
            fields = {"version": one} if isinstance(one, str) else one
            if not isinstance(fields, dict):
                raise InputError(f"{location}: {name} must be a version or a table")
            if name != "python" and optional in (None, bool(fields.get("optional"))):
                yield _requirement(name, fields, urls, location)


def _requirement(
    name: str, fields: Mapping[str, Any], urls: Mapping[str, str], location: Location
) -> RequirementLine:
    path = Path(location.file)
    extras = ",".join(strings(fields, path, "extras"))
    pythons = re.findall(r"([<>=!~]+)([^,]+)", _range(str(fields.get("python", "*"))))
    marker = all_of(
        *strings(fields, path, "markers"),
        *(f'sys_platform == "{platform}"' for platform in strings(fields, path, "platform")),
        *(f'python_full_version {operator} "{version}"' for operator, version in pythons),
    )
    spec = name + (f"[{extras}]" if extras else "") + _range(str(fields.get("version", "*")))
    requirement = read_spec(f"{spec}; {marker}" if marker else spec, location)
    if "source" in fields:
        source = str(fields["source"]).lower()
        if source not in urls and source != "pypi":
            raise InputError(f"{location}: no tool.poetry.source is named {source[:40]!r}")
        return replace(requirement, index=urls.get(source, _PYPI))
    return from_source(requirement, {**fields, "editable": fields.get("develop", False)}, path)


def _indexes(sources: list[Mapping[str, Any]]) -> tuple[UvIndex, ...]:
    """Primary sources replace PyPI, and supplemental ones are asked only for what those lack."""

    def having(*priorities: str) -> list[UvIndex]:
        chosen = (one for one in sources if one.get("priority", "primary") in priorities)
        return [UvIndex(str(one.get("url", _PYPI)), one["name"]) for one in chosen]

    *first, last = (having("default", "primary") or [UvIndex(_PYPI)]) + having("supplemental", "secondary")
    return (
        *first,
        *([] if last.url == _PYPI else [replace(last, default=True)]),
        *(replace(one, explicit=True) for one in having("explicit")),
    )


def _range(text: str) -> str:
    """`a || b` has no form as one range, so it becomes the least range that holds both."""
    first, *others = ([*_bounds(part)] for part in re.split(r"\|\|?", text))
    if not others:
        return ",".join(first)
    lower = (re.sub(r"^==", ">=", one).removesuffix(".*") for one in first if one.startswith((">", "==")))
    upper = (one.replace("==", "<=") for one in others[-1] if one.startswith(("<", "==")) and "*" not in one)
    return ",".join([*lower, *upper])


def _bounds(text: str) -> Iterator[str]:
    for operator, version in re.findall(r"([\^~<>=!]*)\s*([^\s,]+)", text):
        numbered = re.match(r"\d{1,9}(?:\.\d{1,9})*", version)
        if operator in ("^", "~") and numbered:
            numbers = list(map(int, numbered[0].split(".")))
            first_nonzero = next((at for at, number in enumerate(numbers) if number), len(numbers) - 1)
            at = first_nonzero if operator == "^" else min(1, len(numbers) - 1)
            yield f">={version}"
            yield f"<{'.'.join(map(str, [*numbers[:at], numbers[at] + 1]))}"
        elif version != "*":
            yield f"{'==' if operator in ('', '=') else operator}{version}"
