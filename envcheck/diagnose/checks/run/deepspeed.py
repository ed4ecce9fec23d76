"""A DeepSpeed config against the trainer's options and accelerate's."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from math import isclose

from envcheck.catalog.tables import table
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, Unsettled, run_check
from envcheck.records.run import Setting

# What HfTrainerDeepSpeedConfig.trainer_config_process compares.
_TRAINER_OPTIONS = {
    "train_micro_batch_size_per_gpu": "per_device_train_batch_size",
    "gradient_accumulation_steps": "gradient_accumulation_steps",
    "gradient_clipping": "max_grad_norm",
    "optimizer.params.lr": "learning_rate",
    "optimizer.params.eps": "adam_epsilon",
    "optimizer.params.weight_decay": "weight_decay",
    "scheduler.params.warmup_max_lr": "learning_rate",
}
_DERIVED = ("train_batch_size", "optimizer.params.betas", "bf16.enabled", "fp16.enabled")
_BATCHES = {"train_batch_size", "train_micro_batch_size_per_gpu"}
_DEVICES = ("none", "cpu", "nvme", "auto")
_INLINE = ("gradient_accumulation_steps", "gradient_clipping")

# What DeepSpeedPlugin._deepspeed_config_checks refuses beside a config file.
_SHADOWED = (
    "mixed_precision",
    *(f"deepspeed_config.{name}" for name in (*_INLINE, "zero_stage", "zero3_save_16bit_model")),
    *(
        f"deepspeed_config.offload_{what}_{how}"
        for what in ("optimizer", "param")
        for how in ("device", "nvme_path")
    ),
)


def _trainer_value(view: RunView, key: str) -> tuple[str, object]:
    """The trainer's side of a key, and what to call it."""
    if key == "train_batch_size":
        each = view.number("per_device_train_batch_size") * view.number("gradient_accumulation_steps")
        return "processes x per_device_train_batch_size x gradient_accumulation_steps", each * view.count(
            "processes"
        )
    if key == "optimizer.params.betas":
        return "adam_beta1 and adam_beta2", [view.option("adam_beta1"), view.option("adam_beta2")]
    if key in _DERIVED:
        name = key.removesuffix(".enabled")
        on = view.option(name)
        if on is None and name == "bf16" and view.run.framework == "trl":
            on = not view.option("fp16")  # TRL's default
        return name, bool(on or view.option(f"{name}_full_eval"))
    return _TRAINER_OPTIONS[key], view.option(_TRAINER_OPTIONS[key])


def _same(left: object, right: object) -> bool:
    try:
        return isclose(float(str(left)), float(str(right)))  # YAML leaves 1e-6 a string
    except ValueError:
        return left == right


def _config(view: RunView) -> dict[str, Setting]:
    run = view.run
    if run.deepspeed:
        return dict(run.deepspeed)
    inline = {key: run.accelerate.get(f"deepspeed_config.{key}") for key in _INLINE}
    return {key: setting for key, setting in inline.items() if setting}


@run_check
def mismatch(view: RunView) -> Iterator[Fault]:
    config, pairs, missing = _config(view), [], None
    for key in (*_TRAINER_OPTIONS, *_DERIVED):
        setting = config.get(key)
        if setting is None or not setting.known or setting.value in ("auto", None):
            continue
        try:
            name, value = _trainer_value(view, key)
        except Unsettled as unsettled:
            missing = unsettled
            continue
        if not _same(view.value(setting, key), value):
            pairs.append((key, setting, f"{key} is {setting.value}, but {name} is {value}"))
    if pairs:
        # A config that no file names may not be the one in use.
        view.certain &= bool(view.run.deepspeed_from or not view.run.deepspeed)
        keys, texts = ", ".join(pair[0] for pair in pairs), "; ".join(pair[2] for pair in pairs)
        yield view.fault(pairs[0][1].location, keys=keys, differences=texts)
    elif missing:
        raise missing


@run_check
def shadowed(view: RunView) -> Iterator[Fault]:
    run = view.run
    if run.deepspeed_from == "accelerate":
        # The launcher's flags are not held to this, only its config file.
        names = [name for name in _SHADOWED if name in run.accelerate and run.accelerate[name].via == "file"]
        if names:
            yield view.fault(run.accelerate[names[0]].location, names=", ".join(names))


@run_check
def contradiction(view: RunView) -> Iterator[Fault]:
    """What DeepSpeedConfig refuses of a config by itself."""
    config = {key: setting.value for key, setting in view.run.deepspeed.items() if setting.known}
    stage, ratio = (
        config.get("zero_optimization.stage"),
        config.get("zero_optimization.offload_optimizer.ratio"),
    )
    found = {}
    if config.get("bf16.enabled") is True and config.get("fp16.enabled") is True:
        found["fp16.enabled"] = "bf16 and fp16 are both enabled", 'Set both to "auto".'
    if isinstance(stage, int) and not 0 <= stage <= 3:
        found["zero_optimization.stage"] = f"ZeRO has no stage {stage}", "Use a stage from 0 to 3."
    if isinstance(ratio, float) and ratio < 1 and stage in (0, 1, 2):
        found["zero_optimization.offload_optimizer.ratio"] = (
            "partial offloading needs stage 3",
            "Remove the ratio.",
        )
    for key, value in config.items():
        if re.fullmatch(r"zero_optimization\.offload_\w+\.device", key) and value not in _DEVICES:
            found[key] = f"{key} is not none, cpu or nvme", 'Set it to "cpu", or to "none".'
    for key in view.run.deepspeed:
        group, word, *_ = [*key.split("."), ""]
        # A name that is near none of these may be of an older or a later release.
        if group == "zero_optimization" and word not in (names := table("values")["zero_optimization"]):
            for near in get_close_matches(word, names, n=1, cutoff=0.9):
                found[key] = f"zero_optimization has no key {word}", f"Write {near} in place of {word}."
    for key, (why, fix) in found.items():
        yield view.fault(view.run.deepspeed[key].location, key=key, why=why, fix=fix)


@run_check
def no_batch_size(view: RunView) -> Iterator[Fault]:
    run = view.run
    first = next(iter(run.deepspeed.values()), None)
    if first and first.via == "file" and run.deepspeed_from and not _BATCHES & run.deepspeed.keys():
        yield view.fault(first.location)
