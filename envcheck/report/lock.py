"""The part of a text report about a lock."""

from collections.abc import Iterator

from envcheck.records.lock import Locked, Repair
from envcheck.report.layout import INDENT, TextStyle, headed, printable, wrapped


def lock_lines(lock: Locked, style: TextStyle) -> Iterator[str]:
    if lock.repair:
        yield from _repair(lock.repair, lock, style)
    if lock.folder is None:
        return
    count = "1 package" if len(lock.packages) == 1 else f"{len(lock.packages)} packages"
    yield from headed("locked", f"{count} for {lock.target}", style)
    for name, why in lock.reasons.items() if lock.repair is None else ():
        yield from wrapped(f"{name} {lock.packages[name]}".rstrip() + f": {why}", style)
    for step in lock.next_steps:
        yield f"{INDENT}next: {printable(step)}"


def _repair(repair: Repair, lock: Locked, style: TextStyle) -> Iterator[str]:
    count = len(repair.changes)
    if repair.command is None:
        yield from headed("repair", "No package changes.", style)
        return
    yield from headed("repair", f"{count} {'package changes' if count == 1 else 'packages change'}", style)
    # These come before the long list, and are never wrapped, so that they can be pasted.
    yield f"{INDENT}run: {printable(repair.command)}"
    yield from (printable(f"{INDENT}edit {edit.location}: {edit.text}") for edit in repair.edits)
    for move in repair.changes:
        why = f"   # {lock.reasons[move.name]}" if move.name in lock.reasons else ""
        if move.before:
            yield printable(f"{INDENT}- {move.name} {move.before}{why}")
        if move.after:
            yield printable(f"{INDENT}+ {move.name} {move.after}{'' if move.before else why}")
