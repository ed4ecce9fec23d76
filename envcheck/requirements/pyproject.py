"""pyproject.toml: PEP 621's dependencies and extras, PEP 735's groups, and what build back ends add."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from envcheck.errors import InputError
from envcheck.requirements.pip_file import PipLines
from envcheck.requirements.poetry import read_poetry
from envcheck.requirements.project import Listed, Project
from envcheck.requirements.project_files import filled_in, read_setuptools
from envcheck.requirements.project_version import plain_version, version_by_directive, version_in
from envcheck.requirements.setup_cfg import SETUPTOOLS
from envcheck.requirements.shapes import items, strings, table
from envcheck.requirements.spec import located, read_spec
from envcheck.requirements.uv_project import uv_indexes
from envcheck.text import read_named_file
from envcheck.toml import parse_toml
from envcheck.versions import canonical


def read_pyproject(text: str, path: Path) -> Project:
    """With what a setup.py or setup.cfg beside it adds."""
    document = parse_toml(text, path)
    metadata, poetry = table(document, path, "project"), table(document, path, "tool", "poetry")
    dynamic = strings(metadata, path, "dynamic")
    project = _declared(document, text, path)
    if poetry:
        project = _with_poetry(project, read_poetry(poetry, text, path))
    if "dependencies" not in metadata or "optional-dependencies" in dynamic:
        if setuptools := read_setuptools(path.parent):
            is_static = "dependencies" in metadata
            project = filled_in(
                project, replace(setuptools, dependencies=Listed()) if is_static else setuptools
            )
        elif "dependencies" in dynamic and project.dependencies == Listed(files=(str(path),)):
            unread = Listed(unread=(located(text, "dependencies", str(path)),))
            project = replace(project, dependencies=project.dependencies + unread)
    elif project.build_requires is None and os.path.isfile(path.with_name("setup.py")):  # noqa: PTH113
        project = replace(project, build_requires=SETUPTOOLS)
    if project.uv.get("package") is False or poetry.get("package-mode") is False:
        return replace(project, build_requires=None)
    return project


def _declared(document: Mapping[str, Any], text: str, path: Path) -> Project:
    def listed(parent: Mapping[str, Any], key: str) -> Listed:
        specs = (spec for spec in items(parent, path, key) if isinstance(spec, str))
        return Listed(tuple(read_spec(spec, located(text, spec, str(path))) for spec in specs))

    def group(name: str, inside: tuple[str, ...] = ()) -> Listed:
        if name in inside:
            raise InputError(f"{path}: the dependency group {name} includes itself")
        if name not in group_names:
            raise InputError(f"{path}: {inside[-1]} includes {name[:40]}, but there is no such group")
        if name not in by_group:
            found = listed(groups, group_names[name])
            for entry in items(groups, path, group_names[name]):
                if isinstance(entry, dict) and "include-group" in entry:
                    found += group(canonical(str(entry["include-group"])), (*inside, name))
            by_group[name] = Listed(tuple(dict.fromkeys(found.requirements)))
        return by_group[name]

    metadata, uv = table(document, path, "project"), _uv_table(document, path)
    extras, groups = (
        table(metadata, path, "optional-dependencies"),
        table(document, path, "dependency-groups"),
    )
    group_names = {canonical(name): name for name in groups}
    by_group: dict[str, Listed] = {}
    try:
        for name in group_names:
            group(name)
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply") from error
    if "dev-dependencies" in uv:
        by_group["dev"] = by_group.get("dev", Listed()) + listed(uv, "dev-dependencies")
    bounds = Listed(
        tuple(replace(one, role="constraint") for one in listed(uv, "constraint-dependencies").requirements)
        + tuple(replace(one, role="override") for one in listed(uv, "override-dependencies").requirements)
    )
    in_files, extras_in_files = _in_files(document, path)
    build_requires = tuple(strings(table(document, path, "build-system"), path, "requires")) or SETUPTOOLS
    return Project(
        path,
        canonical(str(metadata.get("name", ""))) or None,
        plain_version(metadata.get("version")) or _dynamic_version(document, path),
        Listed(files=(str(path),)) + listed(metadata, "dependencies") + in_files,
        {**extras_in_files, **{canonical(name): listed(extras, name) for name in extras}},
        {name: by_group[name] for name in dict.fromkeys([*group_names, *by_group])},
        next(iter(strings(metadata, path, "requires-python")), None),
        build_requires if "build-system" in document or uv.get("package") else None,
        tuple(str(target).partition(":")[0] for target in table(metadata, path, "scripts").values()),
        uv,
        uv_indexes(uv, path),
        bounds.requirements,
    )


def _uv_table(document: Mapping[str, Any], path: Path) -> Mapping[str, Any]:
    """A uv.toml beside the project outranks tool.uv."""
    own = path.with_name("uv.toml")
    beside = parse_toml(read_named_file(own), own) if os.path.isfile(own) else {}  # noqa: PTH113
    return {**table(document, path, "tool", "uv"), **beside}


def _with_poetry(project: Project, poetry: Project) -> Project:
    """Beside project.dependencies, Poetry's table only says where each comes from."""
    sourced = {one.name: one for one in poetry.dependencies.requirements if one.url or one.index}
    requirements = tuple(
        replace(one, index=other.index) if other.index else replace(other, extras=one.extras)
        for one in project.dependencies.requirements
        for other in [sourced.get(one.name, one)]
    )
    project = replace(
        project,
        dependencies=replace(project.dependencies, requirements=requirements),
        groups={**poetry.groups, **project.groups},
        indexes=project.indexes or poetry.indexes,
    )
    return filled_in(project, poetry)


def _in_files(document: Mapping[str, Any], path: Path) -> tuple[Listed, dict[str, Listed]]:
    """The dependencies and extras that setuptools, or Hatch's plugin, takes from requirements files."""

    def read(names: list[str]) -> Listed:
        found = PipLines()
        for name in names:
            found.include(path.parent / name, "requirement")
        return Listed(
            tuple(found.requirements), tuple(found.index_options), tuple(found.unread), tuple(found.files)
        )

    dynamic = table(document, path, "tool", "setuptools", "dynamic")
    hatch = table(document, path, "tool", "hatch", "metadata", "hooks", "requirements_txt")
    extras, hatch_extras = (table(one, path, "optional-dependencies") for one in (dynamic, hatch))
    by_extra = {name: strings(table(extras, path, name), path, "file") for name in extras}
    by_extra |= {name: strings(hatch_extras, path, name) for name in hatch_extras}
    main = strings(table(dynamic, path, "dependencies"), path, "file") + strings(hatch, path, "files")
    return read(main), {canonical(name): read(files) for name, files in by_extra.items()}


def _dynamic_version(document: Mapping[str, Any], path: Path) -> str | None:
    setuptools = table(document, path, "tool", "setuptools", "dynamic", "version")
    hatch = table(document, path, "tool", "hatch", "version")
    files = strings(setuptools, path, "file") + strings(hatch, path, "path")
    if "attr" in setuptools:
        return version_by_directive(f"attr: {setuptools['attr']}", path.parent)
    return version_in(path.parent / name for name in files)
