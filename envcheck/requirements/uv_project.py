"""What uv adds to a project: https://docs.astral.sh/uv/concepts/projects/dependencies/"""

import glob
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from envcheck.errors import InputError
from envcheck.records.installs import RequirementLine, UvIndex
from envcheck.requirements.markers import all_of, holds_on_linux
from envcheck.requirements.pip_file import index_place
from envcheck.requirements.project import Project
from envcheck.requirements.project_files import read_project
from envcheck.requirements.shapes import items, strings, table
from envcheck.requirements.sources import from_source
from envcheck.versions import canonical

RESOLVER_SETTINGS = (
    "allow-insecure-host",
    "dependency-metadata",
    "exclude-dependencies",
    "exclude-newer",
    "exclude-newer-package",
    "extra-build-dependencies",
    "index-strategy",
    "no-build-isolation",
    "no-build-isolation-package",
    "prerelease",
)


def uv_indexes(uv: Mapping[str, Any], path: Path) -> tuple[UvIndex, ...]:
    """In the order that uv asks them, which the older keys come last in."""
    found = [
        UvIndex(
            index_place(one["url"], path.parent),
            str(one["name"]) if "name" in one else None,
            bool(one.get("explicit")),
            bool(one.get("default")),
            one.get("format") == "flat",
        )
        for one in items(uv, path, "index")
        if isinstance(one, dict) and isinstance(one.get("url"), str)
    ]
    found += (UvIndex(url) for url in strings(uv, path, "extra-index-url"))
    found += (UvIndex(url, default=True) for url in strings(uv, path, "index-url"))
    return tuple(found)


def uv_options(project: Project) -> Iterator[str]:
    """Its settings that pip has an option for, other than indexes."""
    for place in strings(project.uv, project.path, "find-links"):
        yield f"--find-links={index_place(place, project.folder)}"
    if project.uv.get("no-index"):
        yield "--no-index"


def with_sources(
    requirement: RequirementLine, project: Project, top: Project, chosen: Collection[str]
) -> Iterator[RequirementLine]:
    """The lines that stand for one of `project`'s, given its workspace's root and the chosen extras."""
    owner, sources = _sources_of(requirement, project, top)
    applying = [
        one
        for one in sources
        if all(canonical(str(one[key])) in chosen for key in one.keys() & {"extra", "group"})
    ]
    markers = [next(iter(strings(one, owner.path, "marker")), None) for one in applying]
    always = next(
        (one for one, marker in zip(applying, markers, strict=True) if holds_on_linux(marker)), None
    )
    if always is None:
        yield requirement
    for source, marker in zip(applying, markers, strict=True):
        if always is None or source is always:
            line = replace(requirement, marker=all_of(requirement.marker, marker))
            yield _from_uv_source(line, source, owner, top)
        if source is always and marker:  # on another system, the source may not apply
            yield replace(requirement, marker=all_of(requirement.marker, 'sys_platform != "linux"'))


def _sources_of(
    requirement: RequirementLine, project: Project, top: Project
) -> tuple[Project, list[Mapping[str, Any]]]:
    for owner in (project, top):
        for name, entry in table(owner.uv, owner.path, "sources").items():
            if canonical(name) == requirement.name and not requirement.problem:
                sources = entry if isinstance(entry, list) else [entry]
                if not all(isinstance(one, dict) for one in sources):
                    raise InputError(f"{owner.path}: the source of {name} must be a table")
                return owner, sources
    return project, []


def _from_uv_source(
    requirement: RequirementLine, source: Mapping[str, Any], owner: Project, top: Project
) -> RequirementLine:
    if "index" in source:
        named = (one.url for one in (*owner.indexes, *top.indexes) if one.name == source["index"])
        if (url := next(named, None)) is None:
            raise InputError(f"{owner.path}: {requirement.name} names an index that tool.uv.index lacks")
        return replace(requirement, index=url)
    if source.get("workspace"):
        member = next((one for one in _members(top) if one.name == requirement.name), None)
        if member is None:
            problem = "no member of the workspace has this name; if it is a submodule, check that out"
            return replace(requirement, problem=problem)
        source = {"editable": True, **source, "path": member.folder.absolute()}
    return from_source(requirement, source, owner.path)


def workspace_root(project: Project) -> Project:
    """The project whose workspace this one is a member of, or itself."""
    folder = Path(os.path.abspath(project.folder))  # noqa: PTH100 - links are not followed
    if "workspace" in project.uv or os.path.exists(folder / ".git"):  # noqa: PTH110 - never raises
        return project
    above = next((one for one in folder.parents if os.path.isfile(one / "pyproject.toml")), None)  # noqa: PTH113
    try:
        root = above and read_project(Path(os.path.normpath(project.folder / os.path.relpath(above, folder))))
    except InputError:  # a stranger's file that happens to lie above
        return project
    if root and any(os.path.samefile(one, folder) for one in _member_folders(root)):  # noqa: PTH121
        return root
    return project


def _members(root: Project) -> Iterator[Project]:
    yield root
    yield from filter(None, map(read_project, _member_folders(root)))


def _member_folders(root: Project) -> Iterator[Path]:
    workspace = table(root.uv, root.path, "workspace")
    excluded = [os.path.normpath(one) for one in strings(workspace, root.path, "exclude")]
    for pattern in strings(workspace, root.path, "members"):
        for name in sorted(glob.glob(pattern, root_dir=root.folder)):  # noqa: PTH207
            is_excluded = any(fnmatchcase(os.path.normpath(name), one) for one in excluded)
            if (root.folder / name).is_dir() and not is_excluded:
                yield root.folder / name


def conflicting(project: Project) -> list[set[str]]:
    """The sets of extras and groups that are never installed together. "" stands for the project itself."""
    sets = (one for one in items(project.uv, project.path, "conflicts") if isinstance(one, list))
    return [
        {canonical(str(one.get("extra", one.get("group", "")))) for one in entries if isinstance(one, dict)}
        for entries in sets
    ]
