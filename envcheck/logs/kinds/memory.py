"""A GPU that ran out of memory: in which phase of the step, and what held it."""

import re
from collections.abc import Iterator, Mapping

from envcheck.catalog.rules import Remedy
from envcheck.diagnose.outcome import Fault
from envcheck.logs.failures import Error
from envcheck.records.facts import Facts

# Tried in this order against the whole traceback, as `file:function`, since the phases nest: TRL generates
# inside training_step, and verl wakes vLLM inside generate_sequences.
_PHASES = {
    "weight-sync": r":(?:wake_up|_?move_model_to_vllm|_?sync_\w*(?:weights|params)\w*|update_(?:params"
    r"|weights\w*|named_param)"
    r"|_?broadcast_to_vllm|rollout_mode|resume_memory_occupation)$|sharding_manager/.*:__enter__|cumem",
    "load": r":(?:from_pretrained|init_model\w*|init_workers|_build_\w+|load_model|_?load_checkpoint"
    r"|prepare_deepspeed"
    r"|_prepare_\w*(?:deepspeed|fsdp|model)|_move_model_to_device|from_engine_args"
    r"|from_vllm_config|init_device"
    r"|_initialize_kv_caches|profile_run|capture_model)$|(?:deepspeed/__init__.py:initialize"
    r"|trainer.py:__init__)$",
    "update": r":(?:_?compute_loss|compute_liger_loss|backward|update_(?:policy|actor|critic)"
    r"|_?optimizer_step|ppo_train"
    r"|train_(?:mini_)?batch)$|(?:optim|deepspeed/runtime)\S*:step$",
    "log-probs": r":\w*(?:logps|log_?prob|log_softmax|compute_values|make_experience|infer_batch|entropy)",
    "rollout": r":(?:_?generate\w*|_sample|execute_model|run_busy_loop|_?validate)$",
}
_WHILE = {
    "load": " while the models loaded",
    "rollout": " in the rollout",
    "log-probs": " while computing log-probs",
    "update": " in the update",
    "weight-sync": " in the weight sync",
    None: "",
}
_SIZE = r"(\d{1,9}(?:\.\d{1,3})?) ([KMG]iB|bytes)"
_GIB = {"bytes": 2**-30, "KiB": 2**-20, "MiB": 2**-10, "GiB": 1}


def gpu_overflow(_: Mapping[str, str], error: Error, facts: Facts) -> Fault:
    from envcheck.memory import advice  # the whole memory model, which no other error needs

    phase = phase_of(error)
    values = {"phase": _WHILE[phase], "sizes": " ".join(_sizes("\n".join(error.message)))}
    return Fault(values, remedies=(Remedy(advice(facts, phase)),))


def phase_of(error: Error) -> str | None:
    places = [f"{frame.path}:{frame.function}" for frame in error.frames]
    if not places and "cumem_allocator" in error.headline:
        places = ["cumem"]
    found = [phase for phase, pattern in _PHASES.items() if any(re.search(pattern, each) for each in places)]
    # vLLM allocates through cumem as it loads, too.
    if found[:2] == ["weight-sync", "load"] and not any(each.endswith(":wake_up") for each in places):
        return "load"
    return found[0] if found else None


def _sizes(message: str) -> Iterator[str]:
    def size(pattern: str) -> float | None:
        found = re.search(pattern.format(_SIZE), message)
        return float(found[1]) * _GIB[found[2]] if found else None

    wanted, total, free = size("Tried to allocate {}"), size(r"capac\w+ of {}"), size("of which {} is free")
    own, idle = size("this process has {} memory in use"), size("{} is reserved by PyTorch but unallocated")
    if wanted is None or total is None or free is None:
        return
    yield f"It needed {wanted:.2f} GiB more, with {free:.2f} of {total:.2f} GiB free."
    if own is not None and (others := total - free - own) > max(total / 10, 1):
        yield f"Other processes held {others:.1f} GiB of that GPU; nvidia-smi shows whose they are."
    if idle is not None and idle > max(wanted, total / 10):
        yield (
            f"{idle:.1f} GiB was reserved but in fragments, which "
            "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True "
            "avoids; vLLM's sleep mode may refuse that setting."
        )
