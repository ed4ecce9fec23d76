"""The Python files and shell scripts of a repository, and which file a module's name stands for."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from envcheck.errors import InputError
from envcheck.requirements.project_files import is_project
from envcheck.text import read_named_file

MAX_FOLDERS = 5000
MAX_FILE_BYTES = 2**20

_SKIPPED = {"node_modules", "site-packages", "__pycache__", "build", "wandb", "checkpoints"}
_NOT_SOURCES = {"pyvenv.cfg", "conda-meta", "envcheck.lock.json"}


class SourceTree:
    def __init__(self, root: Path, packages: Iterable[Path]) -> None:
        """`packages` are the folders of the local packages that are installed."""
        self.root, self.packages = root, list(packages)
        self.files = list(_walk(root))
        folders = (
            one for folder in (*self.packages, root) for one in (folder, folder / "src", folder / "python")
        )
        self.import_roots = list(dict.fromkeys(filter(os.path.isdir, folders)))
        self.names = {
            part.removesuffix(".py") for file in self.files for part in file.relative_to(root).parts
        }

    def is_in_another_project(self, file: Path) -> bool:
        """In one that is not installed, though others are, such as an example with its own requirements."""
        inside = (one for one in file.parents if one != self.root and one.is_relative_to(self.root))
        nearest = next(filter(is_project, inside), None)
        return bool(nearest and self.packages and nearest not in self.packages)

    def text(self, file: Path) -> str:
        """Empty for a file that cannot be read, or is too large to be written by a person."""
        try:
            return read_named_file(file) if file.stat().st_size <= MAX_FILE_BYTES else ""
        except (InputError, OSError):
            return ""

    def module(self, name: str, roots: Iterable[Path]) -> list[Path]:
        """The files that `import name` runs, the packages above it first. Empty if it is not here."""
        first, *rest = name.split(".")
        for root in roots:
            if top := _file_of(root / first) or (rest and os.path.isdir(root / first)):  # noqa: PTH112
                below = (_file_of(root.joinpath(first, *rest[: at + 1])) for at in range(len(rest)))
                if found := [one for one in (top, *below) if isinstance(one, Path)]:
                    return found
        return []

    def ending_in(self, path: str, near: Path) -> Path | None:
        """The file that a command names from a folder that is not known, the nearest to `near` of several."""
        parts = [part for part in PurePosixPath(path).parts if part not in ("..", "/")]
        while parts:
            if found := [one for one in self.files if list(one.parts[-len(parts) :]) == parts]:
                return min(found, key=lambda one: len(Path(os.path.relpath(one, near)).parts))
            parts = parts[1:] if len(parts) > 2 else []
        return None


def _file_of(stem: Path) -> Path | None:
    return next(filter(os.path.isfile, (stem / "__init__.py", Path(f"{stem}.py"))), None)


def _walk(root: Path) -> Iterator[Path]:
    """Level by level, so that the limit cuts off a deep data set and not the code."""
    folders = [root]
    for folder in folders:  # the loop also visits what is added here
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            continue
        if folder != root and any(entry.name in _NOT_SOURCES for entry in entries):
            continue
        for entry in entries:
            if entry.name.endswith((".py", ".sh", ".slurm", ".sbatch")):
                yield folder / entry.name
            elif entry.is_dir(follow_symlinks=False) and len(folders) < MAX_FOLDERS:
                is_skipped = entry.name.startswith(".") or entry.name in _SKIPPED
                folders += [] if is_skipped else [folder / entry.name]
