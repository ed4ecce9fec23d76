"""Whose trainer a command starts, and with which options."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from envcheck.catalog.frameworks import Framework, framework_of_recipe, framework_told_by
from envcheck.catalog.vocabulary import vocabulary
from envcheck.launch.documents import Document
from envcheck.launch.files import Files
from envcheck.launch.frameworks.command_line import (
    Training,
    nested_options,
    read_flags_and_recipe,
    recipe_options,
    script_of,
)
from envcheck.launch.frameworks.registry import framework_modules
from envcheck.launch.frameworks.verl import read_hydra_command
from envcheck.launch.hydra import is_override
from envcheck.launch.launchers import Launch
from envcheck.launch.python.objects import Symbol
from envcheck.launch.python.parsers import Invocation
from envcheck.launch.python.script import Script, read_script
from envcheck.records.facts import Facts
from envcheck.records.run import Location, Run, Setting
from envcheck.shell.values import HOLE

_GRPO_OPTIONS = {"num_generations", "max_completion_length", "reward_funcs", "use_vllm"}
# R1-V and its descendants take these, and bring a GRPO trainer of their own.
_FORK_OPTION = re.compile(r"\w*(?:pixels|freeze_|image_|video_|vision_)\w*")


def read_training(launch: Launch, files: Files, facts: Facts) -> list[Training]:
    """At least one. A Python script may train several times; the run that we are asked about is first."""
    claims = (module.read_command(launch, files, facts) for module in framework_modules())
    claimed = next(filter(None, claims), None)
    command = launch.command

    def started(run: Run) -> Run:
        variables = {**command.variables, **run.variables}
        return replace(run, variables=variables, location=run.location or command.location)

    trainings = [claimed] if claimed else _unclaimed(launch, files, facts)
    return [replace(each, run=started(each.run)) for each in trainings]


def read_unlaunched(files: Files, facts: Facts, variables: Mapping[str, Setting]) -> list[Run]:
    """The runs of the Python scripts and recipes that no command starts. There is at least one."""
    recipes: Sequence[Document | None] = files.of_kind("recipe") or [None]
    return [run for recipe in recipes for run in _unlaunched(recipe, files, facts, variables)]


def read_scripts_alone(documents: Sequence[Document], files: Files, facts: Facts) -> list[Run]:
    """The runs that these Python files set up when they are given no options."""
    invocation = Invocation(default=partial(_default, facts))
    scripts = (script for document in documents for script in read_script(document, files, invocation))
    return [script.run for script in scripts if script.trains and script.run.entry]


def _unlaunched(
    recipe: Document | None, files: Files, facts: Facts, variables: Mapping[str, Setting]
) -> list[Run]:
    at = Location(str(recipe.path)) if recipe else None
    if recipe and (owner := framework_of_recipe(recipe.keys)):
        run = Run(owner.name, owner.grpo_entry, at, options=nested_options(recipe), options_whole=True)
        return [replace(run, own_options=frozenset(), variables=variables, start=at)]
    told = framework_told_by(recipe.keys) if recipe else None
    if recipe and told and any(name.endswith(".") for name in told.telling_options):
        # Its options are dotted keys.
        return [Run(*_framework_and_entry(told), options=recipe.keys, variables=variables, start=at)]
    options, recipe_variables = recipe_options(recipe)
    invocation = Invocation(
        options, bool(recipe), None, {**variables, **recipe_variables}, partial(_default, facts)
    )
    scripts = [
        each for document in files.of_kind("python") for each in read_script(document, files, invocation)
    ]
    scripts.sort(key=lambda each: (each.run.entry != "GRPOConfig", not each.trains, not each.run.loads))
    first, *rest = scripts or [Script()]
    runs = [first.run, *(each.run for each in rest if each.run.entry)]
    if recipe and not first.trains:
        framework, entry = _guess(str(recipe.path), options)
        run = replace(first.run, framework=framework, entry=entry, options=options, options_whole=True)
        runs = [replace(run, location=at, start=at, policy_in_sight=False)]
    return [replace(run, variables={**invocation.variables, **run.variables}) for run in runs]


def _unclaimed(launch: Launch, files: Files, facts: Facts) -> list[Training]:
    """The command is none of a known framework's own: it runs the user's script, or does not train."""
    # A Hydra program that is in sight may be a TRL script, whose Python tells more than its overrides.
    if any(map(is_override, launch.arguments)) and not script_of(launch, files):
        return [read_hydra_command(launch, files)]
    training = read_flags_and_recipe(launch, files)
    if launch.launcher is None:
        return [training]
    run = training.run
    if document := script_of(launch, files):
        variables = {**launch.command.variables, **run.variables}
        invocation = Invocation(
            run.options, run.options_whole, training.arguments, variables, partial(_default, facts)
        )
        runs = [_with_flags(script, run) for script in read_script(document, files, invocation)]
    else:
        files.miss(launch.program, launch.command.location)
        runs = [_by_flags_alone(launch, run)]
    return [replace(training, run=each) for each in runs]


def _with_flags(script: Script, flags: Run) -> Run:
    found = replace(script.run, variables={**flags.variables, **script.run.variables})
    if script.takes_flags:
        return replace(found, location=None, open_ended=flags.open_ended and found.own_options is not None)
    if found.entry:
        return found
    # Its trainer is out of sight, or its own. The flags may still tell the model and the precision.
    return replace(found, options=flags.options)


def _by_flags_alone(launch: Launch, flags: Run) -> Run:
    framework, entry = _guess(launch.program, flags.options)
    run = replace(flags, framework=framework, entry=entry, policy_in_sight=False)
    # An unknown trainer's defaults are its own.
    return run if framework else replace(run, options_whole=False, open_ended=False)


def _guess(name: str, options: Mapping[str, Setting]) -> tuple[str | None, str | None]:
    """For a script that is out of sight, such as open-r1's, going by its name and its options."""
    if told := framework_told_by(options):
        return _framework_and_entry(told)
    other_method = re.search(r"rloo|dpo|ppo|nash|xpo|gkd|gold|sft", name.rpartition("/")[2], re.IGNORECASE)
    is_grpo = "grpo" in name.rpartition("/")[2].lower() or (
        _GRPO_OPTIONS & options.keys() and not other_method
    )
    if is_grpo and ({"output_dir", "model_name_or_path", "per_device_train_batch_size"} & options.keys()):
        return None if any(map(_FORK_OPTION.fullmatch, options)) else "trl", "GRPOConfig"
    return None, "TrainingArguments" if "per_device_train_batch_size" in options else None


def _framework_and_entry(told: Framework) -> tuple[str, str | None]:
    """Option names alone do not tell a framework from forks that keep its version."""
    return (
        (told.name, told.grpo_entry) if told.grpo_entry and not told.forks_keep_version else ("other", None)
    )


def _default(facts: Facts, kind: Symbol, name: str) -> Any:
    if kind.root == "trl":
        own = [("trl", kind.name), ("transformers", "TrainingArguments")]
        parts = [("trl", "GRPOConfig script")] if kind.name in ("ModelConfig", "ScriptArguments") else own
    else:
        parts = [("transformers", kind.name)] if kind.name.endswith("TrainingArguments") else []
    for part in parts:
        declared = vocabulary(facts, *part)
        if declared is None or name in declared.options:
            return declared.options[name].get("default", HOLE) if declared else HOLE
    return HOLE
