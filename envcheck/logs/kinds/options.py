"""An option or a model that the installed version does not know."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from envcheck.catalog import index
from envcheck.catalog.frameworks import framework_of_distribution, frameworks
from envcheck.catalog.rules import Remedy
from envcheck.catalog.vocabulary import releases_with
from envcheck.diagnose.checks.run import options
from envcheck.diagnose.outcome import Fault
from envcheck.logs.failures import Error
from envcheck.logs.frames import packages_in
from envcheck.logs.kinds.releases import Advice, history, party
from envcheck.records.facts import Facts
from envcheck.records.run import Run, Setting, Via

_FLAG = re.compile(r"(?<![\w-])--([A-Za-z][\w.-]*)")
_DATED = re.compile(r"It (?:arrived|was removed) .*?\d\.(?= |$)")
_KEY = re.compile(r"'([A-Za-z]\w*)'")
_VIA_BY_GROUP: dict[str, Via] = {"keys": "file", "key": "override", "keyword": "keyword"}
# The frameworks whose options are flags or keywords. verl's are Hydra's keys, which its errors name as such.
_ENTRIES = {
    each.distribution: (each.name, each.grpo_entry)
    for each in frameworks()
    if each.grpo_entry and each.name != "verl"
}


def refused_option(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    via: Via = next((how for group, how in _VIA_BY_GROUP.items() if group in groups), "flag")
    names = [groups[group] for group in ("key", "keyword") if group in groups]
    names += [*_FLAG.findall(groups.get("flags", "")), *_KEY.findall(groups.get("keys", ""))][:8]
    package, framework, entry = _owner(groups, error, facts)
    if not names or (via == "keyword" and not package):
        return None
    # doctor's own check, on the run that the error implies, knows the renames and the near misses.
    given = {name: Setting(name, None, known=False, via=via) for name in names}
    run = Run(framework, entry, options=given, own_options=frozenset())
    checked = (
        options.unknown(replace(facts, run=run))
        if framework and (via != "flag" or facts.has(package))
        else ()
    )
    if fault := next((each for each in checked if isinstance(each, Fault)), None):
        story = _DATED.match(str(fault.values["story"]))  # the rest is the check's doubt, which the log ends
        return replace(
            fault, key=names[0], severity=None, values={**fault.values, "story": story[0] if story else ""}
        )
    advice = next((each for each in _histories(package, entry, names[0], facts) if each.remedies), Advice())
    edit = f"Remove {', '.join(names)}, or correct the spelling."
    if via == "override":
        edit = f"Remove {names[0]} or correct it; if your own code reads it, write +{names[0]}."
    values = {
        "owner": f"{party(package, facts)}'s {entry}" if package else "The script",
        "names": ", ".join(names),
        "story": advice.story,
    }
    remedies = advice.remedies if facts.version(package) else ()
    if advice.remedies and not remedies:
        edit = f"{edit[:-1]}; or install {advice.remedies[0].install[0]}."
    return Fault(values, frozenset(filter(None, [package])), names[0], (*remedies, Remedy(edit)))


def _owner(groups: Mapping[str, str], error: Error, facts: Facts) -> tuple[str, str | None, str]:
    """The package that declares the options, the framework if it is a trainer's, and the index's entry."""
    if "key" in groups:
        verl = facts.has("verl") or groups["key"].startswith(
            ("actor_rollout_ref.", "trainer.", "algorithm.", "critic.")
        )
        return ("verl", "verl", "ppo_trainer") if verl else ("", None, "")
    if "keyword" in groups:
        # Python 3.9 does not name the class.
        config = groups.get("config") or (
            releases_with("trl", "GRPOConfig", groups["keyword"]) and "GRPOConfig"
        )
        for package, framework in (("trl", "trl"), ("transformers", "other"), ("verl", None)):
            for entry in index.load("options", package)["entries"]:
                if entry.rpartition(".")[2] == config:
                    return package, framework, entry
        return "", None, ""
    likely = packages_in(error.frames)
    if "train_ppo" in error.text:  # argparse's usage line names OpenRLHF's program
        likely.append("openrlhf")
    likely += _ENTRIES
    package = next((name for name in likely if name in _ENTRIES and facts.has(name)), "")
    # Another trainer's script may have TRL beside it.
    trainers = [each.distribution for each in frameworks() if each.programs and facts.has(each.distribution)]
    unindexed = any(index.load("options", name) is None for name in trainers)
    if not package or (unindexed and (package == "trl" or index.load("options", package) is None)):
        return "", None, ""
    return package, *_ENTRIES[package]


def _histories(package: str, entry: str, name: str, facts: Facts) -> Iterator[Advice]:
    if package:
        yield _history(package, entry, name, facts)
    framework = framework_of_distribution(package)
    # A framework that does its own sharding does not use transformers' Trainer.
    if framework is None or not framework.shards_itself:
        yield _history("transformers", "TrainingArguments", name, facts)


def _history(package: str, entry: str, name: str, facts: Facts) -> Advice:
    every = index.load("options", package)["versions"]
    return history(package, every, releases_with(package, entry, name), facts)


def unknown_model(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    package, name = (
        ("vllm", groups["architecture"]) if "architecture" in groups else ("transformers", groups["type"])
    )
    advice = _history(package, "models", name, facts)
    if "bare" in groups and not advice.remedies:
        return None
    last = Remedy(
        f"Upgrade {package} to a release that has {name}; a model with its own code needs trust_remote_code."
    )
    story = advice.story or f"No indexed release of {package} has it."
    values = {"giver": party(package, facts), "name": name, "story": story}
    return Fault(values, frozenset({package}), name, (*advice.remedies, last))
