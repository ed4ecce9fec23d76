"""A script's calls to TRL's trainers, against the keywords that the installed version takes."""

import difflib
from collections.abc import Iterator

from envcheck.catalog.rules import Remedy
from envcheck.catalog.tables import table
from envcheck.catalog.vocabulary import Vocabulary, releases_with, vocabulary
from envcheck.diagnose import rule_facts
from envcheck.diagnose.checks.run.options import option_story
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Facts
from envcheck.records.run import TrainerCall


def unknown_keywords(facts: Facts) -> Iterator[Fault | Unknown]:
    run = facts.run
    # Unsloth wraps each trainer, to take the keywords of older releases.
    if run is None or not run.trainers or ((unsloth := run.get("unsloth")) and unsloth.value):
        return
    if facts.version("trl") is None:
        yield rule_facts.unknown("trl")
        return
    for name in dict.fromkeys(call.name for call in run.trainers):
        if (known := vocabulary(facts, "trl", name)) is None:
            continue
        calls = [call for call in run.trainers if call.name == name]
        misfits = [call for call in calls if call.keywords.keys() - known.options.keys()]
        # A script that suits several releases has a call for each, on branches or as a fallback.
        if any(not call.certain for call in calls if call not in misfits):
            misfits = [call for call in misfits if call.certain]
        if misfits:
            yield _fault(facts, max(misfits, key=lambda call: call.certain), known)


def _fault(facts: Facts, call: TrainerCall, known: Vocabulary) -> Fault:
    names = [name for name in call.keywords if name not in known.options]
    stories = {
        name: option_story(facts, "trl", list(releases_with("trl", call.name, name))) for name in names
    }
    upgrades = tuple(dict.fromkeys(upgrade for _, upgrade in stories.values() if upgrade))
    edit = Remedy(" ".join(_edit(facts, call.name, name, known) for name in names))
    doubt = _doubt(facts, call, known)
    story = [f"{name}{text.removeprefix('It')}" for name, (text, _) in stories.items() if text]
    return Fault(
        {"trainer": call.name, "names": ", ".join(names), "story": " ".join([*story, doubt]).strip()},
        packages=frozenset({"trl"}),
        key=call.name,
        remedies=(Remedy(install=upgrades), edit) if upgrades else (edit,),
        severity="warning" if doubt else None,
        location=call.keywords[names[0]],
    )


def _doubt(facts: Facts, call: TrainerCall, known: Vocabulary) -> str:
    if facts.version("unsloth"):
        return "It may still work if a file that was not given imports Unsloth."
    if not call.certain:
        return "The call is on a branch that may not be taken."
    return "" if known.exact else "A build from source may differ from the releases that were compared."


def _edit(facts: Facts, trainer: str, name: str, known: Vocabulary) -> str:
    pairs = table("renames")["keywords"].items()
    others = [new for old, new in pairs if old == name] + [old for old, new in pairs if new == name]
    if other := next((each for each in others if each in known.options), None):
        return f"Write {other} in place of {name}."
    config = trainer.replace("Trainer", "Config")
    fields = vocabulary(facts, "trl", config)
    for field in (name, table("renames")["renamed"]["trl"].get(name)):
        if fields and field in fields.options:
            return f"Move {name} to {config}{'' if field == name else f', as {field}'}."
    near = difflib.get_close_matches(name, known.options, n=1, cutoff=0.85)
    return f"Write {near[0]} in place of {name}." if near else f"Remove {name}."
