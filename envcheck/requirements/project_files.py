"""Put a project together from pyproject.toml, setup.py and setup.cfg, with setuptools' precedence."""

import os
from dataclasses import replace
from pathlib import Path

from envcheck.requirements.project import Listed, Project
from envcheck.text import read_named_file

PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def is_project(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in PROJECT_FILES)  # noqa: PTH113 - never raises


def read_project(folder: Path) -> Project | None:
    """None if the folder has none of a project's files."""
    path = folder / "pyproject.toml"
    if os.path.isfile(path):  # noqa: PTH113
        from envcheck.requirements.pyproject import read_pyproject

        return read_pyproject(read_named_file(path), path)
    return read_setuptools(folder)


def read_setuptools(folder: Path) -> Project | None:
    """What setup.py and setup.cfg declare."""
    from envcheck.requirements.setup_cfg import read_setup_cfg
    from envcheck.requirements.setup_py import read_setup

    script, config = folder / "setup.py", folder / "setup.cfg"
    declared = read_setup_cfg(read_named_file(config), config) if os.path.isfile(config) else None  # noqa: PTH113
    if not os.path.isfile(script):  # noqa: PTH113
        return declared
    coded = read_setup(read_named_file(script), script)
    return filled_in(coded, declared) if declared else coded


def filled_in(leading: Project, other: Project) -> Project:
    """`leading`, with what it leaves open taken from `other`."""
    listed = leading.dependencies
    is_given = listed.requirements or listed.unread
    return replace(
        leading,
        name=leading.name or other.name,
        version=leading.version or other.version,
        dependencies=listed if is_given else Listed(files=listed.files) + other.dependencies,
        extras=leading.extras or other.extras,
        requires_python=leading.requires_python or other.requires_python,
        build_requires=other.build_requires if leading.build_requires is None else leading.build_requires,
        scripts=leading.scripts or other.scripts,
    )
