"""The files that the user gave, and those that they name."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from envcheck.errors import InputError
from envcheck.launch.documents import Document, Kind, parse_document, read_document
from envcheck.records.run import GAP, Location, Setting
from envcheck.shell.values import HOLE, HOLES, is_known
from envcheck.text import read_text

MAX_FILES = 200
# Scripts are run from a repository's root, which is seldom further above them than this.
_MAX_ANCESTORS = 5


class Files:
    def __init__(self, paths: Sequence[Path], *, live: bool) -> None:
        self.given = [_read_given(path) for path in dict.fromkeys(paths)]
        self.live = live
        self._folders: list[str] = []  # where the scripts `cd` to
        self._read: dict[Path, Document | None] = {_absolute(given.path): given for given in self.given}
        self._written: dict[str, Document | None] = {}

    def of_kind(self, kind: Kind) -> list[Document]:
        return [document for document in self.given if document.kind == kind]

    def find(self, name: str | None, beside: str) -> Document | None:
        """The file that `beside` names. None if it is not there or cannot be read: its content is unknown."""
        if not name:
            return None
        if name in self._written:
            return self._written[name]
        base_name = name.rpartition("/")[2]
        return self.find_exactly(name, beside) or next(
            (document for document in self.given if document.path.name == base_name), None
        )

    def find_script(self, name: str, beside: str) -> Document | None:
        document = self.find(name, beside)
        return document if document and document.kind == "shell" else None

    def enter(self, folder: str, at: Location) -> None:
        if is_known(folder):
            self._folders.append(folder)

    def named_by(self, option: Setting) -> Document | None:
        if option.location is None or not isinstance(option.value, str):
            return None
        return self.find(
            option.value if option.known else option.value.replace(GAP, HOLE), option.location.file
        )

    def find_exactly(self, name: str, beside: str) -> Document | None:
        if not is_known(name):
            # "$(dirname "$0")/zero3.json", "$ROOT/configs/zero3.json": look for the part that is known.
            folder, tail = HOLES.split(name)[0], HOLES.split(name)[-1]
            if folder or not tail.startswith("/"):
                return None
            name = tail.lstrip("/")
        return next(filter(None, map(self._load, self._candidates(name, Path(beside)))), None)

    def write(self, name: str, text: str, at: Location) -> None:
        """Note a file that a script writes, whose text starts there in the script."""
        try:
            self._written[name] = parse_document(Path(at.file), "\n" * ((at.line or 1) - 1) + text)
        except InputError:
            self._written[name] = None

    def _candidates(self, name: str, beside: Path) -> Iterator[Path]:
        roots = [beside.parent, Path(), *_absolute(beside).parents[1 : _MAX_ANCESTORS + 1]]
        for folder in (*reversed(self._folders[-3:]), ""):
            for root in roots:
                path = root / folder / name
                # With --from, an absolute path is one of another machine's, unless it leads back here.
                if self.live or not Path(folder, name).is_absolute() or self._is_near(path):
                    yield path

    def _is_near(self, path: Path) -> bool:
        folders = [Path.cwd(), *(_absolute(document.path).parent for document in self.given)]
        return any(_absolute(path).is_relative_to(folder) for folder in folders)

    def _load(self, path: Path) -> Document | None:
        key = _absolute(path)
        # Only plain files: a script may name a pipe or a device, and opening one can block.
        if key not in self._read and len(self._read) < MAX_FILES and os.path.isfile(key):  # noqa: PTH113
            self._read[key] = _read_named(
                key.relative_to(Path.cwd()) if key.is_relative_to(Path.cwd()) else key
            )
        return self._read.get(key)


def _read_given(path: Path) -> Document:
    document = read_document(path)
    if document is None or document.kind == "config":
        raise InputError(
            f"{path} is not a launch file: expected a shell script, Python, a notebook, "
            "or an accelerate, DeepSpeed or recipe config. A list of packages goes after --from"
        )
    return document


def _read_named(path: Path) -> Document | None:
    """Broken JSON is kept, with no keys, so that the line at fault can be reported."""
    with suppress(InputError):
        return read_document(path)
    with suppress(InputError):
        if path.suffix == ".json":
            return Document(path, "config", read_text(path))
    return None


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (resolve would follow /dev/fd links to pipes)
