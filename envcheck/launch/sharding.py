"""DeepSpeed and FSDP: which config is in force, and what it says."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from envcheck.catalog.frameworks import framework_named
from envcheck.launch.accelerate import Accelerate
from envcheck.launch.configs import flatten
from envcheck.launch.files import Files
from envcheck.records.run import Location, Run, ScriptMistake, Setting
from envcheck.shell.values import is_known, number

# ms-swift's names for the configs that it ships.
_PRESET = re.compile(r"zero([0-3])(_offload)?")
_JSON_START = re.compile(r"(?:\s|//.*\n|#.*\n)*(?:\{|/\*)")
_OFFLOADS = {"offload_optimizer": "offload_optimizer", "offload_parameters": "offload_param"}


def with_sharding(run: Run, accelerate: Accelerate | None, files: Files, *, launched: bool) -> Run:
    """The trainer's `deepspeed` option outranks accelerate's config, as in TrainingArguments."""
    if (framework := framework_named(run.framework)) and framework.shards_itself:
        return run
    keys = accelerate.keys if accelerate else {}
    kind = keys.get("distributed_type")
    given = files.of_kind("deepspeed")
    option = run.options.get("deepspeed")
    if option and (option.value or not option.known):
        config = _config(option, files)
        run = replace(
            run,
            deepspeed=config,
            deepspeed_from="trainer",
            mistakes=(*run.mistakes, *_not_json(option, files)),
        )
        found = _of_config(config, {}) if config else {}
        found = (
            found if option.certain else {name: replace(each, certain=False) for name, each in found.items()}
        )
    elif kind and kind.value == "DEEPSPEED":
        named = keys.get("deepspeed_config.deepspeed_config_file")
        config = _config(named, files) if named else {}
        mistakes = (*run.mistakes, *(_not_json(named, files) if named else ()))
        run = replace(
            run, deepspeed=config, deepspeed_from="accelerate" if named else None, mistakes=mistakes
        )
        found = _of_config(config, keys) if config else {} if named else _of_accelerate(keys, kind)
    elif given and not (launched and run.options_whole):
        run = replace(run, deepspeed=given[0].keys)
        found = _of_config(given[0].keys, {})
    elif (run.options_whole or run.open_ended) and (
        bool(kind and kind.known) or accelerate.whole if accelerate else launched
    ):
        found = {"zero_stage": Setting("zero_stage", False, run.location)}
    else:
        found = {}
    if kind and kind.value == "FSDP":
        found["fsdp"] = replace(kind, value=True)
    elif "zero_stage" in found:
        fsdp = run.options.get("fsdp")
        found["fsdp"] = (
            replace(fsdp, value=bool(fsdp.value)) if fsdp else replace(found["zero_stage"], value=False)
        )
    return replace(run, settings={**run.settings, **found})


def _config(named: Setting, files: Files) -> Mapping[str, Setting]:
    if isinstance(named.value, dict):
        return flatten(named)
    given = files.of_kind("deepspeed")
    if document := files.named_by(named) or (given[0] if len(given) == 1 else None):
        if document.text and not document.keys:
            files.miss_named(named)
        return document.keys
    if preset := _PRESET.fullmatch(str(named.value)):
        zero: dict[str, object] = {"stage": int(preset[1])}
        for part in ("offload_optimizer", "offload_param")[: int(preset[1]) - 1 if preset[2] else 0]:
            zero[part] = {"device": "cpu"}
        return flatten(replace(named, value={"zero_optimization": zero}))
    files.miss_named(named)
    return {}


def _not_json(named: Setting, files: Files) -> Iterator[ScriptMistake]:
    """We read a config as YAML, which forgives a trailing comma or a comment. accelerate uses json.load."""
    document = files.named_by(named)
    if document and named.certain and is_known(document.text):
        try:
            json.loads(document.text, parse_int=str)
        except RecursionError:
            return
        except json.JSONDecodeError as error:
            if _JSON_START.match(document.text):  # a script may load YAML into a dict itself
                yield ScriptMistake("json", Location(str(document.path), error.lineno))


def _of_config(config: Mapping[str, Setting], accelerate: Mapping[str, Setting]) -> dict[str, Setting]:
    anywhere = next(iter(config.values()))
    stage = config.get("zero_optimization.stage") or replace(
        anywhere, name="zero_optimization.stage", value=0
    )
    if stage.value == "auto":
        stage = accelerate.get("deepspeed_config.zero_stage") or replace(stage, known=False)
    offloads = {name: config.get(f"zero_optimization.{key}.device") for name, key in _OFFLOADS.items()}
    return _settings(stage, offloads)


def _of_accelerate(keys: Mapping[str, Setting], kind: Setting) -> dict[str, Setting]:
    stage = keys.get("deepspeed_config.zero_stage") or replace(kind, value=2)  # DeepSpeedPlugin's default
    return _settings(
        stage, {name: keys.get(f"deepspeed_config.{key}_device") for name, key in _OFFLOADS.items()}
    )


def _settings(stage: Setting, offloads: Mapping[str, Setting | None]) -> dict[str, Setting]:
    value = number(str(stage.value))
    found = {"zero_stage": replace(stage, value=value, known=stage.known and value is not None)}
    for name, device in offloads.items():
        found[name] = replace(device or stage, value=bool(device and device.value in ("cpu", "nvme")))
    return found
