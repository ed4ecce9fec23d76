"""OpenRLHF's batches and placement. Flags go by their names before 0.10.2, which renamed nearly all."""

from collections.abc import Iterator
from math import gcd

from envcheck.catalog.tables import table
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, Unsettled, nearest_multiple, run_check


def _flag(view: RunView, name: str) -> str:
    if view.has("openrlhf.dotted_flags"):
        return str(table("renames")["renamed"]["openrlhf"].get(name, name))
    return name


def _on(view: RunView, name: str) -> bool:
    return bool(view.option(_flag(view, name), False))


def _number(view: RunView, name: str) -> int:
    return view.number(_flag(view, name))


def _gpus(view: RunView, role: str) -> int:
    return _number(view, f"{role}_num_nodes") * _number(view, f"{role}_num_gpus_per_node")


def _engine_gpus(view: RunView) -> int:
    if not _on(view, "vllm_num_engines"):
        return 0
    return _number(view, "vllm_num_engines") * _number(view, "vllm_tensor_parallel_size")


def _replicas(view: RunView) -> int:
    gpus = _gpus(view, "actor") if view.run.entry == "train_ppo_ray" else view.count("processes")
    for name in ("ring_attn_size", "ds_tensor_parallel_size"):
        gpus //= view.number(_flag(view, name), 1)
    return max(1, gpus)


@run_check
def train_batch(view: RunView) -> Iterator[Fault]:
    if not _on(view, "use_dynamic_batch"):
        name, micro = _flag(view, "train_batch_size"), _number(view, "micro_train_batch_size")
        batch, replicas = view.number(name), _replicas(view)
        if batch % (micro * replicas):
            valid = nearest_multiple(batch, micro * replicas)
            yield view.fault(
                view.where(name), name=name, batch=batch, micro=micro, gpus=replicas, valid=valid
            )


@run_check
def rollout_batch(view: RunView) -> Iterator[Fault]:
    name = _flag(view, "rollout_batch_size")
    batch = view.number(name)
    if view.has("openrlhf.rollout_batch_divides_among_gpus"):
        if batch % (gpus := _gpus(view, "actor")):
            why = f"is not a multiple of the actor's {gpus} GPUs"
            yield view.fault(
                view.where(name), name=name, batch=batch, why=why, valid=nearest_multiple(batch, gpus)
            )
    elif view.has("openrlhf.rollout_fills_micro_batches"):
        samples, micro = (
            _number(view, "n_samples_per_prompt"),
            _number(view, "micro_rollout_batch_size"),
        )
        if batch * samples < (needed := micro * _replicas(view)):
            why = f"x {samples} samples does not fill a micro-batch of {micro} on each of the actor's GPUs"
            valid = needed // gcd(needed, samples)
            yield view.fault(view.where(name), name=name, batch=batch, why=why, valid=valid)


@run_check
def colocation(view: RunView) -> Iterator[Fault]:
    together = _on(view, "colocate_all_models")
    if together and view.has("openrlhf.colocates_vllm") and not _on(view, "async_train"):
        actor, engines = _gpus(view, "actor"), _engine_gpus(view)
        if engines not in (0, actor):
            name = _flag(view, "vllm_num_engines")
            size = _number(view, "vllm_tensor_parallel_size")
            edit = f"--{name} {actor // size}"
            if actor % size:
                edit = f"--{name} {actor} --{_flag(view, 'vllm_tensor_parallel_size')} 1"
            yield view.fault(view.where(name), key="vllm", role="vLLM", gpus=engines, actor=actor, edit=edit)
    has_reference = not view.has("openrlhf.unused_reference_unchecked") or _on(view, "init_kl_coef")
    if has_reference and (together or _on(view, "colocate_actor_ref")):
        shape = {
            _flag(view, f"ref_{part}"): _number(view, f"actor_{part}")
            for part in ("num_nodes", "num_gpus_per_node")
        }
        if wrong := [name for name in shape if view.number(name) != shape[name]]:
            yield view.fault(
                view.where(*wrong),
                key="reference",
                role="the reference model",
                gpus=_gpus(view, "ref"),
                actor=_gpus(view, "actor"),
                edit=" ".join(f"--{name} {shape[name]}" for name in wrong),
            )


@run_check
def gpus_present(view: RunView) -> Iterator[Fault]:
    """A lower bound: the critic and a reward model would need more."""
    if any(_number(view, f"{role}_num_nodes") > 1 for role in ("actor", "ref")):
        raise Unsettled("gpu.count")
    wanted = _gpus(view, "actor")
    if not _on(view, "colocate_all_models"):
        wanted += _engine_gpus(view)
        if _on(view, "init_kl_coef") and not _on(view, "colocate_actor_ref"):
            wanted += _gpus(view, "ref")
    if wanted > (gpus := view.gpus(wanted)):
        yield view.fault(view.where(_flag(view, "actor_num_gpus_per_node")), wanted=wanted, gpus=gpus)


@run_check
def prerequisites(view: RunView) -> Iterator[Fault]:
    """Flags that the script refuses without another."""
    estimator = view.option(_flag(view, "advantage_estimator"), "gae")
    grouped = estimator in ("rloo", "reinforce_baseline", "group_norm") or _on(view, "dynamic_filtering")
    remote_reward = _on(view, "remote_rm_url") or _on(view, "agent_func_path")
    lacking = {
        "advantage_estimator": grouped
        and _number(view, "n_samples_per_prompt") < 2
        and "n_samples_per_prompt",
        "packing_samples": view.has("openrlhf.packing_needs_vllm")
        and not _engine_gpus(view)
        and "vllm_num_engines",
        "eval_dataset": not remote_reward and "remote_rm_url",
        "dynamic_filtering": not remote_reward and "remote_rm_url",
        "partial_rollout": not _on(view, "async_train") and "async_train",
    }
    for name, needed in lacking.items():
        if needed and _on(view, name):
            flag, other = _flag(view, name), _flag(view, str(needed))
            hint = " above 1" if needed == "n_samples_per_prompt" else ""
            yield view.fault(view.where(flag), key=name, name=flag, needed=f"--{other}{hint}")
