"""The files that the user gave, and those that they name."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from envcheck.errors import InputError
from envcheck.launch.documents import Document, Kind, parse_document, read_document
from envcheck.records.run import GAP, Location, Setting, Unread
from envcheck.shell.command import Change, Command
from envcheck.shell.values import HOLE, HOLES, is_blank, is_known, shown
from envcheck.text import MAX_CHARACTERS, read_text

MAX_FILES = 200
# Scripts are run from a repository's root, which is seldom further above them than this.
_MAX_ANCESTORS = 5
_TRAINING_KEY = re.compile(r"grpo|policy|rollout|trainer|actor|optimizer|reward|batch_size|vllm_")
_LISTING_KEYS = {"dependencies", "envcheck_snapshot"}  # of a conda environment, and of a snapshot


class Files:
    def __init__(self, paths: Sequence[Path], *, live: bool) -> None:
        self.given = _read_given(paths)
        self.live = live
        self._folders: list[str] = []  # where the scripts `cd` to
        self._read: dict[Path, Document | None] = {_absolute(given.path): given for given in self.given}
        self._problems: dict[str, str] = {}  # why each of these files, by its base name, could not be read
        self._written: dict[str, Document | None] = {}
        self._changes: Sequence[Change] = ()
        self.unread: dict[Unread, None] = {}  # since the last call of `turn_to`

    def turn_to(self, command: Command) -> None:
        """From here on, the files are as that command finds them."""
        self._written, self._changes, self.unread = {}, command.changes, {}
        for change in command.changes:
            if change.text is not None:
                self.write(change.name, change.text, change.location)

    def miss(self, name: str, at: Location | None, *, hides_a_run: bool = False) -> None:
        """Note that the run needs a file which `find` did not give."""
        if at and is_blank(name):
            self.unread[Unread(at, "Only running tells which file this names.", hides_a_run)] = None
        elif at:
            what = self._problems.get(name.rpartition("/")[2], f"{shown(name)} was not found")
            self.unread[Unread(at, f"{what}.", hides_a_run)] = None

    def miss_named(self, option: Setting) -> None:
        self.miss(option.value if isinstance(option.value, str) else HOLE, option.location)

    def of_kind(self, kind: Kind) -> list[Document]:
        return [document for document in self.given if document.kind == kind]

    def find(self, name: str | None, beside: str) -> Document | None:
        """The file that `beside` names. None if it is not there or cannot be read: its content is unknown."""
        if not name:
            return None
        change = next((each for each in reversed(self._changes) if each.is_of(name)), None)
        if change and change.text is None:
            return self._changed(name, beside, change)
        return self._unchanged(change.name if change else name, beside)

    def _changed(self, name: str, beside: str, change: Change) -> Document | None:
        """A config is left with no keys. A script is read as it was, and no longer vouches for its run."""
        is_script = name.endswith(".py")
        what = f"This writes to {shown(name)}, so only running tells what it holds."
        self.unread[Unread(change.location, what, hides_a_run=is_script)] = None
        return self._unchanged(name, beside) if is_script else Document(Path(name), "config", "")

    def _unchanged(self, name: str, beside: str) -> Document | None:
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
            self._read[key] = self._read_named(
                key.relative_to(Path.cwd()) if key.is_relative_to(Path.cwd()) else key
            )
        return self._read.get(key)

    def _read_named(self, path: Path) -> Document | None:
        """Broken JSON is kept, with no keys, so that the line at fault can be reported."""
        try:
            if document := read_document(path):
                return document
            self._problems[path.name] = f"{path} is not a script or a config that envcheck can read"
        except InputError as error:
            self._problems[path.name] = str(error)
        with suppress(InputError):
            if path.suffix == ".json":
                return Document(path, "config", read_text(path, limit=MAX_CHARACTERS))
        return None


def _read_given(paths: Sequence[Path]) -> list[Document]:
    """A config of no known kind is taken if it may be a trainer's, or if a script is there to read it."""
    documents = {path: read_document(path) for path in paths}
    has_script = any(each and each.kind in ("shell", "python") for each in documents.values())
    for path, document in documents.items():
        if document is None or (document.kind == "config" and not _may_train(document, has_script)):
            raise InputError(
                f"{path} is not a launch file: expected a shell script, Python, a notebook, "
                "or an accelerate, DeepSpeed or recipe config. A list of packages goes after --from"
            )
    return list(filter(None, documents.values()))


def _may_train(config: Document, has_script: bool) -> bool:
    if config.keys.keys() & _LISTING_KEYS:
        return False
    return has_script or any(map(_TRAINING_KEY.search, config.keys))


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (resolve would follow /dev/fd links to pipes)
