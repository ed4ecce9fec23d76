"""The options that each release takes, with their defaults, and the models that it knows."""

from collections.abc import Mapping, Sequence
from typing import Any

from envcheck.interfaces.options.option import Table
from envcheck.interfaces.options.packages import READERS, read_options
from tools.index.pypi import Published
from tools.index.refresh import Records

PACKAGES = tuple(READERS)
REVISION = 4


def read(release: Published) -> dict[str, Table]:
    return read_options(release.files(), release.package)


def pack(records: Records) -> dict[str, Any]:
    return {package: _pack(rows) for package, rows in records.items()}


def _pack(rows: Sequence[tuple[Published, Mapping[str, Table]]]) -> dict[str, Any]:
    """An option seldom changes, so it is stored as runs of releases: [first, last, option]."""
    entries: dict[str, dict[str, list[list[Any]]]] = {}
    for number, (_, tables) in enumerate(rows):
        for entry, table in tables.items():
            for name, option in table.items():
                runs = entries.setdefault(entry, {}).setdefault(name, [])
                if runs and runs[-1][1:] == [number - 1, option]:
                    runs[-1][1] = number
                else:
                    runs.append([number, number, option])
    return {"versions": [release.version for release, _ in rows], "entries": entries}
