"""The request that a lock folder holds already, which a later `lock` extends or says that it replaces."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from envcheck.catalog.tables import table
from envcheck.diagnose.findings import reported
from envcheck.locking.files import root_of
from envcheck.locking.lines import lockable
from envcheck.locking.options import LockOptions
from envcheck.locking.record import Given, Record
from envcheck.locking.request import Request
from envcheck.locking.words import path_in
from envcheck.records.findings import Finding
from envcheck.requirements import read_spec
from envcheck.secrets import redact


def given_from(request: Request, out: Path) -> Given:
    """The request's words for the record. Paths start from the repository's root, or else from `out`."""
    start = (request.repository.root if request.repository else out).resolve()
    return _with_paths(request.given, lambda path: os.path.relpath(Path(path).resolve(), start))


def joined(previous: Record, out: Path, more: Given) -> Given:
    """The recorded words and `more`. A spec takes the place of an earlier one for the same package."""
    before = _recorded(previous, out)
    named = set(map(_package, more.added)) - {None}
    added = {_package(spec): spec for spec in more.added}
    wanted = (added[_package(word)] if _package(word) in named else word for word in before.wanted)
    replaced = set(map(_package, before.wanted)) & named
    specs = (*(spec for spec in before.added if _package(spec) not in named), *more.added)
    return Given(
        _each_once([*wanted, *_with_paths(more, os.path.relpath).wanted]),
        _each_once(spec for spec in specs if _package(spec) not in replaced),
        _each_once([*before.project_extras, *more.project_extras]),
        _each_once([*before.build, *more.build]),
    )


def with_recorded_limits(request: Request, previous: Record) -> Request:
    """A record without the user's words has no file to read its constraints and overrides from again."""
    constraints, overrides = (
        tuple(lockable(read_spec(line, None)) for line in lines)
        for lines in (previous.request.constraints, previous.request.overrides)
    )
    return replace(
        request,
        constraints=(*constraints, *request.constraints),
        overrides=(*overrides, *request.overrides),
        given=Given(),  # so that the next record is read in the same way
    )


def of_replacing(options: LockOptions, out: Path, previous: Record | None) -> tuple[Finding, ...]:
    """Says which of the folder's earlier words the new request no longer has."""
    if previous is None:
        return ()
    request = options.request
    before, now = _recorded(previous, out), _with_paths(request.given, os.path.relpath)
    if previous.request.given.wanted and now.wanted:
        words = {*now.wanted, *now.added}
        gone = [word for word in (*before.wanted, *before.added) if word not in words]
        gone += (f"--extra {name}" for name in before.project_extras if name not in now.project_extras)
    else:
        lines = {redact(str(one)) for one in request.requirements}
        gone = [line for line in previous.request.requirements if line not in lines]
    shown = ", ".join(gone[:8]) + (f" and {len(gone) - 8} more" if len(gone) > 8 else "")
    return reported("lock-replaces-request", options.rules, folder=out, gone=shown) if gone else ()


def _recorded(previous: Record, out: Path) -> Given:
    """With paths from the current folder."""
    asked = previous.request
    if not asked.given.wanted:
        # Here `trl` is the package, and as a word it would be the profile.
        profiles = table("stacks")["profiles"]
        return Given(tuple(f"{line}>=0" if line in profiles else line for line in asked.requirements))
    start = root_of(out, previous.repository.root if previous.repository else ".")
    return _with_paths(asked.given, lambda path: os.path.relpath(start / path))


def _with_paths(given: Given, moved: Callable[[str], str]) -> Given:
    def rewritten(word: str) -> str:
        if (found := path_in(word)) is None:
            return word
        path, extras = moved(found[0]), found[1]
        # Without its folder, a file's name could be taken for a package's.
        path = path if "/" in path or not path.strip(".") else f"./{path}"
        return path + (f"[{','.join(extras)}]" if extras else "")

    return replace(given, wanted=tuple(map(rewritten, given.wanted)))


def _package(word: str) -> str | None:
    is_spec = word not in table("stacks")["profiles"] and path_in(word) is None
    return read_spec(word, None).name if is_spec else None


def _each_once(words: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(words))
