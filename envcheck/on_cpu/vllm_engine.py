"""The real vLLM engine on the CPU: its arguments, loader, scheduler, models and sampler, but no kernel.

Each token attends to itself alone, which takes no cache. The text of a random model means nothing anyway.
"""

from __future__ import annotations

import inspect
import os
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of
from envcheck.on_cpu.vllm_releases import TESTED

VARIABLES = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    "HUMMING_DISABLE_PARALLEL_BUILD": "1",  # or importing it starts two builds
    "TVM_FFI_DISABLE_TORCH_C_DLPACK": "1",  # or loading a mixture of experts starts a long C++ build
}
# These choose among a GPU's kernels and engines.
_FOR_GPUS = ("VLLM_ATTENTION_BACKEND", "VLLM_USE_V1", "VLLM_USE_V2_MODEL_RUNNER", "VLLM_BATCH_INVARIANT")
# Nothing reads what the first two do. Layers look the others up as they are built, and never call them.
_IDLE_KERNELS = (
    "init_cpu_memory_env", "compute_slot_mapping_kernel_impl", "silu_and_mul", "mul_and_silu", "gelu_and_mul",
    "gelu_tanh_and_mul", "gelu_new", "gelu_fast", "gelu_quick", "prepack_moe_weight",
)  # fmt: skip


def _nothing(*_: Any, **__: Any) -> None:
    pass


@after_import("vllm.envs", tested=TESTED)
def _forget_choices_for_gpus(_: Any) -> None:
    for name in _FOR_GPUS:
        os.environ.pop(name, None)


@after_import("vllm.platforms", tested=TESTED)
def _choose_the_platform(platforms: Any) -> None:
    qualified = f"{__package__}.vllm_platform.StandInPlatform"
    platforms.resolve_current_platform_cls_qualname = lambda: qualified


@after_import("vllm.triton_utils.importing", tested=TESTED)
def _do_without_triton(importing: Any) -> None:
    importing.HAS_TRITON = False
    # In 0.10.2 its placeholder lacks names that kernels take as they are imported.
    if placeholder := getattr(importing, "TritonLanguagePlaceholder", None):
        placeholder.exp = placeholder.exp2 = placeholder.log = placeholder.log2 = None


@after_import("vllm.model_executor.custom_op", tested=TESTED)
def _compute_in_torch(module: Any) -> None:
    instead_of(module.CustomOp, "dispatch_forward")(lambda _, layer, *__, **___: layer.forward_native)


@after_import("vllm._custom_ops", "vllm._cpu_ops", tested=TESTED)
def _leave_out_kernels(ops: Any) -> None:
    import torch

    instead_of(ops, "cpu_attn_get_scheduler_metadata")(_nothing)
    # The experts' weights are loaded, and add nothing.
    instead_of(ops, "cpu_fused_moe")(lambda _, hidden, *__, **___: torch.zeros_like(hidden))
    for name in _IDLE_KERNELS:
        setattr(torch.ops._C, name, _nothing)


@after_import("vllm.utils.cpu_triton_utils", tested=TESTED)
def _map_no_slots(module: Any) -> None:
    module.compute_slot_mapping_kernel.func = _nothing


@after_import("vllm.attention.layer", "vllm.model_executor.layers.attention.attention", tested=TESTED)
def _attend_to_oneself(module: Any) -> None:
    @instead_of(getattr(module, "Attention", None), "forward")
    def forward(_: Any, layer: Any, query: Any, key: Any, value: Any, *__: Any, **___: Any) -> Any:
        by_head = value.reshape(len(value), layer.num_kv_heads, -1)
        return by_head.repeat_interleave(layer.num_heads // layer.num_kv_heads, 1).flatten(1)


@after_import("vllm.v1.worker.cpu_worker", "vllm.worker.cpu_worker", tested=TESTED)
def _act_as_a_gpu_worker(module: Any) -> None:
    source = inspect.getsource(module)
    if "init_cpu_threads_env" in source and "nobind" not in source:  # up to 0.11.0, "all" means that
        os.environ["VLLM_CPU_OMP_THREADS_BIND"] = "all"

    @instead_of(module.CPUWorker, "init_device")
    def init_device(original: Any, worker: Any) -> None:
        import torch

        original(worker)
        # verl reads the index, and relies on a copy when it moves a tensor there.
        worker.device = torch.device("cpu", 0)

    module.CPUWorker.sleep = module.CPUWorker.wake_up = module.CPUWorker._validate_triton = _nothing


@after_import("vllm.worker.cpu_worker", tested="vLLM 0.8.5")
def _drive_from_every_rank(module: Any) -> None:
    """Each of a trainer's ranks drives its own engine, which only the CPU's worker refuses."""

    @instead_of(module.CPUWorker, "__init__")
    def init(original: Any, worker: Any, *args: Any, **kwargs: Any) -> None:
        original(worker, *args, **{**kwargs, "rank": 0})
        worker.rank = worker.parallel_config.rank = kwargs["rank"]


@after_import("vllm.v1.worker.cpu_model_runner", tested=TESTED)
def _skip_warming_up(module: Any) -> None:
    instead_of(module.CPUModelRunner, "warming_up_model")(_nothing)


@after_import("vllm.engine.llm_engine", tested=TESTED)
def _stay_awake(module: Any) -> None:
    instead_of(module.LLMEngine, "sleep", "wake_up")(_nothing)


@after_import("vllm.model_executor.models.registry", tested=TESTED)
def _inspect_models_here(registry: Any) -> None:
    # It would start a process, to keep CUDA out of this one.
    instead_of(registry, "_run_in_subprocess")(lambda _, function: function())
