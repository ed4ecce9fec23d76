"""A project's version, where it stands in another file than the metadata."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from envcheck.text import read_named_file
from envcheck.versions import parse_version

_ASSIGNED = re.compile(r"""^(?:__version__|version|VERSION)\s*(?::\s*str\s*)?=\s*["']([^"']+)["']""", re.M)


def version_in(files: Iterable[Path]) -> str | None:
    """From the first of these that holds a bare version, or assigns one."""
    for file in filter(os.path.isfile, files):
        text = read_named_file(file)
        assigned = _ASSIGNED.search(text)
        if version := plain_version(assigned[1] if assigned else text[:100]):
            return version
    return None


def version_by_directive(value: str, folder: Path) -> str | None:
    """From setuptools' `file: PATH` or `attr: MODULE.NAME`, or the value itself."""
    directive, _, target = (part.strip() for part in value.partition(":"))
    if directive == "file":
        return version_in([folder / target])
    if directive == "attr":
        module = target.rpartition(".")[0].replace(".", "/")
        names = (f"{module}.py", f"{module}/__init__.py", f"{module}/version.py", f"{module}/_version.py")
        return version_in(folder / top / name for top in ("", "src") for name in names if module)
    return plain_version(value)


def plain_version(text: object) -> str | None:
    version = parse_version(text.strip()) if isinstance(text, str) else None
    return str(version) if version else None
