"""Read a repository, or one of its install files, for a lock."""

from collections.abc import Sequence
from pathlib import Path

from envcheck.errors import InputError
from envcheck.records.repository import Repository
from envcheck.requirements.kinds import read_plans


def read_repository(path: Path, extras: Sequence[str] = ()) -> Repository:
    """Read how the project at `path` installs itself. Nothing of it is run.

    :param path: Its folder, or one file that lists or installs requirements.
    :param extras: The extras and dependency groups to install with it.
    :raises InputError: If nothing says how it is installed, a file cannot be read, or it has no such extra.
    """
    names = ("pyproject.toml", "setup.py", "requirements.txt")
    file = next((path / name for name in names if (path / name).is_file()), path)
    plan = read_plans(file)[0]
    if extras:
        raise InputError(f"{file} has no extra {extras[0]}")
    return Repository(
        file.parent,
        (str(file),),
        tuple(
            one for step in plan.steps for one in step.requirements if one.source not in ("conda", "image")
        ),
        index_options=tuple(option for step in plan.steps for option in step.index_options),
        python=plan.python,
        requires_python={str(file): plan.requires_python} if plan.requires_python else {},
        unread=plan.unread,
    )
