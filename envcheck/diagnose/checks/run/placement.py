"""Which GPUs the training processes and vLLM get, outside Ray."""

import re
from collections.abc import Iterator
from typing import Any

from envcheck.diagnose import rule_facts
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, Unsettled, divisors, listed, nearest, run_check
from envcheck.records.run import Engine

_THIS_MACHINE = ("0.0.0.0", "127.0.0.1", "localhost")
_SERVERS = ("trl vllm-serve", "vllm serve", "swift rollout")


def _local_processes(settings: RunView) -> int:
    nodes = settings.count("nodes") if "nodes" in settings.run.settings else 1
    return max(1, settings.count("processes") // nodes)


@run_check
def processes(settings: RunView) -> Iterator[Fault]:
    wanted = _local_processes(settings)
    if wanted > 1 and wanted > (gpus := settings.gpus(wanted)):
        yield settings.fault(settings.where("processes"), processes=wanted, gpus=gpus)


@run_check
def spare_gpu(settings: RunView) -> Iterator[Fault]:
    """TRL 0.14 and 0.15."""
    device, gpus = str(settings.option("vllm_device", "auto")), settings.gpus()
    if settings.has("trl.vllm_server") or (
        device == "auto" and gpus == 1 and settings.has("trl.vllm_shares_only_gpu")
    ):
        return
    if device == "auto":
        device = f"cuda:{settings.count('processes')}"
    if (number := re.fullmatch(r"cuda:(\d{1,9})", device)) and int(number[1]) >= gpus:
        if gpus == 1:
            edit = settings.spell("vllm_device", "cuda:0")
            fix = f"Set {edit} to share the GPU, with a low vllm_gpu_memory_utilization."
        else:
            fix = f"Leave vLLM the last GPU: launch with --num_processes {gpus - 1}, and vllm_device at auto."
        yield settings.fault(settings.where("vllm_device", "use_vllm"), device=device, gpus=gpus, fix=fix)


@run_check
def colocated_groups(settings: RunView) -> Iterator[Fault]:
    name = "vllm_tensor_parallel_size"
    size = settings.number(name, 1)
    if size > 1 and (world := settings.count("processes")) % size:
        valid = tensor_parallel_sizes(settings, world)
        edit = settings.spell(name, nearest(size, valid))
        yield settings.fault(settings.where(name), size=size, world=world, valid=listed(valid), edit=edit)


def tensor_parallel_sizes(settings: RunView, gpus: int) -> list[int]:
    """Those that divide the GPUs, and that the model's heads allow as far as they are known."""
    return [size for size in divisors(gpus) if splits_heads(settings, size)]


def splits_heads(settings: RunView, size: int) -> bool:
    """Fewer key-value heads than GPUs are copied, which has to come out even too."""
    model = settings.facts.model
    heads, shared = (model.heads or size, model.kv_heads or size) if model else (size, size)
    return heads % size == 0 and (shared % size == 0 or size % shared == 0)


def _server(settings: RunView) -> Engine | None:
    engine = settings.run.engine
    return engine if engine and engine.command in _SERVERS else None


def engine_option(settings: RunView, engine: Engine, name: str, default: object = None) -> Any:
    setting = engine.options.get(name) or engine.options.get(f"vllm_{name}")  # as ms-swift spells it
    if setting is None and engine.options_whole:
        return default
    return settings.value(setting, f"option.{name}")


def engine_number(settings: RunView, engine: Engine, name: str, default: int = 1) -> int:
    return settings.positive(engine_option(settings, engine, name, default), f"option.{name}")


def _server_size(settings: RunView, engine: Engine) -> int:
    size = engine_number(settings, engine, "tensor_parallel_size")
    size *= engine_number(settings, engine, "pipeline_parallel_size")
    return size * engine_number(settings, engine, "data_parallel_size")


def _server_gpus(settings: RunView, engine: Engine) -> list[str] | None:
    """None if it sees all."""
    if "CUDA_VISIBLE_DEVICES" not in engine.variables:
        return None
    visible = settings.value(engine.variables["CUDA_VISIBLE_DEVICES"], "env.CUDA_VISIBLE_DEVICES")
    return None if visible is None else str(visible).replace(" ", "").split(",")


def _server_is_local(settings: RunView) -> bool:
    url = settings.option("vllm_server_base_url", None)
    address = str(url or settings.option("vllm_server_host", "localhost"))
    return any(host in address for host in _THIS_MACHINE)


@run_check
def server_gpus(settings: RunView) -> Iterator[Fault]:
    engine = _server(settings)
    if engine and (wanted := _server_size(settings, engine)) > 1:
        visible = _server_gpus(settings, engine)
        gpus = len(visible) if visible else settings.facts.machine.gpu_count
        if not gpus:
            raise Unsettled("gpu.count")
        if (
            wanted > gpus
            and "nnodes" not in engine.options
            and "distributed_executor_backend" not in engine.options
        ):
            yield settings.fault(engine.location, wanted=wanted, gpus=gpus)


@run_check
def shared_gpu(settings: RunView) -> Iterator[Fault]:
    engine = _server(settings)
    if engine is None or not _server_is_local(settings):
        return
    size, visible = _server_size(settings, engine), _server_gpus(settings, engine)
    chosen = settings.run.settings.get("visible_gpus")
    trainer = settings.value(chosen, "env.CUDA_VISIBLE_DEVICES") if chosen else None
    if (visible is None) != (trainer is None) and settings.facts.machine.hidden_gpus:
        raise Unsettled("env.CUDA_VISIBLE_DEVICES")  # one of the two counts within the shell's own list
    # Only the first training process joins the server's NCCL group.
    first = trainer[0] if trainer else "0"
    if first in (visible[:size] if visible else map(str, range(min(size, 1024)))):
        yield settings.fault(engine.location, gpu=first, fix=_server_fix(settings))


@run_check
def no_gpu_for_server(settings: RunView) -> Iterator[Fault]:
    """The files start no server, and training takes every GPU that one could have."""
    machine = settings.facts.machine
    if _server(settings) or not _server_is_local(settings):
        return
    if not machine.gpu_count:
        raise Unsettled("gpu.count")
    gpus = machine.gpu_count + machine.hidden_gpus
    if gpus == 1 or _local_processes(settings) >= gpus:
        # A tunnel can bring another machine's server to a local port.
        yield settings.fault(settings.where("vllm_mode", "use_vllm"), gpus=gpus, fix=_server_fix(settings))


def _server_fix(settings: RunView) -> str:
    apart = "Give the server a GPU of its own: start it and the trainer with different CUDA_VISIBLE_DEVICES."
    if settings.run.framework == "trl" and not settings.has("trl.vllm_colocate"):
        return f"{apart} With one GPU, turn use_vllm off, or move to TRL 0.18 and vllm_mode colocate."
    colocate = f"Set {settings.spell('vllm_mode', 'colocate')} and start no server."
    return colocate if settings.facts.machine.gpu_count == 1 else f"{apart} Or: {colocate}"


@run_check
def model_split(settings: RunView) -> Iterator[Fault]:
    """ms-swift spreads the model with a device_map when each process has two GPUs or more (is_mp)."""
    feature = next((name for name in ("use_vllm", "deepspeed") if settings.option(name, None)), None)
    gpus, local = settings.gpus(), _local_processes(settings)
    if gpus > local and (feature or gpus % local):
        why = "They do not divide evenly" if gpus % local else f"It refuses that together with {feature}"
        yield settings.fault(settings.where("processes"), why=why, gpus=gpus, processes=local)


@run_check
def infer_workers(settings: RunView) -> Iterator[Fault]:
    """ms-swift before 3.5."""
    if settings.option("vllm_server_host", None) is None:
        gpus, local, workers = (
            settings.gpus(),
            _local_processes(settings),
            settings.number("num_infer_workers"),
        )
        if gpus != local + workers and not gpus == local == workers:
            yield settings.fault(
                settings.where("num_infer_workers"), gpus=gpus, processes=local, workers=workers
            )


@run_check
def data_parallel(settings: RunView) -> Iterator[Fault]:
    """TRL gives a model that it loads itself a device_map, which avoids nn.DataParallel."""
    if _has_local_rank(settings) or not settings.run.loads or settings.get("device_map"):
        return
    if any(load.by_trainer and "device_map" not in load.keywords for load in settings.run.loads):
        return
    if (gpus := settings.gpus()) > 1 and settings.count("processes") == 1:
        yield settings.fault(settings.run.location, gpus=gpus)


def _has_local_rank(settings: RunView) -> bool:
    """With one, the process joins a group and takes one GPU, whatever started it."""
    rank = rule_facts.read(settings.facts, "env.LOCAL_RANK")
    return bool(rank.present) and rank.value != "-1"


@run_check
def server_command(settings: RunView) -> Iterator[Fault]:
    engine = _server(settings)
    # A script may also serve a judge or a reward model, on another port.
    if engine and engine.command == "vllm serve" and _server_is_local(settings):
        port = engine.options.get("port")
        if (port.value if port else 8000) == settings.option("vllm_server_port", 8000):
            yield settings.fault(engine.location)
