"""Where a relative path in an install file starts, and how a path is shown."""

import os
from pathlib import Path


def shortest(path: Path | str) -> Path:
    """Relative to the current folder if it lies inside."""
    whole = Path(os.path.abspath(path))  # noqa: PTH100 - resolve() would follow links
    return whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole


def possible_roots(file: Path) -> list[Path]:
    """The file's folder, then those above it as far as the repository's root or the current folder."""
    roots = [file.parent]
    here = Path.cwd()
    folder = Path(os.path.abspath(file.parent))  # noqa: PTH100
    for count, top in enumerate([folder, *folder.parents]):
        if top == here or os.path.exists(top / ".git"):  # noqa: PTH110 - never raises
            return roots + [Path(os.path.normpath(file.parent / ("../" * up))) for up in range(1, count + 1)]
    return [*roots, Path()]
