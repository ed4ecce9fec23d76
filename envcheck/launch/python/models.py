"""How a Python script loads its models, and what that says of the policy."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from envcheck.launch.python.objects import Record, Symbol, is_dict, plain, truth
from envcheck.records.run import Engine, ModelLoad, Setting
from envcheck.shell.values import HOLE, setting

_MODEL_CLASS = re.compile(r"(?!PeftModel)\w*(?:Model|For[A-Z])\w*(?<!Config)")
_MODEL_KEYWORDS = {"device_map", "attn_implementation", "torch_dtype", "dtype", "quantization_config"}
_WRAPPERS = ("get_peft_model", "prepare_model_for_kbit_training")


def loads(
    calls: Sequence[Record],
    trainer: Record | None,
    config: Record | None,
    is_config: Callable[[Record], bool],
) -> tuple[ModelLoad, ...]:
    def sets_up(call: Record) -> bool:
        return is_config(call) or _path(call).endswith((".Accelerator", ".HfDeepSpeedConfig"))

    found, policy = [], _policy(calls, trainer)
    # With no set-up in sight, it may happen anywhere.
    after_setup = False if any(map(sets_up, calls)) else None
    for call in calls:
        if sets_up(call):
            after_setup = True
        elif _is_load(call) and not _is_unsloth(call):
            load = ModelLoad(call.at, call.settings(), after_setup, certain=call.certain, whole=call.whole)
            found.append(replace(load, of_policy=any(call is each for each in policy)))
    if trainer and (keywords := _trainer_keywords(trainer, config)):
        found.append(
            ModelLoad(
                keywords.at,
                keywords.settings(),
                True,
                by_trainer=True,
                certain=trainer.certain,
                whole=keywords.whole,
            )
        )
    return tuple(found)


def policy_settings(
    calls: Sequence[Record], trainer: Record | None, config: Record | None
) -> dict[str, Setting]:
    """Every setting here has a location, which marks it as the script's word and not a default."""
    chain = _policy(calls, trainer)
    load = next(filter(_is_load, chain), None) or (trainer and _trainer_keywords(trainer, config))
    if not load:
        return {}
    name = (
        load.arguments[0]
        if load.arguments
        else load.get("pretrained_model_name_or_path") or load.get("model_name")
    )
    values = {
        "model": name or HOLE,
        "model_dtype": load.get("dtype") or load.get("torch_dtype") or HOLE,
        "attention": HOLE if _is_unsloth(load) else _attention(load),
        "quantization": _quantization(load, trainer),
        "device_map": _is_set(load.get("device_map")),
        **_adapters(chain, trainer),
    }
    if _is_unsloth(load):
        values |= _unsloth_vllm(load)
    keywords = {
        "model_dtype": ("dtype", "torch_dtype"),
        "attention": ("attn_implementation",),
        "device_map": ("device_map",),
    }
    return {
        key: setting(
            key,
            plain(value),
            next((load.fields[k].location for k in keywords.get(key, ()) if k in load.fields), None)
            or load.at,
        )
        for key, value in values.items()
    }


def policy_in_sight(calls: Sequence[Record], trainer: Record | None) -> bool:
    """Whether the call that loads the policy is among these, or is left to the trainer."""
    return bool(trainer and _is_name(_model_of(trainer))) or any(map(_is_load, _policy(calls, trainer)))


def unsloth_engine(calls: Sequence[Record], trainer: Record | None) -> Engine | None:
    load = next(filter(_is_load, _policy(calls, trainer)), None)
    if not (load and _is_unsloth(load) and truth(load.get("fast_inference"))):
        return None
    options = {
        name: replace(each, certain=each.certain and load.certain) for name, each in load.settings().items()
    }
    return Engine(_path(load).split(".")[-2], load.at, options, load.whole)


def _policy(calls: Sequence[Record], trainer: Record | None) -> list[Record]:
    """The calls that made the trainer's model, or else all that could have."""
    chain = list(_wrapped(_model_of(trainer))) if trainer else []
    if (trainer and _is_name(_model_of(trainer))) or any(map(_is_load, chain)):
        return chain
    return [call for call in calls if _is_load(call) or _path(call).endswith(_WRAPPERS)]


def model_form(trainer: Record) -> str | None:
    model = _model_of(trainer)
    chain = list(_wrapped(model))
    if not chain:
        return "name" if _is_name(model) else None
    if any(_path(call).endswith("get_peft_model") or "PeftModel" in _path(call) for call in chain):
        return "peft"
    return (
        "model" if _is_load(chain[-1]) and not {"adapter", "peft_config"} & chain[-1].fields.keys() else None
    )


def _path(call: Record) -> str:
    return call.made_by.path if call.made_by else ""


def _is_load(call: Record) -> bool:
    *_, owner, method = ["", *_path(call).split(".")]
    if method != "from_pretrained":
        return False
    return bool(_MODEL_KEYWORDS & call.fields.keys() if owner == "unknown" else _MODEL_CLASS.fullmatch(owner))


def _is_unsloth(call: Record) -> bool:
    return _path(call).startswith("unsloth.")


def _is_name(model: Any) -> bool:
    return isinstance(model, str) and model != HOLE


def _is_set(value: Any) -> Any:
    return False if value is None else HOLE if value == HOLE or isinstance(value, Symbol) else True


def _model_of(trainer: Record) -> Any:
    return trainer.arguments[0] if trainer.arguments else trainer.get("model")


def _wrapped(model: Any) -> Iterator[Record]:
    """A model, and each one inside it."""
    while isinstance(model, Record):
        yield model
        model = _model_of(model) if "peft" in _path(model).lower() else None


def _trainer_keywords(trainer: Record, config: Record | None) -> Record | None:
    """What TRL passes to from_pretrained when it is given a model's name."""
    model = _model_of(trainer)
    if not (config and isinstance(model, str) and _path(trainer).startswith("trl.")):
        return None
    given = config.get("model_init_kwargs")
    if given is None and model == HOLE:
        return None
    keywords = given if is_dict(given) else Record(trainer.at, whole=given is None)
    return replace(keywords, arguments=[model])


def _attention(load: Record) -> Any:
    if load.get("use_flash_attention_2") is True:
        return "flash_attention_2"
    return load.get("attn_implementation") or load.get("_attn_implementation") or "sdpa"


def _quantization(load: Record, trainer: Record | None) -> Any:
    config = load.get("quantization_config") or (
        trainer.fields.get("quantization_config") and trainer.get("quantization_config") if trainer else None
    )
    source = config if isinstance(config, Record) else load
    # Unsloth loads in 4 bits unless it is told otherwise.
    by_default = _is_unsloth(load) and not any(
        map(load.get, ("load_in_8bit", "load_in_16bit", "full_finetuning"))
    )
    asked = {"4bit": truth(source.get("load_in_4bit", by_default)), "8bit": truth(source.get("load_in_8bit"))}
    unknown = None in asked.values() or config is not None
    return next((bits for bits, chosen in asked.items() if chosen), HOLE if unknown else False)


def _adapters(chain: Sequence[Record], trainer: Record | None) -> dict[str, Any]:
    config = trainer.get("peft_config") if trainer else HOLE
    for call in chain:
        if _path(call).endswith("get_peft_model"):
            config = call if _is_unsloth(call) else [*call.arguments[1:], call.get("peft_config", HOLE)][0]
            if not call.certain:
                config = HOLE
        elif "PeftModel" in _path(call) or "adapter" in call.fields:
            return {"lora": True, "lora_rank": HOLE}
    if not isinstance(config, Record):
        return {"lora": _is_set(config), "lora_rank": HOLE}
    return {
        "lora": True,
        "lora_rank": config.get("r", 16 if _is_unsloth(config) else 8),
        "lora_targets": config.get("target_modules") or HOLE,
    }


def _unsloth_vllm(load: Record) -> dict[str, Any]:
    """Unsloth starts vLLM itself, beside the model, and turns use_vllm on for the trainer."""
    fast = truth(load.get("fast_inference"))
    if not fast:
        return {} if fast is False else {"vllm": HOLE}
    return {
        "vllm": True,
        "vllm_mode": "colocate",
        "vllm_dtype": load.get("dtype") or HOLE,
        "vllm_memory": load.get("gpu_memory_utilization", HOLE),
        "vllm_max_model_len": load.get("max_seq_length", HOLE),
        "tensor_parallel": 1,
    }
