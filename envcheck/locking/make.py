"""Resolve a request and write its lock folder, or report why there can be none."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement

from envcheck.catalog import index
from envcheck.catalog.rules import bundled_rules
from envcheck.diagnose import diagnose
from envcheck.diagnose.findings import reported
from envcheck.errors import InputError
from envcheck.locking import files, flash_attn, record
from envcheck.locking.ancient import without_ancient_releases
from envcheck.locking.attempts import Failure, first_that_works
from envcheck.locking.builds import with_builds
from envcheck.locking.caveats import caveats
from envcheck.locking.downloads import with_torch_files
from envcheck.locking.folder import check_writable, is_as_written, write_files
from envcheck.locking.namesakes import refuse_namesakes
from envcheck.locking.options import LockOptions
from envcheck.locking.own_pins import Contradiction
from envcheck.locking.pins import Pin
from envcheck.locking.reasons import reasons
from envcheck.locking.recorded_request import given_from, of_replacing
from envcheck.locking.repository import of_the_date, of_the_reading, repository_record
from envcheck.locking.search import ResolvedStack
from envcheck.locking.steps import steps_of
from envcheck.locking.target import gpus_in_words, in_words
from envcheck.locking.url_tokens import refuse_token
from envcheck.records.findings import SEVERITIES, Finding, Report
from envcheck.records.lock import Locked
from envcheck.release import VERSION
from envcheck.secrets import redact
from envcheck.versions import canonical


@dataclass(frozen=True)
class ExistingLock:
    """A lock that exists already, whose reasons and verifications hold for as long as its pins do."""

    record: record.Record
    pins: Mapping[str, Pin]


def read_lock(folder: Path, written: record.Record) -> ExistingLock:
    return ExistingLock(written, files.read_locked_pins(folder, written))


def make_lock(options: LockOptions, out: Path, *, upgrade: bool = False, pylock: bool = False) -> Report:
    """Write the lock to `out`. Unless `upgrade` is set, the pins already there are kept where they fit."""
    previous = check_writable(out, (*files.NAMES, files.PYLOCK) if pylock else files.NAMES)
    earlier = read_lock(out, previous) if previous else None
    kept = earlier.pins if earlier and not upgrade else {}
    own = (one.locked for one in options.request.repositories.values() if not upgrade)
    versions = {name: version for locked in own for name, version in locked.items()}
    versions |= {name: pin.version for name, pin in kept.items()}
    options = replace(options, kept={**versions, **options.kept})
    options.progress(f"Resolving for {in_words(options.target)}")
    options, remarks = flash_attn.without_useless_flash_attn(options)
    if previous:
        # A branch keeps its commit only while the request names the same branch.
        moved = (
            one
            for one in options.request.requirements
            if redact(str(one)) not in previous.request.requirements
        )
        kept = {name: kept[name] for name in kept.keys() - {canonical(one.name) for one in moved}}
    stack = first_that_works(options, kept)
    if not (isinstance(stack, ResolvedStack) and stack.works):
        return _refused(stack)
    stack = stack.with_remarks(remarks)
    stack = with_torch_files(flash_attn.with_flash_attn(without_ancient_releases(stack)))
    refuse_namesakes(stack.resolution, stack.options)
    stack = with_builds(stack)
    notes = [
        *of_the_date(stack, options),
        *of_the_reading(stack.options),
        *of_replacing(options, out, previous),
    ]
    return write_lock(
        stack,
        out,
        earlier,
        pylock=pylock or has_pylock(out, previous),
        repository=repository_record(stack, out),
        notes=notes,
    )


def _refused(failure: ResolvedStack | Failure) -> Report:
    from envcheck.locking.refusal import for_conflict, for_faults, for_vllm

    if isinstance(failure, ResolvedStack):
        report = _report(failure)
        errors = [finding for finding in report.findings if finding.severity == "error"]
        return replace(report, findings=(*errors, *for_faults(failure), *failure.remarks))
    options, reason = failure.options, failure.reason
    if isinstance(reason, Contradiction):
        target = in_words(options.target)
        return Report(
            reported("no-working-lock", options.rules, variant="own-code", target=target, reason=reason.why)
        )
    return Report(for_vllm(options, reason) if isinstance(reason, str) else for_conflict(options, reason))


def has_pylock(folder: Path, previous: record.Record | None) -> bool:
    """Whether an earlier lock wrote one, which would fall behind unless it is written again."""
    return bool(previous and files.PYLOCK in previous.files and (folder / files.PYLOCK).exists())


def write_lock(
    stack: ResolvedStack,
    out: Path,
    earlier: ExistingLock | None,
    *,
    pylock: bool = False,
    why: str = "",
    repository: record.Repository | None = None,
    notes: Sequence[Finding] = (),
) -> Report:
    """Write the stack to `out` unless it has an error. `why`, if given, is recorded for every version.

    `notes` are about this run, so they are reported and not recorded.
    """
    stack = stack.with_remarks(list(caveats(stack)))
    report = _report(stack.with_remarks(notes))
    if report.fails():
        errors = [finding for finding in report.findings if finding.severity == "error"]
        refusal = reported(
            "no-working-lock", stack.options.rules, variant="errors-above", target=in_words(stack.facts)
        )
        return replace(report, findings=(*errors, *refusal))
    for pin in stack.pins.values():  # a wheel can itself require another by URL
        refuse_token(pin.name, pin.url)
    hashable = (pin for pin in stack.pins.values() if pin.kind in ("wheel", "source"))
    if unhashed := ", ".join(pin.name for pin in hashable if not pin.hashes):
        raise InputError(f"the index gives no hash for {unhashed}")
    texts = files.lock_files(stack, out, repository, pylock=pylock)
    written = replace(
        _record(stack, texts, earlier, why, given_from(stack.options.request, out)), repository=repository
    )
    previous = check_writable(out, texts)  # again, since resolving takes a while
    stale = [
        name
        for name in files.OPTIONAL
        if previous and name not in texts and is_as_written(out / name, previous)
    ]
    write_files(out, texts | {record.NAME: record.record_text(written)}, stale)
    locked = Locked(
        folder=str(out),
        target=in_words(stack.facts),
        packages={name: pin.version for name, pin in stack.pins.items()},
        reasons={name: choice.why for name, choice in written.choices.items()},
        next_steps=files.next_commands(stack, out, repository),
    )
    return replace(report, lock=locked)


def _report(stack: ResolvedStack) -> Report:
    # A target has no GPU only if the user passed --gpu none, so that needs no finding.
    report = diagnose(stack.facts, [rule for rule in stack.options.rules if rule.id != "no-gpu"])
    findings = sorted((*stack.remarks, *report.findings), key=lambda one: SEVERITIES.index(one.severity))
    return replace(report, findings=tuple(findings), plans=())


def _record(
    stack: ResolvedStack,
    texts: Mapping[str, str],
    earlier: ExistingLock | None,
    why: str,
    given: record.Given,
) -> record.Record:
    options, machine = stack.options, stack.facts.machine
    ignored = {rule.id for rule in bundled_rules()} - {rule.id for rule in options.rules}
    written = record.Record(
        envcheck=VERSION,
        request=record.Asked(
            requirements=_lines(options.request.requirements),
            constraints=_lines(options.request.constraints),
            as_of=options.as_of.isoformat() if options.as_of else None,
            ignored_rules=tuple(sorted(ignored)),
            overrides=_lines(options.request.overrides),
            flash_attn=options.request.flash_attn,
            torch_backend=options.request.torch_backend,
            given=given,
        ),
        target=record.Target(
            gpus_in_words(stack.facts),
            machine.driver,
            str(stack.facts.python),
            str(machine.glibc),
            str(machine.arch),
        ),
        choices={
            name: record.Choice(stack.pins[name].version, redact(why or own))
            for name, own in reasons(stack).items()
        },
        untested=options.as_of is None or options.as_of > index.index_date() or stack.resolution.undated,
        advice=tuple(redact(f"{one.title}. {one.detail} {one.fix}") for one in stack.remarks),
        files={name: record.digest(text.encode()) for name, text in texts.items()},
        steps=steps_of(stack.pins.values()),
    )
    if earlier is None or earlier.pins != stack.pins:
        return written
    before = earlier.record
    if (before.target.python, before.target.arch) == (written.target.python, written.target.arch):
        written = replace(written, verified=before.verified)
    # A search from kept pins does not meet the faults that chose them, so the earlier reasons are kept.
    if (before.request, before.target) == (written.request, written.target) and options.kept:
        advice = dict.fromkeys((*before.advice, *written.advice))
        return replace(written, choices=before.choices, advice=tuple(advice))
    return written


def _lines(requirements: Iterable[Requirement]) -> tuple[str, ...]:
    return tuple(redact(str(one)) for one in requirements)
