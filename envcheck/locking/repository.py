"""What a lock takes from a repository besides its requirements: its time, and how it was read."""

import os
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

from envcheck.diagnose.findings import reported
from envcheck.locking import record
from envcheck.locking.options import LockOptions
from envcheck.locking.own_code import imported_modules
from envcheck.locking.search import ResolvedStack
from envcheck.records.findings import Finding

# A repository that was worked on this recently is taken to follow today's releases.
_STILL_CURRENT = timedelta(days=30)
# What a repository pins may have reached the index a little after its commit.
_GRACE = timedelta(days=90)


def days_to_try(options: LockOptions) -> list[date | None]:
    """The cut-offs to try in turn. Only a run would prove that today's releases fit an old repository."""
    repository = options.request.repository
    if not (options.day_is_default and options.as_of and repository and options.request.names_a_folder):
        return [options.as_of]
    days = set(filter(None, (repository.install_changed, repository.last_commit)))
    if days and min(days) < options.as_of - _STILL_CURRENT:
        return [*sorted(day for day in {*days, min(days) + _GRACE} if day < options.as_of), options.as_of]
    return [options.as_of]


def of_the_date(stack: ResolvedStack, asked: LockOptions) -> tuple[Finding, ...]:
    first, day = days_to_try(asked)[0], stack.options.as_of
    if first == asked.as_of:
        return ()
    return reported(
        "lock-of-its-time", asked.rules, variant=None if day == first else "later", first=first, day=day
    )


def of_the_reading(options: LockOptions) -> Iterator[Finding]:
    request = options.request
    built = [one.folder.resolve() for one in request.local if one.name in request.build]
    for word, repository in request.repositories.items():
        if Path(word).is_dir() or repository.notes:
            files, notes = ", ".join(repository.files), " ".join(repository.notes)
            yield from reported("lock-read-from", options.rules, files=files, notes=notes)
        for place in repository.unread:
            if Path(place.file).resolve().parent not in built:
                yield from reported("lock-unread-source", options.rules, variant="line", location=place)


def repository_record(stack: ResolvedStack, out: Path) -> record.Repository | None:
    repository = stack.options.request.repository
    if repository is None:
        return None
    imports = imported_modules(stack.options.request, stack.pins)
    return record.Repository(os.path.relpath(repository.root.resolve(), out.resolve()), imports)
