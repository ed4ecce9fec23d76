"""uv.lock and PEP 751's pylock.toml."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from envcheck.records.installs import InstallPlan, InstallStep, RequirementLine
from envcheck.records.run import Location
from envcheck.requirements.shapes import strings, table, tables
from envcheck.requirements.spec import read_spec
from envcheck.toml import parse_toml

Entry = Mapping[str, Any]


def read_lock_file(text: str, path: Path) -> list[InstallPlan]:
    document = parse_toml(text, path)
    key = "packages" if "packages" in document else "package"
    entries = tables(document, path, key)
    headers = [number for number, line in enumerate(text.split("\n"), 1) if line.strip() == f"[[{key}]]"]
    lines: Sequence[int | None] = headers if len(headers) == len(entries) else [None] * len(entries)
    requirements = [
        _requirement(entry, Location(str(path), line), path)
        for entry, line in zip(entries, lines, strict=True)
    ]
    roots = [at for at, entry in enumerate(entries) if "." in table(entry, path, "source").values()]
    choices = [(root, extra) for root in roots for extra in (None, *_extras(entries[root], path))]
    installed = [list(_reached(entries, requirements, root, extra, path)) for root, extra in choices]
    requires_python = next(iter(strings(document, path, "requires-python")), None)
    return [
        InstallPlan(
            (InstallStep(tuple(some), resolves=False, isolated=False),), requires_python=requires_python
        )
        for some in installed or [requirements]
    ]


def _requirement(entry: Entry, location: Location, path: Path) -> RequirementLine:
    places = [*table(entry, path, "source").values(), *table(entry, path, "archive").values()]
    wheel = next((one for one in places if isinstance(one, str) and re.search(r"\.whl(#|$)", one)), None)
    requirement = read_spec(wheel or f"{entry['name']}=={entry.get('version', 0)}", location)
    uv_source = table(entry, path, "source").keys() - {"registry"}
    pylock_source = entry.keys() & {"vcs", "directory", "archive"}
    if (uv_source or pylock_source) and not wheel:
        requirement = replace(requirement, text=entry["name"], specifier="", url=".", source="tree")
    markers = strings(entry, path, "resolution-markers") or strings(entry, path, "marker")
    return replace(requirement, marker=_either(markers))


def _extras(entry: Entry, path: Path) -> Entry:
    return {**table(entry, path, "dev-dependencies"), **table(entry, path, "optional-dependencies")}


def _reached(
    entries: Sequence[Entry],
    requirements: Sequence[RequirementLine],
    root: int,
    extra: str | None,
    path: Path,
) -> Iterator[RequirementLine]:
    """uv.lock holds every extra's packages, for every platform. Its edges tell which go together."""
    by_name = defaultdict(list)
    for at, entry in enumerate(entries):
        by_name[entry["name"]].append(at)
    markers: dict[int, list[str | None]] = defaultdict(list)
    queue = list(dict.fromkeys([(root, None), (root, extra)]))
    seen = set(queue)
    for at, wanted in queue:
        parent, key = (_extras(entries[at], path), wanted) if wanted else (entries[at], "dependencies")
        for edge in tables(parent, path, key):
            for other in by_name[edge["name"]]:
                if all(
                    edge[field] == entries[other].get(field) for field in edge.keys() & {"version", "source"}
                ):
                    markers[other].append(next(iter(strings(edge, path, "marker")), None))
                    new = [(other, one) for one in (None, *strings(edge, path, "extra"))]
                    queue += (one for one in new if one not in seen)
                    seen.update(new)
    for at, edges in markers.items():
        any_edge = None if None in edges else _either([marker for marker in edges if marker])
        both = " and ".join(f"({marker})" for marker in (requirements[at].marker, any_edge) if marker)
        if at != root:
            yield replace(requirements[at], marker=both or None)


def _either(markers: Sequence[str]) -> str | None:
    return " or ".join(f"({marker})" for marker in dict.fromkeys(markers)) or None
