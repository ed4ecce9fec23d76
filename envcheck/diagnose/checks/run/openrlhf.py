"""OpenRLHF's batches and placement. Flags go by their names before 0.10.2, which renamed nearly all."""

from collections.abc import Iterator
from math import gcd

from envcheck.catalog.tables import table
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, Unsettled, nearest_multiple, run_check


def _flag(settings: RunView, name: str) -> str:
    if settings.has("openrlhf.dotted_flags"):
        return str(table("renames")["renamed"]["openrlhf"].get(name, name))
    return name


def _on(settings: RunView, name: str) -> bool:
    return bool(settings.option(_flag(settings, name), False))


def _number(settings: RunView, name: str) -> int:
    return settings.number(_flag(settings, name))


def _gpus(settings: RunView, role: str) -> int:
    return _number(settings, f"{role}_num_nodes") * _number(settings, f"{role}_num_gpus_per_node")


def _engine_gpus(settings: RunView) -> int:
    if not _on(settings, "vllm_num_engines"):
        return 0
    return _number(settings, "vllm_num_engines") * _number(settings, "vllm_tensor_parallel_size")


def _replicas(settings: RunView) -> int:
    gpus = _gpus(settings, "actor") if settings.run.entry == "train_ppo_ray" else settings.count("processes")
    for name in ("ring_attn_size", "ds_tensor_parallel_size"):
        gpus //= settings.number(_flag(settings, name), 1)
    return max(1, gpus)


@run_check
def train_batch(settings: RunView) -> Iterator[Fault]:
    if not _on(settings, "use_dynamic_batch"):
        name, micro = _flag(settings, "train_batch_size"), _number(settings, "micro_train_batch_size")
        batch, replicas = settings.number(name), _replicas(settings)
        if batch % (micro * replicas):
            valid = nearest_multiple(batch, micro * replicas)
            yield settings.fault(
                settings.where(name), name=name, batch=batch, micro=micro, gpus=replicas, valid=valid
            )


@run_check
def rollout_batch(settings: RunView) -> Iterator[Fault]:
    name = _flag(settings, "rollout_batch_size")
    batch = settings.number(name)
    if settings.has("openrlhf.rollout_batch_divides_among_gpus"):
        if batch % (gpus := _gpus(settings, "actor")):
            why = f"is not a multiple of the actor's {gpus} GPUs"
            yield settings.fault(
                settings.where(name), name=name, batch=batch, why=why, valid=nearest_multiple(batch, gpus)
            )
    elif settings.has("openrlhf.rollout_fills_micro_batches"):
        samples, micro = (
            _number(settings, "n_samples_per_prompt"),
            _number(settings, "micro_rollout_batch_size"),
        )
        if batch * samples < (needed := micro * _replicas(settings)):
            why = f"x {samples} samples does not fill a micro-batch of {micro} on each of the actor's GPUs"
            valid = needed // gcd(needed, samples)
            yield settings.fault(settings.where(name), name=name, batch=batch, why=why, valid=valid)


@run_check
def colocation(settings: RunView) -> Iterator[Fault]:
    together = _on(settings, "colocate_all_models")
    if together and settings.has("openrlhf.colocates_vllm") and not _on(settings, "async_train"):
        actor, engines = _gpus(settings, "actor"), _engine_gpus(settings)
        if engines not in (0, actor):
            name = _flag(settings, "vllm_num_engines")
            size = _number(settings, "vllm_tensor_parallel_size")
            edit = f"--{name} {actor // size}"
            if actor % size:
                edit = f"--{name} {actor} --{_flag(settings, 'vllm_tensor_parallel_size')} 1"
            yield settings.fault(
                settings.where(name), key="vllm", role="vLLM", gpus=engines, actor=actor, edit=edit
            )
    has_reference = not settings.has("openrlhf.unused_reference_unchecked") or _on(settings, "init_kl_coef")
    if has_reference and (together or _on(settings, "colocate_actor_ref")):
        shape = {
            _flag(settings, f"ref_{part}"): _number(settings, f"actor_{part}")
            for part in ("num_nodes", "num_gpus_per_node")
        }
        if wrong := [name for name in shape if settings.number(name) != shape[name]]:
            yield settings.fault(
                settings.where(*wrong),
                key="reference",
                role="the reference model",
                gpus=_gpus(settings, "ref"),
                actor=_gpus(settings, "actor"),
                edit=" ".join(f"--{name} {shape[name]}" for name in wrong),
            )


@run_check
def gpus_present(settings: RunView) -> Iterator[Fault]:
    """A lower bound: the critic and a reward model would need more."""
    if any(_number(settings, f"{role}_num_nodes") > 1 for role in ("actor", "ref")):
        raise Unsettled("gpu.count")
    wanted = _gpus(settings, "actor")
    if not _on(settings, "colocate_all_models"):
        wanted += _engine_gpus(settings)
        if _on(settings, "init_kl_coef") and not _on(settings, "colocate_actor_ref"):
            wanted += _gpus(settings, "ref")
    if wanted > (gpus := settings.gpus(wanted)):
        yield settings.fault(
            settings.where(_flag(settings, "actor_num_gpus_per_node")), wanted=wanted, gpus=gpus
        )


@run_check
def prerequisites(settings: RunView) -> Iterator[Fault]:
    """Flags that the script refuses without another."""
    estimator = settings.option(_flag(settings, "advantage_estimator"), "gae")
    grouped = estimator in ("rloo", "reinforce_baseline", "group_norm") or _on(settings, "dynamic_filtering")
    remote_reward = _on(settings, "remote_rm_url") or _on(settings, "agent_func_path")
    lacking = {
        "advantage_estimator": grouped
        and _number(settings, "n_samples_per_prompt") < 2
        and "n_samples_per_prompt",
        "packing_samples": settings.has("openrlhf.packing_needs_vllm")
        and not _engine_gpus(settings)
        and "vllm_num_engines",
        "eval_dataset": not remote_reward and "remote_rm_url",
        "dynamic_filtering": not remote_reward and "remote_rm_url",
        "partial_rollout": not _on(settings, "async_train") and "async_train",
    }
    for name, needed in lacking.items():
        if needed and _on(settings, name):
            flag, other = _flag(settings, name), _flag(settings, str(needed))
            hint = " above 1" if needed == "n_samples_per_prompt" else ""
            yield settings.fault(settings.where(flag), key=name, name=flag, needed=f"--{other}{hint}")
