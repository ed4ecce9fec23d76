"""Options against the names and values that the installed version takes."""

import difflib
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from envcheck.catalog.options import Part, parts, schema
from envcheck.catalog.rules import Remedy
from envcheck.catalog.spelling import spell_name
from envcheck.catalog.vocabulary import Vocabulary, possible_releases, releases_with, vocabulary
from envcheck.diagnose import rule_facts
from envcheck.diagnose.checks.run import trl
from envcheck.diagnose.checks.run.verl import hydra
from envcheck.diagnose.option_edits import edit_for_unknown
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.diagnose.run_view import RunView, listed, run_check
from envcheck.records.facts import Facts, Package
from envcheck.records.run import Run, Setting
from envcheck.versions import parse_version, within

_PARSER_KEYS = ("config", "env", "help", "h", "local_rank")
_UNSLOTH_OPTIONS = ("unsloth_", "vllm_sampling_params", "max_seq_length")
# A script with more unknown options than this was written for another release, which is one fault.
_UNKNOWN_TOLD_APART = 3
_UNKNOWN_NAMED = 12


def unknown(facts: Facts) -> Iterator[Fault | Unknown]:
    run = facts.run
    if run is None or not parts(run):
        return
    package, entry = parts(run)[-1]
    if facts.version(package) is None or schema(facts) is None:
        if facts.version(package) is None and run.options:
            yield rule_facts.unknown(package)
        elif run.options and not possible_releases(package, None):
            yield Unknown(f"the options that {package} takes", "see its own documentation")
        return
    owner = f"{package} {facts.version(package)}'s {entry}"
    schemas = {script: schema(facts, script=script) for script in (False, True)}
    outcomes = (
        _unknown_option(facts, run, name, owner, schemas[setting.via != "keyword"])
        for name, setting in run.options.items()
    )
    faults = list(islice(filter(None, outcomes), _UNKNOWN_NAMED + 1))
    if len(faults) <= _UNKNOWN_TOLD_APART:
        yield from faults
        return
    names = [fault.key for fault in faults[:_UNKNOWN_NAMED]]
    if len(faults) > _UNKNOWN_NAMED:
        names.append("and more")
    edits = " ".join(dict.fromkeys(fault.remedies[-1].text for fault in faults[:_UNKNOWN_NAMED]))
    # Another release is the answer only if some release has these names.
    release = (Remedy(install=(package,)),) if all(_of_another_release(run, each) for each in faults) else ()
    yield replace(
        min(faults, key=lambda fault: fault.severity is not None),
        key="",
        values={"owner": owner, "names": ", ".join(names), "story": ""},
        remedies=(*release, Remedy(edits)),
    )


def _of_another_release(run: Run, fault: Fault) -> bool:
    return bool(_history(run, fault.key)[1]) or _of_old_ppo(run, fault.key)


def _of_old_ppo(run: Run, name: str) -> bool:
    return run.entry == "PPOConfig" and bool(releases_with("trl", "old PPOConfig", name))


def _unknown_option(facts: Facts, run: Run, name: str, owner: str, known: Vocabulary | None) -> Fault | None:
    setting = run.options[name]
    if known is None or _taken(run, name, known):
        return None
    package, releases = _history(run, name)
    # A script that we cannot see may declare any name. One that the config class has in another
    # release, or that TRL's scripts once had, is most likely meant for that release.
    hidden = run.own_options is None and (setting.via != "keyword" or run.framework == "other")
    story, upgrade = option_story(facts, package, releases)
    if not releases and _of_old_ppo(run, name):
        story, upgrade = "TRL 0.12 put another PPOConfig and PPOTrainer in place of the old ones.", "trl<0.12"
    if hidden and (not releases or (upgrade and not releases_with(*parts(run)[-1], name))):
        return None
    doubt = _doubt(facts, run, setting, hidden=hidden, exact=known.exact)
    edit = edit_for_unknown(facts, run, name, known, existed=bool(story or releases))
    is_idle = not releases and _is_ignored(facts, run, setting) and not _resembles_a_setting(facts, name)
    remedies = (Remedy(edit or f"Remove {spell_name(name, run)}."),)
    return Fault(
        {"owner": owner, "names": name, "story": f"{story} {doubt}".strip()},
        packages=frozenset({parts(run)[-1][0]}),
        key=name,
        remedies=(Remedy(install=(upgrade,)), *remedies) if upgrade and not edit else remedies,
        severity="note" if is_idle else "warning" if doubt or not setting.certain else None,
        location=setting.location,
    )


def _taken(run: Run, name: str, known: Vocabulary) -> bool:
    setting = run.options[name]
    if setting.via == "attribute" or name in known.options or name in (run.own_options or ()):
        return True
    if run.framework == "verl":
        return setting.prefix.startswith("+") or hydra.takes(run, name, known)
    if setting.via == "keyword":
        return _unsloth(run) and name.startswith(_UNSLOTH_OPTIONS)
    names = [*known.options, *(run.own_options or ())]
    # argparse takes the start of a flag, and transformers adds --no_NAME.
    abbreviated = setting.via == "flag" and any(each.startswith(name.removeprefix("no_")) for each in names)
    return abbreviated or name in _PARSER_KEYS


def _is_ignored(facts: Facts, run: Run, setting: Setting) -> bool:
    return "trl" in (run.framework, run.extends) and trl.ignores_unknown(facts, run, setting)


def _resembles_a_setting(facts: Facts, name: str) -> bool:
    """Whether it may be a slip for an option of the trainer or the model, whose loss changes the run."""
    known = schema(facts)
    settings = [each for each in known.options if not each.startswith("dataset_")] if known else []
    return bool(difflib.get_close_matches(name, settings, n=1, cutoff=0.8))


def _unsloth(run: Run) -> bool:
    return bool((setting := run.get("unsloth")) and setting.value)


def _history(run: Run, name: str) -> tuple[str, list[str]]:
    """The package that had or will have this option, and in which releases."""
    sources: list[Part] = list(parts(run, script=run.options[name].via != "keyword"))
    for package, entry in reversed(sources):
        if releases := list(releases_with(package, entry, name)):
            return package, releases
    return "", []


def option_story(facts: Facts, package: str, releases: list[str]) -> tuple[str, str | None]:
    """When the option came or went, and the range to install if it is still to come."""
    if not releases or parse_version(facts.version(package)) is None:
        return "", None
    if later := [each for each in releases if within(facts.version(package), f"<{each}") is not False]:
        return f"It arrived in {package} {later[0]}.", f"{package}>={later[0]}"
    return f"It was removed after {package} {releases[-1]}.", None


def _doubt(facts: Facts, run: Run, setting: Setting, *, hidden: bool, exact: bool) -> str:
    """Why the option may not stop the run after all."""
    if hidden:
        return "It still works if your script declares it."
    if _unsloth(run):
        return "Some releases of Unsloth drop such an option, and others pass it on."
    if _is_ignored(facts, run, setting):
        return "This release does not refuse it: the run goes on without the setting."
    return "" if exact else "A build from source may differ from the releases that were compared."


@run_check
def missing(view: RunView) -> Iterator[Fault]:
    """Other mandatory keys belong to parts that are off by default."""
    run = view.run
    verl = run.framework == "verl"
    name, example = ("actor_rollout_ref.rollout.name", "vllm") if verl else ("output_dir", "runs/grpo")
    # A script that is out of sight may give the value itself.
    if (run.own_options is not None or run.scripts) and view.option(name, None) == "???":
        yield view.fault(run.location, name=name, edit=view.spell(name, example))


def invalid_choice(facts: Facts) -> Iterator[Fault | Unknown]:
    """As with a name, a dev build is taken to have a value that a release around it has."""
    package, entry = parts(facts.run)[-1] if facts.run and parts(facts.run) else ("", "")
    version = None if facts.site else parse_version(facts.version(package))
    releases = possible_releases(package, str(version)) if version else ()
    neighbours = [
        vocabulary(replace(facts, packages={package: Package(package, each)}), package, entry)
        for each in releases
    ]
    for outcome in _invalid_choice(facts):
        if isinstance(outcome, Unknown) or not any(_offers(each, outcome) for each in neighbours):
            yield outcome


def _offers(known: Vocabulary | None, fault: Fault) -> bool:
    declared = known.options.get(fault.key, {}) if known else {}
    return fault.values["value"] in (declared.get("members") or declared.get("choices") or ())


@run_check
def _invalid_choice(view: RunView) -> Iterator[Fault]:
    known = schema(view.facts)
    for name, setting in view.run.options.items():
        declared = known.options.get(name, {}) if known and name not in (view.run.own_options or ()) else {}
        # argparse holds only the command line to its choices, not a default that a recipe sets.
        valid = declared.get("members") or (declared.get("choices") if setting.via == "flag" else None)
        bare_no = setting.via == "file" and setting.value is False  # YAML reads `no` as false
        text = isinstance(setting.value, str) and setting.value and setting.via != "attribute"
        if valid and setting.known and (bare_no or text) and setting.value not in valid:
            words = [str(each) for each in valid if each is not None]
            guess = '"no"' if bare_no else difflib.get_close_matches(setting.value, words, n=1, cutoff=0)[0]
            view.certain = setting.certain and known is not None and known.exact
            edit = view.spell(name, guess)
            yield view.fault(
                setting.location, key=name, name=name, value=setting.value, valid=listed(words), edit=edit
            )
