"""Read a repository, or one of its install files, for a lock."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from envcheck.errors import InputError
from envcheck.records.installs import InstallPlan, LocalPackage
from envcheck.records.repository import Repository
from envcheck.requirements.checkouts import Checkouts
from envcheck.requirements.discovery import find_route
from envcheck.requirements.git_checkout import last_change
from envcheck.requirements.kinds import read_route
from envcheck.requirements.one_list import as_one_list
from envcheck.requirements.own_code import read_own_code
from envcheck.requirements.paths import shortest
from envcheck.requirements.project_files import read_project
from envcheck.requirements.setup_cfg import SETUPTOOLS
from envcheck.text import read_named_file


def read_repository(path: Path, extras: Sequence[str] = ()) -> Repository:
    """Read how the project at `path` installs itself. Nothing of it is run.

    :param path: Its folder, or one file that lists or installs requirements.
    :param extras: The extras and dependency groups to install with it.
    :raises InputError: If nothing says how it is installed, a file cannot be read, or it has no such extra.
    """
    if not os.path.isdir(path):  # noqa: PTH112 - never raises
        route = read_route(path)
        return replace(_as_repository(path.parent, route.plan_with(extras)), extras=route.brings)
    route = find_route(path)
    plan = route.plan_with(extras)
    found, code = _as_repository(path, plan), read_own_code(path, plan)
    metadata = [
        os.path.relpath(one, path) for one in found.files if not one.lower().endswith((".md", ".rst"))
    ]
    return replace(
        found,
        requirements=(*found.requirements, *code.constraints),
        code=code,
        extras=route.brings,
        python=found.python or _pinned_python(path),
        last_commit=last_change(path),
        install_changed=last_change(path, ["*.py", *(one for one in metadata if not one.startswith(".."))]),
        notes=(
            *route.notes,
            *found.notes,
            *(f"{one.location} takes only {one.text}." for one in code.constraints),
        ),
    )


def read_package(folder: Path, extras: Sequence[str] = ()) -> Repository:
    """What `pip install FOLDER[extras]` would read. The package itself is the first of `local`.

    :raises InputError: If the folder holds no project, or one of its files cannot be read.
    """
    project = read_project(folder)
    if project is None:
        raise InputError(f"{folder.name} has no pyproject.toml, setup.py or setup.cfg")
    # Neither pip nor uv applies the overrides and indexes of a package that they install.
    project = replace(project, uv={}, indexes=(), bounds=())
    chosen = tuple(one for one in extras if one in project.extras)
    found = _as_repository(folder, Checkouts().dependencies(project, chosen))
    build_requires = project.build_requires or SETUPTOOLS
    itself = LocalPackage(
        project.name or "", folder, project.version, False, chosen, build_requires, project.requires_python
    )
    return replace(found, local=(itself, *found.local))


def files_of(plan: InstallPlan) -> tuple[str, ...]:
    """Those that it was read from, each once."""
    files = (*plan.files, *(file for step in plan.steps for file in step.files))
    return tuple(dict.fromkeys(str(shortest(file)) for file in files))


def _as_repository(root: Path, plan: InstallPlan) -> Repository:
    listed, files = as_one_list(plan), files_of(plan)
    local = {one.name: one for step in plan.steps for one in step.local}
    ranges = {str(one.folder): one.requires_python for one in local.values() if one.requires_python}
    projects = (one for one in files if one.endswith((".toml", ".py", ".cfg", ".lock")))
    if plan.requires_python:
        ranges = {key: one for key, one in ranges.items() if one not in plan.requires_python}
        ranges[next(projects, files[0])] = plan.requires_python
    return Repository(
        root,
        files,
        tuple(listed.requirements),
        tuple(local.values()),
        tuple(listed.index_options),
        tuple(dict.fromkeys(one for step in plan.steps for one in step.indexes)),
        {key: value for step in plan.steps for key, value in step.uv_settings.items()},
        {str(one.name): one.specifier.removeprefix("==") for step in plan.steps for one in step.locked},
        frozenset(listed.without_dependencies),
        plan.python,
        ranges,
        unread=plan.unread,
        notes=tuple(dict.fromkeys([*plan.notes, *listed.notes])),
    )


def _pinned_python(folder: Path) -> str | None:
    """From the file that uv and pyenv read."""
    path = folder / ".python-version"
    found = re.search(r"^3\.\d+", read_named_file(path), re.MULTILINE) if os.path.isfile(path) else None  # noqa: PTH113
    return found[0] if found else None
