"""The options that a run's trainer takes, and the value that it will see for each."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any

from envcheck.catalog.frameworks import framework_named
from envcheck.catalog.vocabulary import Vocabulary, vocabulary
from envcheck.records.facts import Facts
from envcheck.records.run import Run, Setting

Part = tuple[str, str]  # a package, and one of its entries in the index

_REFERENCE = re.compile(r"\$\{(?:oc\.select:\s*)?([\w.]+)(?:\s*,\s*(.*))?\}")
_WORDS = {"null": None, "true": True, "false": False}


def parts(run: Run, *, script: bool = True) -> Sequence[Part]:
    """Where the run's options are declared, base classes first. `script` adds those of TRL's scripts."""
    if run.entry is None:
        return ()
    framework = framework_named(run.framework)
    if framework and framework.name != "trl":  # TRL's entries are its classes, which any script may use
        engine = run.options.get("model_engine") if framework.name == "verl" else None
        own = framework.distribution, f"ppo_trainer {engine.value}" if engine else run.entry
        base = framework.training_arguments
        return [("transformers", base), own] if base else [own]
    if run.entry.endswith("TrainingArguments"):
        return [("transformers", run.entry)]
    extra = [("trl", f"{run.entry} script")] if script else []
    return [("transformers", "TrainingArguments"), *extra, ("trl", run.entry)]


def schema(facts: Facts, *, script: bool = True) -> Vocabulary | None:
    """All that the run's trainer takes; None if a part of it is unknown."""
    found = [vocabulary(facts, *part) for part in parts(facts.run, script=script)] if facts.run else []
    known = [each for each in found if each]
    return reduce(or_, known) if known and len(known) == len(found) else None


def option(facts: Facts, name: str) -> Setting | None:
    """The files' setting, else the installed version's default. None if it is unknown, or no option."""
    return _option(facts, facts.run, name, ()) if facts.run else None


def first_option(facts: Facts, names: Iterable[str]) -> Setting | None:
    """Of several names for one thing, the one that the files set, else the first with a default."""
    return next(iter(options_named(facts, names)), None)


def options_named(facts: Facts, names: Iterable[str]) -> list[Setting]:
    """Those that the files set come before those at their defaults."""
    found = [each for name in names if (each := option(facts, name))]
    return sorted(found, key=lambda each: each.location is None)


def _option(facts: Facts, run: Run, name: str, via: tuple[str, ...]) -> Setting | None:
    setting = run.options.get(name) or _default(facts, run, name)
    if setting is None or setting.prefix == "~" or name in via:
        return None
    if setting.via == "file" and isinstance(setting.value, str) and run.framework != "verl":
        return _as_argparse_reads(setting, _declared(facts, run, name) or {})
    if run.framework != "verl" or not (isinstance(setting.value, str) and "${" in setting.value):
        return setting
    target = _follow(facts, run, setting.value, (*via, name))
    if target is None:
        return replace(setting, value=None, known=False)
    return replace(
        setting, value=target.value, known=target.known, certain=setting.certain and target.certain
    )


def _as_argparse_reads(setting: Setting, declared: Mapping[str, Any]) -> Setting:
    """A recipe's values become argparse's defaults, and it converts one that is a string."""
    kind = type(declared.get("default"))
    try:
        return replace(setting, value=kind(setting.value)) if kind in (int, float) else setting
    except ValueError:
        return setting


def _default(facts: Facts, run: Run, name: str) -> Setting | None:
    declared = _declared(facts, run, name)
    if declared is None or not (run.options_whole or run.open_ended):
        return None
    for given, setting in run.options.items():
        if name.startswith(f"{given}."):
            return None  # a table was given for its parent
        if given.startswith(f"{name}_") and _is_key_of_a_fork(facts, run, given):
            return None  # it may take this one's place, as Search-R1's rollout.n_agent does
        # argparse takes the start of a flag for the flag, and transformers adds --no_NAME.
        if setting.via == "flag" and name.startswith(given) and _declared(facts, run, given) is None:
            return setting
        if setting.via == "flag" and given == f"no_{name}":
            return replace(setting, value=False)
    return Setting(name, declared["default"], certain=run.options_whole) if "default" in declared else None


def _is_key_of_a_fork(facts: Facts, run: Run, name: str) -> bool:
    return run.framework == "verl" and _declared(facts, run, name) is None


def _declared(facts: Facts, run: Run, name: str) -> Mapping[str, Any] | None:
    """Empty if the releases that may be installed differ on it."""
    declared = None
    for part in reversed(parts(run)):
        found = vocabulary(facts, *part)
        if found is None:
            return declared
        if name not in found.options:
            continue
        if declared not in (None, found.options[name]):
            return {}
        declared = found.options[name]
        if name not in found.doubtful:  # else some of those releases leave it to their base class
            break
    return declared


def _follow(facts: Facts, run: Run, text: str, via: tuple[str, ...]) -> Setting | None:
    """OmegaConf's `${a.b}` and `${oc.select:a.b,fallback}`."""
    reference = _REFERENCE.fullmatch(text)
    if reference is None:
        return None
    name, fallback = reference.groups()
    if fallback is None or name in run.options or _declared(facts, run, name) is not None:
        return _option(facts, run, name, via)
    if "${" in fallback:
        return _follow(facts, run, fallback, via)
    if fallback.isdigit():
        return Setting(name, int(fallback))
    return Setting(name, _WORDS[fallback.lower()]) if fallback.lower() in _WORDS else None
