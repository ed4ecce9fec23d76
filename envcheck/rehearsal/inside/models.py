"""`from_pretrained` loads a tiny random checkpoint of the same architecture, so no weights are needed."""

from __future__ import annotations

import copy
import hashlib
import importlib
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of, is_installed

from . import events, tiny
from .settings import scratch

_HUB_OPTIONS = ("cache_dir", "revision", "subfolder", "trust_remote_code")
_WEIGHT_FILE_OPTIONS = ("revision", "subfolder", "variant", "use_safetensors", "tp_plan", "max_memory")
_FLASH_MODULES = {"flash_attention_2": "flash_attn", "flash_attention_3": "flash_attn_interface"}
_QUANTIZING = ("quantization_config", "load_in_4bit", "load_in_8bit")


@after_import("transformers.modeling_utils", tested="transformers 4.49 to 5.27")
def _load_tiny_models(modeling: Any) -> None:
    @instead_of(modeling.PreTrainedModel, "from_pretrained")
    def load(original: Any, cls: Any, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        name = pretrained_model_name_or_path
        if name is None:
            return original(cls, name, *args, **kwargs)
        os.environ["FSDP_CPU_RAM_EFFICIENT_LOADING"] = "false"  # as distributed.py explains
        with events.during("model"):
            config = _config_of(cls, name, kwargs)
            _suit_to_the_cpu(kwargs, config)
            if getattr(config, tiny.MARK, False) and _has_weights(name):  # the run has saved it
                return original(cls, name, *args, **kwargs)
            folder, small = checkpoint(cls, config, str(name))
            if "config" in kwargs or cls.config_class is not type(config):
                kwargs["config"] = small
            for option in _WEIGHT_FILE_OPTIONS:
                kwargs.pop(option, None)
            loaded = original(cls, str(folder), *args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        model.name_or_path = model.config._name_or_path = str(name)
        events.passed("model", f"{name} loaded as a tiny {cls.__name__}.")
        return loaded

    @instead_of(modeling.PreTrainedModel, "_from_config")
    def build(original: Any, cls: Any, config: Any, **kwargs: Any) -> Any:
        _shrink(config, config.name_or_path or cls.__name__)
        _suit_to_the_cpu(kwargs, config)
        return original(cls, config, **kwargs)


@after_import("peft.peft_model", tested="peft 0.14 to 0.22")
def _load_adapters_without_weights(module: Any) -> None:
    @instead_of(module, "load_peft_weights")
    def load(original: Any, name: Any, *args: Any, **kwargs: Any) -> Any:
        if (Path(name) / tiny.MARK).exists():
            return original(name, *args, **kwargs)
        events.stand_in(f"The adapter {name} got new weights, since its own fit the real model.")
        return {}

    @instead_of(module.PeftModel, "save_pretrained")
    def save(original: Any, model: Any, save_directory: Any, *args: Any, **kwargs: Any) -> Any:
        saved = original(model, save_directory, *args, **kwargs)
        (Path(save_directory) / tiny.MARK).touch()
        return saved


def checkpoint(cls: Any, config: Any, name: str) -> tuple[Path, Any]:
    """The folder of the model's tiny twin, which every process shares, and its config."""
    import torch
    from transformers import GenerationConfig

    small = copy.deepcopy(config)
    _shrink(small, name)
    key = hashlib.sha256(f"{cls.__name__} {small.to_json_string()}".encode()).hexdigest()[:16]
    folder = scratch() / f"model-{key}"
    if folder.exists():
        return folder, small

    partial = folder.with_suffix(f".{os.getpid()}")
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            built = copy.deepcopy(small)
            built._attn_implementation = "eager"
            _save(_initialised(cls, built), small, partial)
    except ImportError:
        raise
    except Exception as error:
        events.annotate(error, ours=f"envcheck could not build a tiny {cls.__name__}.")
        raise
    with suppress(OSError, ValueError):  # many models have none
        GenerationConfig.from_pretrained(name).to_json_file(partial / "generation_config.json")
    try:
        partial.rename(folder)
    except OSError:  # another rank was first
        shutil.rmtree(partial)
    return folder, small


def _initialised(cls: Any, config: Any) -> Any:
    """Built whole, even while ZeRO-3 would shard a new model."""
    from transformers.integrations import deepspeed

    active, deepspeed._hf_deepspeed_config_weak_ref = deepspeed._hf_deepspeed_config_weak_ref, None
    try:
        return cls(config)
    finally:
        deepspeed._hf_deepspeed_config_weak_ref = active


def _save(model: Any, config: Any, folder: Path) -> None:
    """Not by save_pretrained, which writes on one rank only and waits for the others."""
    from safetensors.torch import save_file

    folder.mkdir(parents=True)
    named = model.state_dict()
    # From transformers 5, the names in the checkpoint decide those that are sent to vLLM and saved.
    if loading := sys.modules.get("transformers.core_model_loading"):
        named = loading.revert_weight_conversion(model, named)
    weights = {name: tensor.detach().clone().contiguous() for name, tensor in named.items()}
    save_file(weights, str(folder / "model.safetensors"), metadata={"format": "pt"})
    config.to_json_file(folder / "config.json")


def _shrink(config: Any, name: str) -> None:
    if not getattr(config, tiny.MARK, False):
        text = f"{name} was a tiny random model of the same architecture. Its weights were not read."
        events.stand_in(text, topic="model size", numbers=tiny.shrink(config))
        _mark(config)


def _mark(config: Any) -> None:
    setattr(config, tiny.MARK, True)
    for part in list(vars(config).values()):
        if hasattr(part, "to_diff_dict"):
            _mark(part)


def _config_of(cls: Any, name: Any, options: dict[str, Any]) -> Any:
    given = options.get("config")
    if hasattr(given, "to_diff_dict"):
        return given
    where = {key: options[key] for key in _HUB_OPTIONS if options.get(key) is not None}
    original = cls.config_class.from_pretrained
    return original(given or name, **where)


def _has_weights(name: Any) -> bool:
    return any(path.suffix in (".safetensors", ".bin") for path in Path(name).glob("*"))


def _suit_to_the_cpu(options: dict[str, Any], config: Any) -> None:
    """Take out what needs a GPU. An option whose package is missing stays, so that transformers says so."""
    import torch

    for name in ("dtype", "torch_dtype"):
        if options.get(name) == "auto" or str(options.get(name)).endswith("float16"):
            options[name] = torch.float32
    for part in (config, *vars(config).values()):
        for name in ("dtype", "torch_dtype"):
            if hasattr(part, "to_diff_dict") and vars(part).get(name):
                vars(part)[name] = torch.float32
    if options.get("device_map") is not None:
        options["device_map"] = "cpu"

    if options.pop("use_flash_attention_2", False):
        options["attn_implementation"] = "flash_attention_2"
    attention = options.get("attn_implementation") or vars(config).get("_attn_implementation_internal")
    if isinstance(attention, str) and attention not in ("eager", "sdpa") and _can_run(attention):
        events.stand_in(f"Attention was computed by torch, and not by {attention}.", topic="flash attention")
        options["attn_implementation"] = None
        config._attn_implementation = None

    quantized = [name for name in _QUANTIZING if options.get(name)]
    method = str(getattr(options.get("quantization_config"), "quant_method", "bits_and_bytes")).lower()
    if quantized and (is_installed("bitsandbytes") or "bits" not in method):
        events.stand_in("The model was not quantized.", topic="quantization")
        for name in quantized:
            del options[name]
    elif quantized:
        original = importlib.import_module
        original("bitsandbytes")


def _can_run(attention: str) -> bool:
    """Whether the package behind this attention is there. It is really imported, which shows a bad build."""
    if "/" in attention:
        return is_installed("kernels")
    module = _FLASH_MODULES.get(attention)
    if module and is_installed(module):
        original = importlib.import_module
        original(module)
        return True
    if module:
        import transformers

        # From 5.0 transformers takes a kernel from the Hub in its place.
        return is_installed("kernels") and not transformers.__version__.startswith("4.")
    return attention == "flex_attention"
