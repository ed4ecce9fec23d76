"""Where TRL's own trainers put the model and vLLM, and what its commands take."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice

from envcheck.catalog.features import has
from envcheck.catalog.loading import ignored_dtype
from envcheck.catalog.vocabulary import releases_with, vocabulary
from envcheck.diagnose import rule_facts
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, run_check
from envcheck.records.facts import Facts
from envcheck.records.run import Run, Setting

_MAX_FLAGS = 50


def asked_length(view: RunView) -> Setting | None:
    """The context that vLLM must have. None if it takes the model's own."""
    if view.has("trl.vllm_colocate") and view.get("vllm_mode") == "colocate":
        prompt, completion = view.limit("max_prompt_length"), view.limit("max_completion_length")
        if prompt and completion and not view.has("trl.own_vllm_context"):
            where = view.where("max_completion_length", "max_prompt_length")
            return Setting("max_prompt_length + max_completion_length", prompt + completion, where)
    return view.run.settings.get("vllm_max_model_len")


@run_check
def spare_gpu(view: RunView) -> Iterator[Fault]:
    """TRL 0.14 and 0.15."""
    device, gpus = str(view.option("vllm_device", "auto")), view.gpus()
    if view.has("trl.vllm_server") or (
        device == "auto" and gpus == 1 and view.has("trl.vllm_shares_only_gpu")
    ):
        return
    if device == "auto":
        device = f"cuda:{view.count('processes')}"
    if (number := re.fullmatch(r"cuda:(\d{1,9})", device)) and int(number[1]) >= gpus:
        if gpus == 1:
            edit = view.spell("vllm_device", "cuda:0")
            fix = f"Set {edit} to share the GPU, with a low vllm_gpu_memory_utilization."
        else:
            fix = f"Leave vLLM the last GPU: launch with --num_processes {gpus - 1}, and vllm_device at auto."
        yield view.fault(view.where("vllm_device", "use_vllm"), device=device, gpus=gpus, fix=fix)


@run_check
def data_parallel(view: RunView) -> Iterator[Fault]:
    """TRL gives a model that it loads itself a device_map, which avoids nn.DataParallel."""
    if _has_local_rank(view) or not view.run.loads or view.get("device_map"):
        return
    if any(load.by_trainer and "device_map" not in load.keywords for load in view.run.loads):
        return
    if (gpus := view.gpus()) > 1 and view.count("processes") == 1:
        yield view.fault(view.run.location, gpus=gpus)


def _has_local_rank(view: RunView) -> bool:
    """With one, the process joins a group and takes one GPU, whatever started it."""
    rank = rule_facts.read(view.facts, "env.LOCAL_RANK")
    return bool(rank.present) and rank.value != "-1"


@run_check
def server_flags(view: RunView) -> Iterator[Fault]:
    engine = view.run.engine
    if engine is None or engine.command != "trl vllm-serve":
        return
    if has(view.facts, "trl.vllm_server") is False:
        fix = "Start no server: this release runs vLLM in the training process. The server came in TRL 0.16."
        yield view.fault(engine.location, what="vllm-serve command", fix=fix)
    elif known := vocabulary(view.facts, "trl", "vllm-serve"):
        view.certain = known.exact
        for name, setting in islice(engine.options.items(), _MAX_FLAGS):
            starts = (each.startswith(name.removeprefix("no_")) for each in (*known.options, "config"))
            if setting.via == "flag" and setting.certain and name not in known.doubtful and not any(starts):
                near = get_close_matches(name, known.options, n=1, cutoff=0.8)
                releases = releases_with("trl", "vllm-serve", name)
                fix = f"Remove --{name}" + (
                    f", or move to TRL {releases[0]}, which has it." if releases else "."
                )
                fix = f"Write --{near[0]} in place of --{name}." if near and not releases else fix
                yield view.fault(setting.location, key=name, what=f"vllm-serve flag --{name}", fix=fix)


@run_check
def ignored_torch_dtype(view: RunView) -> Iterator[Fault]:
    stated = ignored_dtype(view.facts, view.run)
    if stated and str(stated.value).removeprefix("torch.") not in ("float32", "None"):
        yield view.fault(stated.location)


def ignores_unknown(facts: Facts, run: Run, setting: Setting) -> bool:
    """Whether an unknown flag or key of a recipe may pass without an error."""
    if setting.via == "file" and not has(facts, "trl.parser_refuses_leftovers"):
        return True
    feature = {"file": "trl.scripts_ignore_unknown_keys", "flag": "trl.scripts_ignore_unknown_flags"}.get(
        setting.via or ""
    )
    return feature is not None and not run.scripts and has(facts, feature) is not False
