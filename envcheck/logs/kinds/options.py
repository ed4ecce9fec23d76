"""An option or a model that the installed version does not know."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from envcheck.catalog import index
from envcheck.catalog.frameworks import frameworks
from envcheck.catalog.rules import Remedy
from envcheck.catalog.vocabulary import releases_with
from envcheck.diagnose.checks.run import options
from envcheck.diagnose.outcome import Fault
from envcheck.logs.failures import Error
from envcheck.logs.frames import packages_in
from envcheck.logs.kinds.releases import Account, history, party
from envcheck.records.facts import Facts
from envcheck.records.run import Run, Setting, Via

_FLAG = re.compile(r"(?<![\w-])--([A-Za-z][\w.-]*)")
_DATED = re.compile(r"It (?:arrived|was removed) .*?\d\.(?= |$)")
_KEY = re.compile(r"'([A-Za-z]\w*)'")
# The frameworks whose options are flags or keywords. verl's are Hydra's keys, which its errors name as such.
_ENTRIES = {
    each.distribution: (each.name, each.grpo_entry)
    for each in frameworks()
    if each.grpo_entry and each.name != "verl"
}


def refused_option(said: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    via: Via = "override" if "key" in said else "keyword" if "keyword" in said else "flag"
    if "keys" in said:
        via = "file"
    names = [said[group] for group in ("key", "keyword") if group in said]
    names += [*_FLAG.findall(said.get("flags", "")), *_KEY.findall(said.get("keys", ""))][:8]
    package, framework, entry = _owner(said, error, facts)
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
    account = next((each for each in _histories(package, entry, names[0], facts) if each.remedies), Account())
    edit = f"Remove {', '.join(names)}, or correct the spelling."
    if via == "override":
        edit = f"Remove {names[0]} or correct it; if your own code reads it, write +{names[0]}."
    values = {
        "owner": f"{party(package, facts)}'s {entry}" if package else "The script",
        "names": ", ".join(names),
        "story": account.story,
    }
    remedies = account.remedies if facts.version(package) else ()
    if account.remedies and not remedies:
        edit = f"{edit[:-1]}; or install {account.remedies[0].install[0]}."
    return Fault(values, frozenset(filter(None, [package])), names[0], (*remedies, Remedy(edit)))


def _owner(said: Mapping[str, str], error: Error, facts: Facts) -> tuple[str, str | None, str]:
    """The package that declares the options, the framework if it is a trainer's, and the index's entry."""
    if "key" in said:
        verl = facts.has("verl") or said["key"].startswith(
            ("actor_rollout_ref.", "trainer.", "algorithm.", "critic.")
        )
        return ("verl", "verl", "ppo_trainer") if verl else ("", None, "")
    if "keyword" in said:
        # Python 3.9 does not name the class.
        config = said.get("config") or (releases_with("trl", "GRPOConfig", said["keyword"]) and "GRPOConfig")
        for package, framework in (("trl", "trl"), ("transformers", "other"), ("verl", None)):
            for entry in index.load("options", package)["entries"]:
                if entry.rpartition(".")[2] == config:
                    return package, framework, entry
        return "", None, ""
    likely = [*packages_in(error.frames), *(["openrlhf"] * ("train_ppo" in error.text)), *_ENTRIES]
    package = next((name for name in likely if name in _ENTRIES and facts.has(name)), "")
    # Another trainer's script may have TRL beside it.
    trainers = [each.distribution for each in frameworks() if each.programs and facts.has(each.distribution)]
    unindexed = any(index.load("options", name) is None for name in trainers)
    if not package or (unindexed and (package == "trl" or index.load("options", package) is None)):
        return "", None, ""
    return package, *_ENTRIES[package]


def _histories(package: str, entry: str, name: str, facts: Facts) -> Iterator[Account]:
    parts = [(package, entry)] if package else []
    for part in parts + [("transformers", "TrainingArguments")] * (package not in ("verl", "openrlhf")):
        yield _history(*part, name, facts)


def _history(package: str, entry: str, name: str, facts: Facts) -> Account:
    every = index.load("options", package)["versions"]
    return history(package, every, releases_with(package, entry, name), facts)


def unknown_model(said: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    package, name = (
        ("vllm", said["architecture"]) if "architecture" in said else ("transformers", said["type"])
    )
    account = _history(package, "models", name, facts)
    if "bare" in said and not account.remedies:
        return None
    last = Remedy(
        f"Upgrade {package} to a release that has {name}; a model with its own code needs trust_remote_code."
    )
    story = account.story or f"No indexed release of {package} has it."
    values = {"giver": party(package, facts), "name": name, "story": story}
    return Fault(values, frozenset({package}), name, (*account.remedies, last))
