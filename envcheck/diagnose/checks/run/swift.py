"""The arguments that ms-swift refuses, alone or together, and how it shares out the GPUs."""

from collections.abc import Callable, Iterator
from typing import Any

from envcheck.diagnose.checks.run.placement import local_processes
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, run_check

# An option, the feature of the releases that refuse it, and the values refused.
Refusal = tuple[str, str, Callable[[Any], bool]]

_WITH_LIGER: tuple[Refusal, ...] = (
    ("delta", "swift.liger_refuses_delta", lambda value: True),
    ("sequence_parallel_size", "swift.liger_refuses_sequence_parallel", lambda value: value != 1),
    ("padding_free", "swift.liger_refuses_padding_free", bool),
    ("top_entropy_quantile", "swift.liger_refuses_entropy_mask", lambda value: value != 1),
    ("log_entropy", "swift.liger_refuses_log_entropy", bool),
    ("importance_sampling_level", "swift.liger_samples_by_token", lambda value: value != "token"),
    (
        "importance_sampling_level",
        "swift.liger_samples_by_token_or_sequence",
        lambda value: value not in ("token", "sequence"),
    ),
    ("advantage_estimator", "swift.liger_refuses_other_estimators", lambda value: value != "grpo"),
    ("off_policy_sequence_mask_delta", "swift.liger_refuses_sequence_mask", lambda value: True),
)
_WITH_ASYNC: tuple[Refusal, ...] = (
    ("multi_turn_func", "swift.async_refuses_multi_turn_func", bool),
    ("multi_turn_scheduler", "swift.async_refuses_multi_turn_scheduler", bool),
)
_ALONE: tuple[Refusal, ...] = (
    ("truncation_strategy", "swift.truncates_left_only", lambda value: value != "left"),
    ("truncation_strategy", "swift.truncates_left_or_deletes", lambda value: value not in ("left", "delete")),
    ("cached_dataset", "swift.refuses_cached_dataset", bool),
    ("cached_val_dataset", "swift.refuses_cached_val_dataset", bool),
    ("vllm_reasoning_parser", "swift.refuses_reasoning_parser", bool),
)


@run_check
def arguments(view: RunView) -> Iterator[Fault]:
    for switch, refusals in (
        ("", _ALONE),
        ("use_liger_kernel", _WITH_LIGER),
        ("async_generate", _WITH_ASYNC),
    ):
        for name, feature, refuses in refusals:
            given = view.run.options.get(name)
            if given is None or not view.has(feature):
                continue
            if switch and not view.option(switch, False):
                continue
            if given.known and given.value is not None and refuses(given.value):
                what = view.spell(name, view.option(name)) + (f" with {switch}" if switch else "")
                fix = f"Remove {name}" + (f", or turn {switch} off." if switch else ".")
                yield view.fault(given.location, key=name, what=what, fix=fix)


@run_check
def vllm_mode(view: RunView) -> Iterator[Fault]:
    used, mode = view.option("use_vllm", False), view.option("vllm_mode", None)
    if used and mode is None:
        what = "use_vllm without vllm_mode"
        fix = f"Set {view.spell('vllm_mode', 'server' if _names_server(view) else 'colocate')}."
    elif mode and not used:
        what = "vllm_mode without use_vllm"
        fix = f"Set {view.spell('use_vllm', True)}, or remove vllm_mode."
    elif mode == "server" and not _names_server(view):
        what = "vllm_mode server without the server's address"
        fix = "Set vllm_server_host or vllm_server_base_url to where `swift rollout` listens."
    else:
        return
    yield view.fault(view.where("vllm_mode", "use_vllm"), what=what, fix=fix)


def _names_server(view: RunView) -> bool:
    names = ("vllm_server_host", "vllm_server_base_url")
    return any(name in view.run.options or view.option(name, None) for name in names)


@run_check
def model_split(view: RunView) -> Iterator[Fault]:
    """ms-swift spreads the model with a device_map when each process has two GPUs or more (is_mp)."""
    feature = next((name for name in ("use_vllm", "deepspeed") if view.option(name, None)), None)
    gpus, local = view.gpus(), local_processes(view)
    if gpus > local and (feature or gpus % local):
        why = "They do not divide evenly" if gpus % local else f"It refuses that together with {feature}"
        yield view.fault(view.where("processes"), why=why, gpus=gpus, processes=local)


@run_check
def infer_workers(view: RunView) -> Iterator[Fault]:
    """ms-swift before 3.5."""
    if view.option("vllm_server_host", None) is None:
        gpus, local, workers = (
            view.gpus(),
            local_processes(view),
            view.number("num_infer_workers"),
        )
        if gpus != local + workers and not gpus == local == workers:
            yield view.fault(view.where("num_infer_workers"), gpus=gpus, processes=local, workers=workers)
