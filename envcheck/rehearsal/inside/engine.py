"""vLLM checks its arguments against the real model. Then it runs a tiny one briefly, on one rank."""

from __future__ import annotations

import copy
import os
import re
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of
from envcheck.on_cpu.vllm_releases import TESTED

from . import events, failures, tiny
from .settings import NEW_TOKENS, REAL_TENSOR_PARALLEL, scratch

_LONGEST_CONTEXT = 16384
_MEDIA_TOKEN = re.compile(r"(image|video|audio|vision\w*)_token_(id|index)")
_BANNED_TOKENS = "ENVCHECK_BANNED_TOKENS"  # for the engine's own processes
_ONE_RANK = dict.fromkeys(("tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size"), 1)
_FOR_THE_CPU = {
    **_ONE_RANK,
    "load_format": "dummy",
    "quantization": None,
    "speculative_config": None,
    "enable_expert_parallel": False,
    "cpu_offload_gb": 0,
    "swap_space": 0,
    "device": "cpu",
}


class _Model:
    is_real = False  # while the arguments are checked


@after_import("vllm.transformers_utils.config", tested=TESTED)
def _read_tiny_configs(module: Any) -> None:
    @instead_of(module, "get_config")
    def get_config(original: Any, *args: Any, **kwargs: Any) -> Any:
        config = original(*args, **kwargs)
        if not (_Model.is_real or getattr(config, tiny.MARK, False)):
            tiny.shrink(config)
        media = {value for name, value in config.to_dict().items() if _MEDIA_TOKEN.fullmatch(name)}
        os.environ[_BANNED_TOKENS] = " ".join(str(token) for token in media if isinstance(token, int))
        return config


@after_import("vllm.engine.arg_utils", tested=TESTED)
def _check_then_shrink(module: Any) -> None:
    @instead_of(module.EngineArgs, "create_engine_config")
    def create(original: Any, given: Any, *args: Any, **kwargs: Any) -> Any:
        with events.during("rollout"):
            real = copy.deepcopy(given)
            _set(real, {"device": "cpu", "quantization": None, "load_format": "dummy"})
            _Model.is_real = True
            try:
                checked = original(real, *args, **kwargs)
                parallel, noted = copy.copy(checked.parallel_config), scratch() / REAL_TENSOR_PARALLEL
                parallel.tensor_parallel_size = (
                    int(noted.read_text()) if noted.exists() else given.tensor_parallel_size
                )
                checked.model_config.verify_with_parallel_config(parallel)
            finally:
                _Model.is_real = False
            context = min(checked.model_config.max_model_len, _LONGEST_CONTEXT)
            _set(given, {**_FOR_THE_CPU, "max_model_len": context, "max_num_seqs": 32})
            _set(given, {"max_num_batched_tokens": max(context, 32)})
            events.stand_in(
                "vLLM ran on the CPU, on one rank, with no kernel, cache, quantization or sleep mode.",
                topic="engine",
            )
            return original(given, *args, **kwargs)


def _set(arguments: Any, values: dict[str, Any]) -> None:
    vars(arguments).update({name: value for name, value in values.items() if name in vars(arguments)})


@after_import(
    "vllm.v1.engine.processor", "vllm.v1.engine.input_processor", "vllm.engine.llm_engine", tested=TESTED
)
def _generate_briefly(module: Any) -> None:
    def take_request(original: Any, *args: Any, **kwargs: Any) -> Any:
        events.stand_in(f"Completions had at most {NEW_TOKENS} tokens.")
        for sampling in (*args, *kwargs.values()):
            if type(sampling).__name__ == "SamplingParams":
                sampling.max_tokens, sampling.min_tokens = (
                    min(sampling.max_tokens or NEW_TOKENS, NEW_TOKENS),
                    0,
                )
                sampling.seed = None  # a CPU's generator cannot be wound back, as vLLM does with a seeded one
                for name in ("guided_decoding", "structured_outputs"):
                    if getattr(sampling, name, None):
                        events.stand_in("The completions were not held to the grammar that the run gives.")
                        setattr(sampling, name, None)
        with events.during("rollout"):
            return original(*args, **kwargs)

    for owner, method in (
        ("Processor", "process_inputs"),
        ("InputProcessor", "process_inputs"),
        ("LLMEngine", "add_request"),
    ):
        if owner in vars(module) and vars(module)[owner].__module__ == module.__name__:
            instead_of(vars(module)[owner], method)(take_request)


@after_import("trl.scripts.vllm_serve", tested="TRL 0.18 and 1.13")
def _end_with_the_server(module: Any) -> None:
    """The server outlives its engine's process, and the trainer would wait minutes for it."""

    @instead_of(module, "llm_worker")
    def work(original: Any, *args: Any, **kwargs: Any) -> None:
        try:
            original(*args, **kwargs)
        except Exception as error:
            failures.report(error, stage="rollout")
            events.send("stopped")
            raise


@after_import("vllm.model_executor.layers.logits_processor", tested=TESTED)
def _write_only_text(module: Any) -> None:
    """An image's token in a completion would break the trainer's next pass."""

    @instead_of(module.LogitsProcessor, "forward")
    def forward(original: Any, *args: Any, **kwargs: Any) -> Any:
        logits = original(*args, **kwargs)
        if logits is not None:
            logits[..., list(map(int, os.environ.get(_BANNED_TOKENS, "").split()))] = -1e4
            events.passed("rollout", "vLLM generated completions.")
        return logits
