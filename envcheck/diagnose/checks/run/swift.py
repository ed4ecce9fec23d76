"""The GRPO arguments that ms-swift's RLHFArguments refuses, alone or together."""

from collections.abc import Callable, Iterator
from typing import Any

from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, run_check

# An option, the first release that refuses it, the first that no longer does, and the values refused.
Refusal = tuple[str, str, str | None, Callable[[Any], bool]]

_WITH_LIGER: tuple[Refusal, ...] = (
    ("delta", "3.5", None, lambda value: True),
    ("sequence_parallel_size", "3.5.3", None, lambda value: value != 1),
    ("padding_free", "3.6", None, bool),
    ("top_entropy_quantile", "3.7", None, lambda value: value != 1),
    ("log_entropy", "3.7", None, bool),
    ("importance_sampling_level", "3.7", "3.10", lambda value: value != "token"),
    ("importance_sampling_level", "4.0", None, lambda value: value not in ("token", "sequence")),
    ("advantage_estimator", "3.10", None, lambda value: value != "grpo"),
    ("off_policy_sequence_mask_delta", "4.0", None, lambda value: True),
)
_WITH_ASYNC: tuple[Refusal, ...] = (
    ("multi_turn_func", "3.5", "3.6", bool),
    ("multi_turn_scheduler", "3.6", None, bool),
)
_ALONE: tuple[Refusal, ...] = (
    ("truncation_strategy", "3.3", "3.7", lambda value: value != "left"),
    ("truncation_strategy", "3.7", None, lambda value: value not in ("left", "delete")),
    ("cached_dataset", "3.7", None, bool),
    ("cached_val_dataset", "3.11", None, bool),
    ("vllm_reasoning_parser", "3.8", None, bool),
)


@run_check
def arguments(settings: RunView) -> Iterator[Fault]:
    for switch, refusals in (
        ("", _ALONE),
        ("use_liger_kernel", _WITH_LIGER),
        ("async_generate", _WITH_ASYNC),
    ):
        for name, since, until, refuses in refusals:
            given = settings.run.options.get(name)
            if given is None or settings.before(since) or (until and not settings.before(until)):
                continue
            if switch and not settings.option(switch, False):
                continue
            if given.known and given.value is not None and refuses(given.value):
                what = settings.spell(name, settings.option(name)) + (f" with {switch}" if switch else "")
                fix = f"Remove {name}" + (f", or turn {switch} off." if switch else ".")
                yield settings.fault(given.location, key=name, what=what, fix=fix)


@run_check
def vllm_mode(settings: RunView) -> Iterator[Fault]:
    used, mode = settings.option("use_vllm", False), settings.option("vllm_mode", None)
    if used and mode is None:
        what = "use_vllm without vllm_mode"
        fix = f"Set {settings.spell('vllm_mode', 'server' if _names_server(settings) else 'colocate')}."
    elif mode and not used:
        what = "vllm_mode without use_vllm"
        fix = f"Set {settings.spell('use_vllm', 'true')}, or remove vllm_mode."
    elif mode == "server" and not _names_server(settings):
        what = "vllm_mode server without the server's address"
        fix = "Set vllm_server_host or vllm_server_base_url to where `swift rollout` listens."
    else:
        return
    yield settings.fault(settings.where("vllm_mode", "use_vllm"), what=what, fix=fix)


def _names_server(settings: RunView) -> bool:
    names = ("vllm_server_host", "vllm_server_base_url")
    return any(name in settings.run.options or settings.option(name, None) for name in names)
