"""envcheck.lock.json: what was asked for, what was chosen and why, and what was verified on what."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from envcheck.errors import InputError
from envcheck.locking.steps import Step
from envcheck.records.findings import Stage
from envcheck.text import read_text

NAME = "envcheck.lock.json"
FORMAT = 2  # format 1 has no `steps`, `repository` or `request.given`, and no install.sh beside it


@dataclass(frozen=True)
class Given:
    """The request in the user's own words, which `lock --add` reads again."""

    wanted: tuple[str, ...] = ()  # profiles, specs, and paths from the repository's root
    added: tuple[str, ...] = ()  # the specs of --with and --add
    project_extras: tuple[str, ...] = ()
    build: tuple[str, ...] = ()


@dataclass(frozen=True)
class Repository:
    root: str  # from the lock folder
    imports: tuple[str, ...] = ()  # the installed modules that its training entry points import


@dataclass(frozen=True)
class Asked:
    requirements: tuple[str, ...]
    constraints: tuple[str, ...]
    as_of: str | None  # no release after this day was considered; None under --latest
    ignored_rules: tuple[str, ...]
    overrides: tuple[str, ...] = ()
    flash_attn: str | None = None  # as --flash-attn
    torch_backend: str | None = None  # the tag of PyTorch's own index, if torch came from there
    given: Given = Given()  # empty in a lock of format 1, which kept only the requirements


@dataclass(frozen=True)
class Target:
    gpus: str
    driver: str | None
    python: str
    glibc: str
    arch: str


@dataclass(frozen=True)
class Choice:
    version: str
    why: str


@dataclass(frozen=True)
class Verification:
    date: str
    machine: str
    stages: tuple[Stage, ...]


@dataclass(frozen=True)
class Record:
    envcheck: str  # the version that wrote it
    request: Asked
    target: Target
    choices: Mapping[str, Choice]
    files: Mapping[str, str]  # name -> SHA-256, by which envcheck tells its own files from edited ones
    untested: bool = False  # it may hold releases that are newer than the index, and so than every rule
    advice: tuple[str, ...] = ()  # what `lock` said of how to use it
    verified: tuple[Verification, ...] = ()
    repository: Repository | None = None
    steps: tuple[Step, ...] = ()  # as install.sh numbers them, from 1


def digest(data: bytes) -> str:
    """A checkout that turns LF into CRLF has not edited the file."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()


def record_text(record: Record) -> str:
    """A lock of format 1 stays so when `verify` adds to its record, since its folder is unchanged."""
    return json.dumps({"format": FORMAT if record.steps else 1, **asdict(record)}, indent=2) + "\n"


def read_record(folder: Path) -> Record:
    from pydantic import TypeAdapter, ValidationError

    path = folder / NAME
    text = read_text(path)
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from error
    written_in = stored.get("format") if isinstance(stored, dict) else None
    if isinstance(written_in, int) and written_in > FORMAT:
        raise InputError(f"{path} is in format {written_in}; upgrade envcheck to read it")
    if written_in not in range(1, FORMAT + 1):
        raise InputError(f"{path} is not a record that envcheck wrote")
    try:
        return TypeAdapter(Record).validate_python(stored)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error


def record_in(folder: Path) -> Record | None:
    """The folder's record, or None if it is no lock folder yet."""
    return read_record(folder) if os.path.lexists(folder / NAME) else None
