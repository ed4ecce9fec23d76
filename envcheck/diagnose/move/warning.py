"""The warning that a move changes defaults under a run, with the lines that keep them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from envcheck.catalog.features import features, has
from envcheck.catalog.frameworks import framework_of_distribution
from envcheck.catalog.options import parts
from envcheck.catalog.rules import Rule
from envcheck.catalog.spelling import style
from envcheck.catalog.tables import table
from envcheck.diagnose.findings import reported
from envcheck.diagnose.move.changed import ChangedDefault
from envcheck.diagnose.move.engine import changed_in_vllm
from envcheck.diagnose.move.loading import changed_dtypes
from envcheck.diagnose.move.trainer import changed_options
from envcheck.launch import with_defaults
from envcheck.records.facts import Facts
from envcheck.records.findings import Finding
from envcheck.records.run import Run


def changed_defaults(old: Facts, new: Facts, rules: Sequence[Rule]) -> tuple[Finding, ...]:
    """A finding for each of `old`'s runs whose defaults are others in `new`."""
    runs = (old.run, *old.run.others) if old.run else ()
    found = (one for run in runs for one in _for_run(_with(old, run), _with(new, run), rules))
    return tuple(dict.fromkeys(found))


def _with(facts: Facts, run: Run) -> Facts:
    return replace(facts, run=with_defaults(replace(run, others=()), facts))


def _for_run(old: Facts, new: Facts, rules: Sequence[Rule]) -> tuple[Finding, ...]:
    run = old.run
    if run is None or not (moved := _moved(old, new, run)):
        return ()
    changes = [
        one for find in (changed_options, changed_dtypes, changed_in_vllm) for one in find(old, new, run)
    ]
    learning = sorted((one for one in changes if one.rank is not None), key=lambda one: one.rank or 0)
    others = [one for one in changes if one.rank is None]
    behaviours = list(_behaviours(old, new, run))
    if not (changes or behaviours):
        return ()
    said = [
        f"These change what is learnt: {_described(learning)}." if learning else "",
        *behaviours,
        f"These change speed or memory: {_described(others)}." if others else "",
        "" if run.options_whole or run.open_ended else "Options that are out of sight may set some of them.",
    ]
    return reported(
        "default-changed",
        rules,
        location=run.location,
        moved=moved,
        said=" ".join(said),
        fix=_fix(learning, others, run),
    )


def _moved(old: Facts, new: Facts, run: Run) -> str:
    """The first of the run's packages that moves, as in: TRL from 0.18.1 to 1.21.0."""
    for name in (*(package for package, _ in reversed(parts(run))), "transformers", "vllm"):
        was, now = old.version(name), new.version(name)
        if was and now and was != now:
            framework = framework_of_distribution(name)
            return f"{framework.title if framework else name} from {was} to {now}"
    return ""


def _behaviours(old: Facts, new: Facts, run: Run) -> Iterator[str]:
    for name, setting in table("defaults")["features"].items():
        applies = run.framework == name.partition(".")[0] and (stated := run.get(setting)) and stated.value
        was, now = has(old, name), has(new, name)
        if applies and None not in (was, now) and was != now:
            yield f"Only {'after' if now else 'before'} the move: {features()[name].meaning}"


def _described(changes: Sequence[ChangedDefault]) -> str:
    return "; ".join(
        dict.fromkeys(f"{one.owner} {one.name} {one.before} -> {one.after}".strip() for one in changes)
    )


def _fix(learning: Sequence[ChangedDefault], others: Sequence[ChangedDefault], run: Run) -> str:
    sentences = []
    if lines := _lines(learning, run):
        sentences.append(f"to train as before, set {lines}")
    if lines := _lines(others, run):
        sentences.append(f"for the old speed and memory, set {lines}")
    advice = table("renames")["removed"]
    if lost := [one for one in (*learning, *others) if one.line is None]:
        why = "".join(f" ({advice[one.name]})" for one in lost if one.name in advice and one.after is None)
        sentences.append(
            f"no setting keeps {', '.join(f'{one.owner} {one.name}'.strip() for one in lost)}{why}"
        )
    text = "; ".join(sentences) or "no setting undoes this"
    return text[0].upper() + text[1:]


def _lines(changes: Sequence[ChangedDefault], run: Run) -> str:
    """Those for the trainer's own options come first, joined so that they can be pasted."""
    plain = [one.line for one in changes if one.line and " in " not in one.line and not one.location]
    elsewhere = [
        f"{one.line} at {one.location}" if one.location else one.line
        for one in changes
        if one.line and one.line not in plain
    ]
    joined = (" " if style(run) in ("flag", "override") else ", ").join(plain)
    return " and ".join(filter(None, [joined, *elsewhere]))
