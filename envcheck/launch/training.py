"""Whose trainer a command starts, and with which options."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from envcheck.catalog.frameworks import Framework, framework_of_recipe, framework_told_by
from envcheck.catalog.vocabulary import vocabulary
from envcheck.launch.files import Files
from envcheck.launch.flags import Arguments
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
from envcheck.launch.python.script import read_script
from envcheck.records.facts import Facts
from envcheck.records.run import Location, Run, Setting
from envcheck.shell.values import HOLE

_GRPO_OPTIONS = {"num_generations", "max_completion_length", "reward_funcs", "use_vllm"}
# R1-V and its descendants take these, and bring a GRPO trainer of their own.
_FORK_OPTION = re.compile(r"\w*(?:pixels|freeze_|image_|video_|vision_)\w*")


def read_training(launch: Launch, files: Files, facts: Facts) -> Training:
    claims = (module.read_command(launch, files, facts) for module in framework_modules())
    training = next(filter(None, claims), None) or _unclaimed(launch, files, facts)
    run, command = training.run, launch.command
    run = replace(
        run, variables={**command.variables, **run.variables}, location=run.location or command.location
    )
    return replace(training, run=run)


def read_unlaunched(files: Files, facts: Facts, variables: Mapping[str, Setting]) -> Run:
    """The run of a Python script or a recipe that no command starts."""
    recipe = next(iter(files.of_kind("recipe")), None)
    if recipe and (owner := framework_of_recipe(recipe.keys)):
        at = Location(str(recipe.path))
        return Run(
            owner.name,
            owner.grpo_entry,
            at,
            options=nested_options(recipe),
            options_whole=True,
            own_options=frozenset(),
            variables=variables,
        )
    told = framework_told_by(recipe.keys) if recipe else None
    if recipe and told and any(name.endswith(".") for name in told.telling_options):
        # Its options are dotted keys.
        return Run(*_framework_and_entry(told), options=recipe.keys, variables=variables)
    options, recipe_variables = recipe_options(recipe)
    invocation = Invocation(
        options, bool(recipe), None, {**variables, **recipe_variables}, partial(_default, facts)
    )
    scripts = [read_script(document, files, invocation) for document in files.of_kind("python")]
    script = max(
        scripts,
        key=lambda each: (each.run.entry == "GRPOConfig", each.trains, bool(each.run.loads)),
        default=None,
    )
    run = script.run if script else Run()
    if recipe and not (script and script.trains):
        framework, entry = _guess(str(recipe.path), options)
        at = Location(str(recipe.path))
        run = replace(run, framework=framework, entry=entry, options=options, options_whole=True, location=at)
    return replace(run, variables={**invocation.variables, **run.variables})


def _unclaimed(launch: Launch, files: Files, facts: Facts) -> Training:
    """The command is none of a known framework's own: it runs the user's script, or does not train."""
    # A Hydra program that is in sight may be a TRL script, whose Python tells more than its overrides.
    if any(map(is_override, launch.arguments)) and not script_of(launch, files):
        return read_hydra_command(launch, files)
    training = read_flags_and_recipe(launch, files)
    if launch.launcher is None:
        return training
    return replace(training, run=_own_script(launch, training.run, training.arguments, files, facts))


def _own_script(launch: Launch, run: Run, arguments: Arguments, files: Files, facts: Facts) -> Run:
    if document := script_of(launch, files):
        variables = {**launch.command.variables, **run.variables}
        invocation = Invocation(
            run.options, run.options_whole, arguments, variables, partial(_default, facts)
        )
        script = read_script(document, files, invocation)
        found = replace(script.run, variables={**run.variables, **script.run.variables})
        if script.takes_flags:
            return replace(found, location=None, open_ended=run.open_ended and found.own_options is not None)
        if found.entry:
            return found
        # Its trainer is out of sight, or its own. The flags may still tell the model and the precision.
        return replace(found, options=run.options)
    framework, entry = _guess(launch.program, run.options)
    if framework is None:
        return replace(run, entry=entry, options_whole=False, open_ended=False)  # its defaults are its own
    return replace(run, framework=framework, entry=entry)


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
