"""Whose trainer a command starts, and with which options."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from envcheck.catalog.vocabulary import vocabulary
from envcheck.launch import accelerate
from envcheck.launch.configs import top_level
from envcheck.launch.dialects import VERL_ROOTS
from envcheck.launch.documents import Document
from envcheck.launch.files import Files
from envcheck.launch.flags import Arguments, read_flags
from envcheck.launch.hydra import is_override, read_overrides
from envcheck.launch.launchers import Launch
from envcheck.launch.python.objects import Symbol
from envcheck.launch.python.parsers import Invocation
from envcheck.launch.python.script import read_script
from envcheck.launch.verl import VERL_MAIN, read_verl
from envcheck.records.facts import Facts
from envcheck.records.run import Location, Run, Setting
from envcheck.shell.values import HOLE
from envcheck.versions import within

_TRL_SCRIPT = re.compile(r"(?:trl |(?:.*/)?trl[./]scripts[./])(grpo|rloo|sft|dpo|kto|reward)(?:\.py)?")
_OPENRLHF_MAIN = re.compile(r"(?:.*[./])?(train_[a-z_]+)(?:\.py)?")
_SWIFT_MAIN = re.compile(r"(?:swift |(?:.*/)?swift[./]cli[./])(rlhf|sft|pt)(?:\.py)?")
_GRPO_OPTIONS = {"num_generations", "max_completion_length", "reward_funcs", "use_vllm"}
# R1-V and its descendants take these, and bring a GRPO trainer of their own.
_FORK_OPTION = re.compile(r"\w*(?:pixels|freeze_|image_|video_|vision_)\w*")


@dataclass(frozen=True)
class Training:
    run: Run
    arguments: Arguments = field(default_factory=Arguments)
    accelerate_flags: Mapping[str, Setting] | None = None  # those that `trl` hands on


def read_training(launch: Launch, files: Files, facts: Facts) -> Training:
    overrides = [word.text.lstrip("+~") for word in launch.arguments if is_override(word)]
    # Another Hydra program may be a TRL script, whose Python then tells more than its overrides.
    is_hydra = any(text.startswith(VERL_ROOTS) for text in overrides) or (
        overrides and not _script_of(launch, files)
    )
    if is_hydra or VERL_MAIN.fullmatch(launch.program):
        training = Training(*read_verl(launch, files))
    else:
        training = _flags(launch, files, facts)
    run, command = training.run, launch.command
    run = replace(
        run, variables={**command.variables, **run.variables}, location=run.location or command.location
    )
    return replace(training, run=run)


def read_unlaunched(files: Files, facts: Facts, variables: Mapping[str, Setting]) -> Run:
    """The run of a Python script or a recipe that no command starts."""
    recipe = next(iter(files.of_kind("recipe")), None)
    if recipe and any(key.startswith(VERL_ROOTS) for key in recipe.keys):
        return Run("other", options=recipe.keys, variables=variables)
    options, recipe_variables = _recipe(recipe)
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


def _flags(launch: Launch, files: Files, facts: Facts) -> Training:
    arguments = read_flags(launch.arguments)
    trl_script = _TRL_SCRIPT.fullmatch(launch.program)
    recipe, recipe_seen = _find_recipe(launch, arguments, files)
    options, variables = _recipe(recipe)
    options |= {name: flag for name, flag in arguments.options.items() if name != "config"}
    run = Run(
        options=options,
        options_whole=arguments.whole and recipe_seen,
        open_ended=arguments.open_ended and recipe_seen,
        variables=variables,
    )
    if trl_script:
        return _trl_script(launch, trl_script[1], Training(run, arguments), facts)
    if swift := _SWIFT_MAIN.fullmatch(launch.program):
        return Training(replace(run, framework="swift", entry=swift[1], own_options=frozenset()), arguments)
    openrlhf = _OPENRLHF_MAIN.fullmatch(launch.program)
    if openrlhf and "openrlhf" in launch.program:
        return Training(
            replace(run, framework="openrlhf", entry=openrlhf[1], own_options=frozenset()), arguments
        )
    if openrlhf and {"pretrain", "micro_train_batch_size"} <= options.keys():
        return Training(replace(run, framework="openrlhf", entry=openrlhf[1]), arguments)
    if launch.launcher is None:  # LLaMA-Factory, whose recipe may be followed by key=value
        run = replace(run, options={**options, **read_overrides(arguments.positional)[0].options})
        return Training(
            replace(run, framework="other" if launch.program.endswith(" train") else None), arguments
        )
    return Training(_own_script(launch, run, arguments, files, facts), arguments)


def _trl_script(launch: Launch, name: str, training: Training, facts: Facts) -> Training:
    entry = "RewardConfig" if name == "reward" else f"{name.upper()}Config"
    run = replace(training.run, framework="trl", entry=entry, own_options=frozenset())
    # Until 0.29, only `trl sft` handed its other flags on to accelerate.
    hands_on = within(facts.version("trl"), ">=0.18" if name == "sft" else ">=0.29") is not False
    if launch.launcher or not hands_on:
        # In these releases the script lets any flag pass, for the sake of `trl`'s accelerate flags.
        tolerant = within(facts.version("trl"), ">=0.22,<1") is not False
        run = replace(run, own_options=None) if tolerant else run
        return replace(training, run=run, accelerate_flags=None if launch.launcher else {})
    handed_on = {key: option for key, option in run.options.items() if accelerate.FLAG.fullmatch(key)}
    options = {key: option for key, option in run.options.items() if key not in handed_on}
    return replace(training, run=replace(run, options=options), accelerate_flags=handed_on)


def _script_of(launch: Launch, files: Files) -> Document | None:
    path = launch.program.replace(".", "/") + ".py" if launch.is_module else launch.program
    document = files.find(path, launch.command.location.file)
    return document if document and document.kind == "python" else None


def _own_script(launch: Launch, run: Run, arguments: Arguments, files: Files, facts: Facts) -> Run:
    if document := _script_of(launch, files):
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
    if "rlhf_type" in options:
        return "swift", "rlhf"
    if "finetuning_type" in options:
        return "other", None  # LLaMA-Factory
    other_method = re.search(r"rloo|dpo|ppo|nash|xpo|gkd|gold|sft", name.rpartition("/")[2], re.IGNORECASE)
    is_grpo = "grpo" in name.rpartition("/")[2].lower() or (
        _GRPO_OPTIONS & options.keys() and not other_method
    )
    if is_grpo and ({"output_dir", "model_name_or_path", "per_device_train_batch_size"} & options.keys()):
        return None if any(map(_FORK_OPTION.fullmatch, options)) else "trl", "GRPOConfig"
    return None, "TrainingArguments" if "per_device_train_batch_size" in options else None


def _find_recipe(launch: Launch, arguments: Arguments, files: Files) -> tuple[Document | None, bool]:
    """The recipe, and whether every one that is named was found."""
    positional = (
        word.text for word in arguments.positional if word.text.endswith((".yaml", ".yml", ".json"))
    )
    name = arguments.text("config") or next(positional, None)
    if name is None:
        return None, True
    given = files.of_kind("recipe")
    recipe = files.find(name, launch.command.location.file) or (given[0] if len(given) == 1 else None)
    return recipe, bool(recipe and recipe.keys)


def _recipe(recipe: Document | None) -> tuple[dict[str, Setting], dict[str, Setting]]:
    """Its options, and the variables in its `env`."""
    keys = recipe.keys if recipe else {}
    variables = {
        key[4:]: replace(item, name=key[4:], value=str(item.value))
        for key, item in keys.items()
        if key.startswith("env.")
    }
    return top_level({key: item for key, item in keys.items() if not key.startswith("env.")}), variables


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
