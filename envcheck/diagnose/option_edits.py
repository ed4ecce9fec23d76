"""Edits to a run's options, spelt as its own files spell them: keyword, flag, YAML key or override."""

import difflib
import re
from collections.abc import Iterable, Iterator

from envcheck.catalog.options import parts, schema
from envcheck.catalog.spelling import spell, spell_name, style
from envcheck.catalog.tables import table
from envcheck.catalog.vocabulary import Vocabulary, releases_with
from envcheck.diagnose.checks.run.verl import hydra
from envcheck.records.facts import Facts
from envcheck.records.run import Run

_ASSIGNMENT = re.compile(r"(?<![^\s])(\+*)([a-z_][\w.]*)=(\w+(?:\.\d+)?)(?![\w(])")
_REMOVAL = re.compile(r"(?<=[Rr]emove )[a-z_]\w*\b(?![.=]\w)")


def respelt(text: str, facts: Facts) -> str:
    """A rule writes `name=value` and `Remove name`. This gives each option of the run its own syntax."""
    run = facts.run
    if run is None or not run.options:
        return text
    known = schema(facts)

    def assignment(match: re.Match[str]) -> str:
        _, name, value = match.groups()
        if run.framework == "verl":
            return f"{_hydra_prefix(facts, name, known)}{name}={value}" if known and "." in name else match[0]
        if style(run, name) in ("flag", "file") and (name in run.options or (known and known.has(name))):
            return spell(name, {"True": True, "False": False}.get(value, value), run)
        return match[0]

    text = _ASSIGNMENT.sub(assignment, text)
    return _REMOVAL.sub(
        lambda match: spell_name(match[0], run) if match[0] in run.options else match[0], text
    )


def _hydra_prefix(facts: Facts, name: str, known: Vocabulary) -> str:
    """Hydra refuses a key that the config lacks without a +, and most keys that it has with one."""
    if known.has(name) is None:
        return "++"
    return "+" if not known.has(name) and _can_be_added(facts, name, known) else ""


def _can_be_added(facts: Facts, name: str, known: Vocabulary) -> bool:
    fields = hydra.target_fields(facts, name)
    return _in_open_table(name, known) or bool(fields and fields.has(name.rpartition(".")[2]))


def _in_open_table(name: str, known: Vocabulary) -> bool:
    """verl hands an empty table on, with whatever was added to it."""
    parents = (name[:end] for end, letter in enumerate(name) if letter == ".")
    return any(known.options.get(each, {}).get("default") == {} for each in parents)


def edit_for_unknown(facts: Facts, run: Run, name: str, known: Vocabulary, *, existed: bool) -> str | None:
    """How to keep what an unknown option was meant to set. None if it can only be removed.

    `existed` says that another release has the name, which is then no typing mistake.
    """
    written = spell_name(name, run)
    renames = table("renames")
    if run.framework == "verl" and _in_open_table(name, known):
        return f"Write +{name}: its table is empty, and Hydra adds a key only with a +."
    if (advice := renames["removed"].get(name)) and existed:
        return f"Remove {written}: {advice}."
    if ".megatron." in name and (switch := hydra.megatron_switch(facts, name)):
        return f"Add {switch}: the megatron keys exist only in that config."
    if name.endswith(".model_engine") and "model_engine" in known.options:
        return f"Write model_engine in place of {name}."
    if (new := renames["replaced"].get(name)) and existed and new["option"] in known.options:
        return _replacement(run, name, new["option"], new["value"])
    if others := _other_names(run, name, known, existed=existed):
        if existed and others[0] in run.options:
            return f"Remove {written}: {spell_name(others[0], run)} has taken its place, and is set already."
        return (
            f"Write {' or '.join(spell_name(each, run, like=name) for each in others)} in place of {written}."
        )
    if run.framework == "verl" and _can_be_added(facts, name, known):
        return f"Write +{name}: the code reads this key, but the config files do not list it."
    return None


def _replacement(run: Run, name: str, option: str, value: object) -> str | None:
    """A switch that became one value of another option. Switched off, it says nothing."""
    setting = run.options[name]
    if setting.known and not setting.value:
        return None
    return f"Write {spell(option, value, run, like=name)} in place of {spell_name(name, run)}."


def _other_names(run: Run, name: str, known: Vocabulary, *, existed: bool) -> list[str]:
    """What this release calls the option. Several if its name fits more than one."""
    renames = table("renames")
    pairs = [pair for group in renames["renamed"].values() for pair in group.items()]
    listed = [new for old, new in pairs if old == name] + [old for old, new in pairs if new == name]
    for one, other in renames["tables"].items():
        listed += (
            name.replace(old, new, 1) for old, new in ((one, other), (other, one)) if name.startswith(old)
        )
    if existed and name in renames["absorbed"]:
        listed.append(renames["absorbed"][name])
    if found := [each for each in listed if each in known.options]:
        return found[:1]
    if existed:
        # An option that was there all along beside this one means something else.
        releases = _releases_with(run, name)
        return _nearest(
            name, (each for each in _akin(name, known) if not releases <= _releases_with(run, each))
        )
    word = name.rpartition(".")[2]
    elsewhere = [each for each in known.options if each.endswith(f".{word}")]
    if len(elsewhere) == 1:
        return elsewhere
    return difflib.get_close_matches(name, _siblings(name, known), n=1, cutoff=0.8)


def _akin(name: str, known: Vocabulary) -> Iterator[str]:
    """The options whose names are this one's with a table, or vllm_, added or taken away."""
    words = _words(name)
    yield from (each for each in (f"vllm_{name}", name.removeprefix("vllm_")) if each in known.options)
    for each in known.options:
        if "." not in name + each:
            continue  # among flat names, adam_epsilon is not epsilon
        short, long = sorted((words, _words(each)), key=len)
        extra = len(long) - len(short)
        inserted = extra <= 2 and any(long[:at] + long[at + extra :] == short for at in range(len(short)))
        # Without its table, `profiler.ranks` would be taken for the `ranks` of another thing.
        telling = len(_words(each)) >= len(words) or len(_words(name.rpartition(".")[2])) > 1
        if inserted and telling:
            yield each


def _words(name: str) -> list[str]:
    return [word for word in re.split(r"[._]", name) if word not in ("use", "enable")] or [name]


def _nearest(name: str, others: Iterable[str]) -> list[str]:
    distances = {each: abs(len(_words(each)) - len(_words(name))) for each in others}
    return [each for each, distance in distances.items() if distance == min(distances.values())]


def _releases_with(run: Run, name: str) -> set[str]:
    return {release for package, entry in parts(run) for release in releases_with(package, entry, name)}


def _siblings(name: str, known: Vocabulary) -> list[str]:
    """Dotted keys share so long a start that any would look near; keep those whose own word is."""
    word = name.rpartition(".")[2]
    words = set(
        difflib.get_close_matches(word, {each.rpartition(".")[2] for each in known.options}, cutoff=0.75)
    )
    return [each for each in known.options if each.rpartition(".")[2] in words]
