"""uv.lock, poetry.lock and PEP 751's pylock.toml."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from envcheck.records.installs import InstallPlan, InstallStep, RequirementLine
from envcheck.records.run import Location
from envcheck.requirements.markers import FALSE, TRUE, all_of, any_of
from envcheck.requirements.pip_file import index_place
from envcheck.requirements.shapes import strings, table, tables
from envcheck.requirements.sources import from_source
from envcheck.requirements.spec import read_spec
from envcheck.toml import parse_toml
from envcheck.versions import canonical

Entry = Mapping[str, Any]

_IN_SET = re.compile(r"""["']([\w.-]+)["']\s+(not\s+)?in\s+(extras|dependency_groups)\b""")
# uv tells extras that exclude each other apart with markers such as extra == 'extra-5-skyrl-fsdp'.
_UV_EXTRA = re.compile(r"""\bextra\s*(==|!=)\s*["'](?:(?:extra|group)-(\d{1,3})-)?([\w.-]+)["']""")


class LockFile:
    def __init__(self, text: str, path: Path) -> None:
        self.path, self.document = path, parse_toml(text, path)
        key = "packages" if "packages" in self.document else "package"
        self.entries = tables(self.document, path, key)
        headers = [number for number, line in enumerate(text.split("\n"), 1) if line.strip() == f"[[{key}]]"]
        lines: Sequence[int | None] = (
            headers if len(headers) == len(self.entries) else [None] * len(self.entries)
        )
        self.requirements = [
            _requirement(entry, Location(str(path), line), path)
            for entry, line in zip(self.entries, lines, strict=True)
        ]
        sources = (table(entry, path, "source").values() for entry in self.entries)
        self.root = next((at for at, source in enumerate(sources) if "." in source), None)

    @property
    def options(self) -> list[str]:
        """The names of its extras and groups."""
        if self.root is not None:
            return list(map(canonical, _extras(self.entries[self.root], self.path)))
        listed = (
            name for key in ("extras", "dependency-groups") for name in strings(self.document, self.path, key)
        )
        return [canonical(name) for name in listed if canonical(name) not in self._default_groups]

    @property
    def _default_groups(self) -> list[str]:
        return list(map(canonical, strings(self.document, self.path, "default-groups")))

    def plan(self, extras: Collection[str]) -> InstallPlan:
        found = self.requirements if self.root is None else self._reached(self.root, extras)
        chosen = {*extras, *self._default_groups}
        requirements = tuple(
            replace(one, marker=one.marker and _settled(one.marker, chosen)) for one in found
        )
        step = InstallStep(requirements, resolves=False, isolated=False, files=(str(self.path),))
        requires_python = next(iter(strings(self.document, self.path, "requires-python")), None)
        return InstallPlan((step,), requires_python=requires_python)

    def _reached(self, root: int, extras: Collection[str]) -> Iterator[RequirementLine]:
        """uv.lock holds every extra's packages, for every platform. Its edges tell which go together."""
        entries, path = self.entries, self.path
        by_name = defaultdict(list)
        for at, entry in enumerate(entries):
            by_name[entry["name"]].append(at)
        markers: dict[int, list[str | None]] = defaultdict(list)
        queue = list(dict.fromkeys((root, extra) for extra in (None, *extras)))
        seen = set(queue)
        for at, wanted in queue:
            parent, key = (_extras(entries[at], path), wanted) if wanted else (entries[at], "dependencies")
            for edge in tables(parent, path, key):
                for other in by_name[edge["name"]]:
                    if all(
                        edge[one] == entries[other].get(one) for one in edge.keys() & {"version", "source"}
                    ):
                        markers[other].append(next(iter(strings(edge, path, "marker")), None))
                        new = [(other, one) for one in (None, *strings(edge, path, "extra"))]
                        queue += (one for one in new if one not in seen)
                        seen.update(new)
        for at, edges in markers.items():
            any_edge = None if None in edges else any_of(*filter(None, edges))
            if at != root and "virtual" not in table(entries[at], path, "source"):
                yield replace(self.requirements[at], marker=all_of(self.requirements[at].marker, any_edge))


def _requirement(entry: Entry, location: Location, path: Path) -> RequirementLine:
    version = f"=={entry['version']}" if "version" in entry else ""
    requirement = read_spec(f"{entry['name']}{version}", location)
    source = _source(entry, path)
    index = source.get("registry")
    if isinstance(index, str) and not index.startswith("https://pypi.org/"):
        requirement = replace(requirement, index=index_place(index, path.parent))
    markers = strings(entry, path, "resolution-markers") or strings(entry, path, "marker")
    return replace(from_source(requirement, source, path), marker=any_of(*markers))


def _source(entry: Entry, path: Path) -> Mapping[str, Any]:
    """In the form of tool.uv.sources, with `registry` for an index."""
    source, vcs = table(entry, path, "source"), table(entry, path, "vcs")
    if vcs:
        return {"git": vcs.get("url"), "rev": vcs.get("commit-id"), "subdirectory": vcs.get("subdirectory")}
    if "type" in source:  # Poetry's
        key = {"git": "git", "legacy": "registry", "url": "url"}.get(str(source["type"]), "path")
        revision = source.get("resolved_reference")
        return {key: source.get("url"), "rev": revision, "subdirectory": source.get("subdirectory")}
    if "git" in source:
        url, _, commit = str(source["git"]).partition("#")
        remote, _, query = url.partition("?")
        return {"git": remote, "rev": commit, "subdirectory": parse_qs(query).get("subdirectory", [""])[0]}
    if folder := source.get("editable") or source.get("directory") or source.get("virtual"):
        return {"path": folder, "editable": "editable" in source}
    given = source or table(entry, path, "directory") or table(entry, path, "archive")
    return given or {"registry": entry.get("index")}


def _extras(entry: Entry, path: Path) -> Entry:
    return {**table(entry, path, "dev-dependencies"), **table(entry, path, "optional-dependencies")}


def _settled(marker: str, chosen: Collection[str]) -> str:
    """With each question about extras and groups answered."""

    def in_set(found: re.Match[str]) -> str:
        return TRUE if (canonical(found[1]) in chosen) != bool(found[2]) else FALSE

    def uv_extra(found: re.Match[str]) -> str:
        name = found[3][int(found[2]) + 1 :] if found[2] else found[3]
        return TRUE if (canonical(name) in chosen) == (found[1] == "==") else FALSE

    return _UV_EXTRA.sub(uv_extra, _IN_SET.sub(in_set, marker))
