"""Which GPUs the training processes and vLLM get, outside Ray."""

from collections.abc import Iterator
from typing import Any

from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, Unsettled, divisors, listed, nearest, run_check
from envcheck.records.run import Engine

_THIS_MACHINE = ("0.0.0.0", "127.0.0.1", "localhost")
_SERVERS = ("trl vllm-serve", "vllm serve", "swift rollout")


def local_processes(view: RunView) -> int:
    nodes = view.count("nodes") if "nodes" in view.run.settings else 1
    return max(1, view.count("processes") // nodes)


@run_check
def processes(view: RunView) -> Iterator[Fault]:
    wanted = local_processes(view)
    if wanted > 1 and wanted > (gpus := view.gpus(wanted)):
        yield view.fault(view.where("processes"), processes=wanted, gpus=gpus)


@run_check
def colocated_groups(view: RunView) -> Iterator[Fault]:
    name = "vllm_tensor_parallel_size"
    size = view.number(name, 1)
    if size > 1 and (world := view.count("processes")) % size:
        valid = tensor_parallel_sizes(view, world)
        edit = view.spell(name, nearest(size, valid))
        yield view.fault(view.where(name), size=size, world=world, valid=listed(valid), edit=edit)


def tensor_parallel_sizes(view: RunView, gpus: int) -> list[int]:
    """Those that divide the GPUs, and that the model's heads allow as far as they are known."""
    return [size for size in divisors(gpus) if splits_heads(view, size)]


def splits_heads(view: RunView, size: int) -> bool:
    """Fewer key-value heads than GPUs are copied, which has to come out even too."""
    model = view.facts.model
    heads, shared = (model.heads or size, model.kv_heads or size) if model else (size, size)
    return heads % size == 0 and (shared % size == 0 or size % shared == 0)


def _server(view: RunView) -> Engine | None:
    engine = view.run.engine
    return engine if engine and engine.command in _SERVERS else None


def engine_option(view: RunView, engine: Engine, name: str, default: object = None) -> Any:
    setting = engine.options.get(name) or engine.options.get(f"vllm_{name}")  # as ms-swift spells it
    if setting is None and engine.options_whole:
        return default
    return view.value(setting, f"option.{name}")


def engine_number(view: RunView, engine: Engine, name: str, default: int = 1) -> int:
    return view.positive(engine_option(view, engine, name, default), f"option.{name}")


def _server_size(view: RunView, engine: Engine) -> int:
    size = engine_number(view, engine, "tensor_parallel_size")
    size *= engine_number(view, engine, "pipeline_parallel_size")
    return size * engine_number(view, engine, "data_parallel_size")


def _server_gpus(view: RunView, engine: Engine) -> list[str] | None:
    """None if it sees all."""
    if "CUDA_VISIBLE_DEVICES" not in engine.variables:
        return None
    visible = view.value(engine.variables["CUDA_VISIBLE_DEVICES"], "env.CUDA_VISIBLE_DEVICES")
    return None if visible is None else str(visible).replace(" ", "").split(",")


def _server_is_local(view: RunView) -> bool:
    url = view.option("vllm_server_base_url", None)
    address = str(url or view.option("vllm_server_host", "localhost"))
    return any(host in address for host in _THIS_MACHINE)


@run_check
def server_gpus(view: RunView) -> Iterator[Fault]:
    engine = _server(view)
    if engine and (wanted := _server_size(view, engine)) > 1:
        visible = _server_gpus(view, engine)
        gpus = len(visible) if visible else view.facts.machine.gpu_count
        if not gpus:
            raise Unsettled("gpu.count")
        if (
            wanted > gpus
            and "nnodes" not in engine.options
            and "distributed_executor_backend" not in engine.options
        ):
            yield view.fault(engine.location, wanted=wanted, gpus=gpus)


@run_check
def shared_gpu(view: RunView) -> Iterator[Fault]:
    engine = _server(view)
    if engine is None or not _server_is_local(view):
        return
    size, visible = _server_size(view, engine), _server_gpus(view, engine)
    chosen = view.run.settings.get("visible_gpus")
    trainer = view.value(chosen, "env.CUDA_VISIBLE_DEVICES") if chosen else None
    if (visible is None) != (trainer is None) and view.facts.machine.hidden_gpus:
        raise Unsettled("env.CUDA_VISIBLE_DEVICES")  # one of the two counts within the shell's own list
    # Only the first training process joins the server's NCCL group.
    first = trainer[0] if trainer else "0"
    if first in (visible[:size] if visible else map(str, range(min(size, 1024)))):
        fix = _server_fix(view)
        if chosen and chosen.name == "num_gpus":
            meant = view.run.variables["CUDA_VISIBLE_DEVICES"].value
            fix = f"--num_gpus discards CUDA_VISIBLE_DEVICES. Write --include localhost:{meant} in its place."
        yield view.fault(engine.location, gpu=first, fix=fix)


@run_check
def no_gpu_for_server(view: RunView) -> Iterator[Fault]:
    """The files start no server, and training takes every GPU that one could have."""
    machine = view.facts.machine
    if _server(view) or not _server_is_local(view):
        return
    if not machine.gpu_count:
        raise Unsettled("gpu.count")
    gpus = machine.gpu_count + machine.hidden_gpus
    if gpus == 1 or local_processes(view) >= gpus:
        # A tunnel can bring another machine's server to a local port.
        yield view.fault(view.where("vllm_mode", "use_vllm"), gpus=gpus, fix=_server_fix(view))


def _server_fix(view: RunView) -> str:
    apart = "Give the server a GPU of its own: start it and the trainer with different CUDA_VISIBLE_DEVICES."
    if view.run.framework == "trl" and not view.has("trl.vllm_colocate"):
        return f"{apart} With one GPU, turn use_vllm off, or move to TRL 0.18 and vllm_mode colocate."
    colocate = f"Set {view.spell('vllm_mode', 'colocate')} and start no server."
    return colocate if view.facts.machine.gpu_count == 1 else f"{apart} Or: {colocate}"


@run_check
def server_command(view: RunView) -> Iterator[Fault]:
    engine = _server(view)
    # A script may also serve a judge or a reward model, on another port.
    if engine and engine.command == "vllm serve" and _server_is_local(view):
        port = engine.options.get("port")
        if (port.value if port else 8000) == view.option("vllm_server_port", 8000):
            yield view.fault(engine.location)
