"""How many processes a launcher starts, and which GPUs they see."""

import re
from collections.abc import Mapping
from dataclasses import replace

from envcheck.catalog.frameworks import framework_of_program
from envcheck.launch.accelerate import Accelerate
from envcheck.launch.launchers import Launch
from envcheck.records.facts import Machine
from envcheck.records.run import Location, Run, Setting
from envcheck.shell.values import number

_UNKNOWN = Setting("", None, known=False)
_MOST_GPUS = 1024


def process_settings(
    launch: Launch | None, accelerate: Accelerate | None, run: Run, machine: Machine
) -> dict[str, Setting]:
    """`visible_gpus` is left out if the run sees every GPU, and is unknown if we cannot tell which."""
    variables = run.variables
    visible = _visible_gpus(launch, accelerate, variables)
    at = launch.command.location if launch else None
    if visible:
        gpus = replace(visible, value=len(visible.value)) if visible.known else _UNKNOWN
    else:
        gpus = Setting("the GPUs", machine.gpu_count, at) if machine.gpu_count else _UNKNOWN
    kept = {"visible_gpus": replace(visible, location=visible.location or at)} if visible else {}
    no_launcher = not accelerate and (launch is None or launch.launcher == "python")
    if no_launcher and (
        by_hand := _ranks_by_hand(run, replicated=bool(launch and launch.command.replicated))
    ):
        return kept | by_hand
    if accelerate:
        nodes, processes = _accelerate(accelerate, gpus, at)
    elif launch:
        nodes, per_node = _per_node(launch, variables, gpus)
        processes = (
            replace(per_node, value=per_node.value * nodes.value)
            if per_node.known and nodes.known
            else _UNKNOWN
        )
    else:
        # With one GPU there is only one way to start a script.
        nodes = processes = replace(gpus, name="python") if gpus.value == 1 else _UNKNOWN
    found = {"nodes": nodes, "processes": processes}
    return kept | {name: setting for name, setting in found.items() if setting.known}


def _ranks_by_hand(run: Run, *, replicated: bool) -> dict[str, Setting]:
    """The files do a launcher's work, and set the variables that torchrun would. Empty if they do not."""
    ranks = [
        name
        for name in ("LOCAL_RANK", "RANK")
        if (rank := run.variables.get(name)) and not (rank.known and rank.value in (None, "-1"))
    ]
    if not ranks and not run.own_launcher:
        return {}
    world = _count(run.variables.get("WORLD_SIZE"), _UNKNOWN)
    if world.value == 1 or (ranks and "WORLD_SIZE" not in run.variables):
        # One process that poses as a rank, which is how colocated vLLM is started without a launcher.
        if not (run.own_launcher or replicated):
            return {}
        world = _UNKNOWN
    # accelerate goes by LOCAL_RANK, so WORLD_SIZE without it says nothing.
    if not world.known or "LOCAL_RANK" not in ranks:
        return {"nodes": _UNKNOWN}
    return {"nodes": _count(run.variables.get("SLURM_NNODES"), _UNKNOWN), "processes": world}


def _visible_gpus(
    launch: Launch | None, accelerate: Accelerate | None, variables: Mapping[str, Setting]
) -> Setting | None:
    chosen = accelerate.keys.get("gpu_ids") if accelerate else None
    if (
        launch
        and launch.launcher == "deepspeed"
        and (include := launch.flags.options.get("include") or launch.flags.options.get("i"))
    ):
        slots = re.fullmatch(r"[\w.-]+:([\d,]+)", str(include.value))
        chosen = replace(include, value=slots[1]) if slots else _UNKNOWN
    elif launch and launch.launcher == "deepspeed" and "CUDA_VISIBLE_DEVICES" in variables:
        chosen = _first_gpus(launch.flags.options.get("num_gpus"))
    if chosen is None or chosen.value == "all":
        chosen = variables.get("CUDA_VISIBLE_DEVICES")
    if chosen is None or (chosen.known and chosen.value is None):
        return None
    if not chosen.known:
        return replace(chosen, value=None)
    return replace(
        chosen, value=[entry for entry in re.findall(r"[\w/-]+", str(chosen.value)) if entry != "-1"]
    )


def _first_gpus(count: Setting | None) -> Setting | None:
    """Given --num_gpus, DeepSpeed discards CUDA_VISIBLE_DEVICES (deepspeed/launcher/runner.py)."""
    if count is None:
        return None
    first = range(min(_count(count, _UNKNOWN).value or 0, _MOST_GPUS))
    return replace(count, name="num_gpus", value=",".join(map(str, first))) if first else _UNKNOWN


def _count(setting: Setting | None, otherwise: Setting) -> Setting:
    if setting is None:
        return otherwise
    value = number(str(setting.value))
    return (
        replace(setting, value=value) if setting.known and isinstance(value, int) and value > 0 else _UNKNOWN
    )


def _accelerate(accelerate: Accelerate, gpus: Setting, at: Location | None) -> tuple[Setting, Setting]:
    keys = accelerate.keys
    one = Setting("accelerate launch", 1, at)
    kind = keys.get("distributed_type")
    if kind and kind.known and kind.value in ("NO", False):
        return one, one  # simple_launcher, whatever num_processes says
    has_file = {"config_file", "accelerate_config"} & keys.keys() or any(
        key.via == "file" for key in keys.values()
    )
    # With no config, accelerate takes every GPU. A default config that we cannot see may say otherwise.
    all_gpus = _UNKNOWN if has_file else replace(gpus, certain=accelerate.whole or gpus.value == 1)
    nodes = _count(keys.get("num_machines"), one if accelerate.whole or not has_file else _UNKNOWN)
    return nodes, _count(keys.get("num_processes"), all_gpus)


def _per_node(launch: Launch, variables: Mapping[str, Setting], gpus: Setting) -> tuple[Setting, Setting]:
    """The nodes, and the processes on each."""
    flags = launch.flags.options
    one = (
        Setting(launch.launcher or launch.program, 1, launch.command.location)
        if launch.flags.whole
        else _UNKNOWN
    )
    if launch.launcher == "torchrun":
        per_node = next((flags[name] for name in ("nproc_per_node", "nproc") if name in flags), None)
        nodes = _count(flags.get("nnodes") or flags.get("nnode"), one)
        return nodes, gpus if per_node and per_node.value in ("gpu", "auto") else _count(per_node, one)
    if launch.launcher == "deepspeed":
        elsewhere = {"hostfile", "H", "exclude", "e"} & flags.keys() or "@" in (
            launch.flags.text("include", "i") or ""
        )
        nodes = _count(flags.get("num_nodes"), _UNKNOWN if elsewhere else one)
        return nodes, _count(
            flags.get("num_gpus") or flags.get("num_accelerators"), _UNKNOWN if elsewhere else gpus
        )
    if launch.launcher is None:
        # A framework's own program starts torchrun by these variables.
        framework = framework_of_program(launch.program.partition(" ")[0])
        otherwise = gpus if framework and framework.uses_every_gpu else one
        return _count(variables.get("NNODES"), one), _count(variables.get("NPROC_PER_NODE"), otherwise)
    return (_UNKNOWN, _UNKNOWN) if launch.command.replicated or launch.launcher == "ray" else (one, one)
