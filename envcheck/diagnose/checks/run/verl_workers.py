"""verl's rollout engine and workers against the GPUs, the model and the lengths."""

from collections.abc import Iterator

from envcheck.diagnose.checks.run.adapters import lora_ranks
from envcheck.diagnose.checks.run.placement import splits_heads, tensor_parallel_sizes
from envcheck.diagnose.checks.run.verl_batches import (
    ACTOR,
    REFERENCE,
    ROLLOUT,
    is_fsdp,
    sequence_parallel,
    trained_roles,
    uses_reference,
    world,
)
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, Unsettled, listed, nearest, run_check

_TENSOR_PARALLEL = f"{ROLLOUT}.tensor_model_parallel_size"


def sequence_length(settings: RunView) -> int:
    return settings.number(f"{ROLLOUT}.prompt_length") + settings.number(f"{ROLLOUT}.response_length")


def rollout_context(settings: RunView) -> int:
    return settings.limit(f"{ROLLOUT}.max_model_len") or sequence_length(settings)


def is_synchronous(settings: RunView) -> bool:
    """Whether each worker makes a vllm.LLM, and does not start a server."""
    return not settings.has("verl.server_only") and settings.option(f"{ROLLOUT}.mode", "sync") == "sync"


@run_check
def gpus_present(settings: RunView) -> Iterator[Fault]:
    name = "trainer.n_gpus_per_node"
    wanted = settings.number(name)
    if wanted > 1 and wanted > (gpus := settings.gpus(wanted)):
        settings.certain &= settings.number("trainer.nnodes") == 1  # in a cluster, this may be the head node
        yield settings.fault(settings.where(name), wanted=wanted, gpus=gpus)


@run_check
def rollout_groups(settings: RunView) -> Iterator[Fault]:
    size, copies = settings.number(_TENSOR_PARALLEL), settings.number(f"{ROLLOUT}.data_parallel_size", 1)
    if size * copies > 1 and (gpus := world(settings)) % (size * copies):
        valid = tensor_parallel_sizes(settings, gpus // copies if gpus % copies == 0 else gpus)
        edit = f"{_TENSOR_PARALLEL}={nearest(size, valid)}"
        if gpus % copies:
            edit += f" {ROLLOUT}.data_parallel_size=1"
        where = settings.where(_TENSOR_PARALLEL, "trainer.n_gpus_per_node")
        shape = f"{size}" + (f" x data_parallel_size {copies}" if copies > 1 else "")
        yield settings.fault(where, size=shape, gpus=gpus, valid=listed(valid), edit=edit)


@run_check
def expert_groups(settings: RunView) -> Iterator[Fault]:
    name = f"{ROLLOUT}.expert_parallel_size"
    if (size := settings.limit(name) or 1) > 1 and settings.option(f"{ROLLOUT}.name") != "trtllm":
        needed = settings.number(_TENSOR_PARALLEL) * settings.number(f"{ROLLOUT}.data_parallel_size")
        if size != needed:
            yield settings.fault(settings.where(name), size=size, needed=needed)


@run_check
def sequence_parallel_padding(settings: RunView) -> Iterator[Fault]:
    for role in trained_roles(settings):
        name, size = (
            f"{role}.ulysses_sequence_parallel_size",
            settings.number(f"{role}.ulysses_sequence_parallel_size", 1),
        )
        switch = f"{role.removesuffix('.actor')}.model.use_remove_padding"
        checked = role == ACTOR or not settings.has("verl.critic_shares_model_config")
        if size > 1 and checked and is_fsdp(settings, role) and not settings.option(switch):
            yield settings.fault(settings.where(name), key=role, name=name, switch=switch)


@run_check
def sequence_parallel_heads(settings: RunView) -> Iterator[Fault]:
    name, size = sequence_parallel(settings, ACTOR)
    if size > 1 and is_fsdp(settings):
        if settings.model().heads is None:
            raise Unsettled("model.type")
        if not splits_heads(settings, size):
            valid = tensor_parallel_sizes(settings, world(settings))
            values = {"name": name, "size": size, "heads": settings.model().heads, "valid": listed(valid)}
            yield settings.fault(settings.where(name), key="", best=nearest(size, valid), **values)


@run_check
def token_budget(settings: RunView) -> Iterator[Fault]:
    """A micro-batch sized in tokens has to hold the longest sequence."""
    budgets = [
        (role, "use_dynamic_bsz", "ppo_max_token_len_per_gpu", role) for role in trained_roles(settings)
    ]
    scoring = ("log_prob_use_dynamic_bsz", "log_prob_max_token_len_per_gpu")
    budgets.append((ROLLOUT, *scoring, ACTOR))
    if uses_reference(settings):
        budgets.append((REFERENCE, *scoring, REFERENCE))
    for part, switch, key, worker in budgets:
        name = f"{part}.{key}"
        inherited = part in (ROLLOUT, REFERENCE) and name not in settings.run.options
        if inherited or not settings.option(f"{part}.{switch}", False):
            continue
        # The reference model may or may not follow the actor's setting, by release.
        split = max(sequence_parallel(settings, each)[1] for each in (worker, ACTOR))
        split *= settings.number(f"{worker}.megatron.context_parallel_size", 1)
        budget, length = settings.number(name), sequence_length(settings)
        if budget * split < length:
            # Later releases do not pad, and so fail only when a sequence that long comes up.
            settings.certain &= not settings.has("verl.engine_workers")
            needed = -(-length // split)
            yield settings.fault(
                settings.where(name), key=part, name=name, budget=budget, length=length, needed=needed
            )


@run_check
def batched_tokens(settings: RunView) -> Iterator[Fault]:
    """verl's own check, which is for chunked prefill. vLLM's is for the lack of it: see prefill.py."""
    name = f"{ROLLOUT}.max_num_batched_tokens"
    if not settings.has("verl.checks_batched_tokens") or not is_synchronous(settings):
        return
    if settings.option(f"{ROLLOUT}.enable_chunked_prefill"):
        length = rollout_context(settings)
        if (tokens := settings.number(name)) < length:
            where = settings.where(name, "data.max_response_length")
            yield settings.fault(where, tokens=tokens, length=length)


@run_check
def lora_rank(settings: RunView) -> Iterator[Fault]:
    name = "actor_rollout_ref.model.lora_rank"
    if not settings.option(name, 0) or settings.option("actor_rollout_ref.model.lora.merge", False):
        return
    rank, valid = settings.number(name), lora_ranks(settings.facts)
    if rank > valid[-1] or (not settings.has("verl.rounds_lora_rank") and rank not in valid):
        yield settings.fault(settings.where(name), rank=rank, valid=listed(valid), best=nearest(rank, valid))


@run_check
def critic_model(settings: RunView) -> Iterator[Fault]:
    if "critic" in trained_roles(settings) and "critic.model.path" not in settings.run.options:
        path = str(settings.option("critic.model.path"))
        if path.startswith("~/models/"):
            yield settings.fault(settings.run.location, path=path)
