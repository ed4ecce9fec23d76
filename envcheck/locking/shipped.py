"""The verified locks that come with envcheck, for `lock --offline`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from envcheck import bundled
from envcheck.diagnose.findings import reported
from envcheck.errors import InputError
from envcheck.locking import files, flash_attn, record
from envcheck.locking.folder import check_writable
from envcheck.locking.make import ExistingLock, has_pylock, read_lock, write_lock
from envcheck.locking.options import LockOptions
from envcheck.locking.resolver import Resolution
from envcheck.locking.search import ResolvedStack, judged
from envcheck.locking.target import in_words
from envcheck.locking.unrunnable import summary_of
from envcheck.records.findings import Report
from envcheck.versions import canonical, within


def shipped_locks() -> dict[str, ExistingLock]:
    folders = sorted(path.parent for path in bundled.LOCKFILES.glob(f"*/{record.NAME}"))
    return {folder.name: read_lock(folder, record.read_record(folder)) for folder in folders}


def shipped_lock(options: LockOptions, out: Path) -> Report:
    """Write the newest shipped lock that meets the request and suits the target."""
    if has_pylock(out, check_writable(out, files.NAMES)):
        raise InputError(
            f"--offline cannot renew {out / files.PYLOCK}; lock without --offline, or delete that file"
        )
    options, remarks = flash_attn.without_useless_flash_attn(options)
    suiting: list[tuple[str, ExistingLock, ResolvedStack]] = []
    objections = []
    for name, lock in shipped_locks().items():
        if not _meets_request(lock, options):
            continue
        stack = judged(options, Resolution(lock.pins))
        if objection := next(_objections(lock.record.target, stack), None):
            objections.append(f"{name}: {objection}.")
        else:
            suiting.append((name, lock, stack))
    if not suiting:
        reason = " ".join(objections) or "None holds all that was asked for."
        target = in_words(options.target)
        return Report(
            reported("no-working-lock", options.rules, variant="offline", target=target, reason=reason)
        )
    name, lock, stack = max(suiting, key=lambda each: _rank(*each[1:]))
    options.progress(f"Taking {name}, which comes with envcheck")
    stack = flash_attn.with_verl_advice(
        replace(stack, remarks=remarks), "It is on no index, so no shipped lock has it."
    )
    return write_lock(stack, out, lock, why=f"as in the verified lock {name}")


def _meets_request(lock: ExistingLock, options: LockOptions) -> bool:
    asked = [Requirement(line) for line in lock.record.request.requirements]
    extras = {(canonical(one.name), extra) for one in asked for extra in one.extras}

    def met(one: Requirement) -> bool:
        pin = lock.pins[canonical(one.name)]
        return (
            not one.url
            and one.specifier.contains(pin.version)
            and {(pin.name, e) for e in one.extras} <= extras
        )

    request = options.request
    return all(canonical(one.name) in lock.pins and met(one) for one in request.requirements) and all(
        met(one) for one in request.constraints if canonical(one.name) in lock.pins
    )


def _objections(made_for: record.Target, stack: ResolvedStack) -> Iterator[str]:
    machine = stack.facts.machine
    if made_for.arch != machine.arch:
        yield f"it is for {made_for.arch}"
    if made_for.python != stack.facts.python:
        yield f"it is for Python {made_for.python}"
    if within(machine.glibc, f"<{made_for.glibc}"):
        yield f"it needs glibc {made_for.glibc}"
    yield from (summary_of(hit, stack.facts) for hit in stack.faults if hit.severity == "error")


def _rank(lock: ExistingLock, stack: ResolvedStack) -> tuple[bool, int, list[Version]]:
    """The profile that was asked for, then the fewest warnings, then the newest."""
    same = {canonical(Requirement(line).name) for line in lock.record.request.requirements}
    versions = [Version(stack.pins[name].version) for name in stack.options.request.by_name]
    return (
        same <= set(stack.options.request.by_name),
        -stack.fault_counts[1],
        [*versions, Version(stack.pins["torch"].version)],
    )
