"""The text of each file in a lock folder, and the commands that use them."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from envcheck.errors import InputError
from envcheck.locking import record
from envcheck.locking.apptainer import apptainer_def
from envcheck.locking.context import context_of, dockerignore
from envcheck.locking.dockerfile import as_argument, docker_commands, dockerfile
from envcheck.locking.folder import is_as_written
from envcheck.locking.install_script import install_script
from envcheck.locking.pins import Pin, pins_text, read_pins
from envcheck.locking.search import ResolvedStack
from envcheck.locking.steps import (
    FLASH_ATTN,
    REQUIREMENTS,
    Step,
    beyond_requirements,
    checkouts,
    file_of,
    steps_of,
)
from envcheck.locking.target import comment_on
from envcheck.stages.assembly import standalone_script
from envcheck.text import read_text

__all__ = ["FLASH_ATTN", "REQUIREMENTS"]

INSTALL = "install.sh"
DOCKERIGNORE = "Dockerfile.dockerignore"
PYLOCK = "pylock.toml"
NAMES = (REQUIREMENTS, INSTALL, "Dockerfile", "apptainer.def", "verify.py")
OPTIONAL = (FLASH_ATTN, DOCKERIGNORE, PYLOCK)


def lock_files(
    stack: ResolvedStack, out: Path, repository: record.Repository | None = None, *, pylock: bool = False
) -> dict[str, str]:
    """Each file's text by its name, for the folder `out`. The record is not among them."""
    facts, steps = stack.facts, steps_of(stack.pins.values())
    hashed = [pin for pin in stack.pins.values() if file_of(pin) == REQUIREMENTS]
    root = context_root(steps, repository)
    folders = [pin.path or "." for pin in checkouts(steps)]
    context = None if root is None else context_of(root_of(out, root), folders, out)
    partial = _partial(steps)
    how = f"# Install with `uv pip sync {REQUIREMENTS}` or `pip install --no-deps -r {REQUIREMENTS}`.\n"
    header = f"{partial}# Written by envcheck for {comment_on(facts)}.\n{'' if partial else how}"
    files = {
        REQUIREMENTS: header + pins_text(hashed),
        INSTALL: install_script(steps, facts),
        "Dockerfile": dockerfile(facts, steps, root),
        "apptainer.def": apptainer_def(facts, steps, root, context),
        "verify.py": standalone_script(repository.imports if repository else ()),
    }
    if context:
        files[DOCKERIGNORE] = dockerignore(context)
    if source := [pin for pin in stack.pins.values() if file_of(pin) == FLASH_ATTN]:
        files[FLASH_ATTN] = (
            f"# Compiled after {REQUIREMENTS}, with --no-build-isolation.\n{pins_text(source)}"
        )
    if pylock:
        from envcheck.locking.pylock import pylock_text

        files[PYLOCK] = partial + pylock_text(hashed, stack.options, dated=not stack.resolution.undated)
    return files


def next_commands(
    stack: ResolvedStack, out: Path, repository: record.Repository | None = None
) -> tuple[str, ...]:
    """The shell lines that verify the lock, install it, and build and run its image, from this folder."""
    folder = as_argument(str(out))
    root = context_root(steps_of(stack.pins.values()), repository)
    install = f"sh {shlex.quote(f'{folder}/{INSTALL}')}"
    if root is not None and (root := os.path.relpath(root_of(out, root))) != ".":
        script = as_argument(os.path.relpath(out.resolve() / INSTALL, root))
        install = f"(cd {shlex.quote(as_argument(root))} && sh {shlex.quote(script)})"
    return f"envcheck verify {shlex.quote(folder)}", install, *docker_commands(stack.facts, folder, root)


def read_locked_pins(folder: Path, written: record.Record) -> Mapping[str, Pin]:
    """Every pin of a lock, but those in a file that was edited or is gone."""
    paths = (folder / name for name in (REQUIREMENTS, FLASH_ATTN))
    listed = read_pins("".join(read_text(path) for path in paths if is_as_written(path, written)))
    built = (pin for step in written.steps for pin in step.pins)
    return listed | {pin.name: pin for pin in built if pin.name in listed or file_of(pin) is None}


def context_root(steps: Sequence[Step], repository: record.Repository | None) -> str | None:
    """The repository's root from the lock folder, if a step installs from there."""
    if not (folders := checkouts(steps)):
        return None
    if repository is None:
        raise InputError(f"{folders[0].name} is a checkout, and the lock names no repository")
    return repository.root


def root_of(folder: Path, root: str) -> Path:
    """Where a recorded root lies. The lock folder need not exist yet."""
    return Path(os.path.normpath(folder.resolve() / root))


def _partial(steps: Sequence[Step]) -> str:
    names = ", ".join(pin.name for pin in beyond_requirements(steps))
    return names and f"# This file is partial: it lacks {names}. Install the whole lock with {INSTALL}.\n"
