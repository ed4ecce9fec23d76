"""verl's rollout engine and workers against the GPUs, the model and the lengths."""

from collections.abc import Iterator

from envcheck.diagnose.checks.run.adapters import lora_ranks
from envcheck.diagnose.checks.run.placement import splits_heads, tensor_parallel_sizes
from envcheck.diagnose.checks.run.verl.batches import (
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
from envcheck.records.run import Setting

_TENSOR_PARALLEL = f"{ROLLOUT}.tensor_model_parallel_size"


def sequence_length(view: RunView) -> int:
    return view.number(f"{ROLLOUT}.prompt_length") + view.number(f"{ROLLOUT}.response_length")


def rollout_context(view: RunView) -> int:
    return view.limit(f"{ROLLOUT}.max_model_len") or sequence_length(view)


def asked_length(view: RunView) -> Setting | None:
    """The context that vLLM must have. None if it takes the model's own."""
    name = f"{ROLLOUT}.max_model_len"
    asked = view.limit(name) or 0
    if not view.has("verl.whole_context_by_default") and asked <= (length := sequence_length(view)):
        where = view.where("data.max_response_length")
        return Setting("data.max_prompt_length + data.max_response_length", length, where)
    return None if view.has("verl.ignores_max_model_len") else view.run.options.get(name)


def is_synchronous(view: RunView) -> bool:
    """Whether each worker makes a vllm.LLM, and does not start a server."""
    return not view.has("verl.server_only") and view.option(f"{ROLLOUT}.mode", "sync") == "sync"


@run_check
def gpus_present(view: RunView) -> Iterator[Fault]:
    name = "trainer.n_gpus_per_node"
    wanted = view.number(name)
    if wanted > 1 and wanted > (gpus := view.gpus(wanted)):
        view.certain &= view.number("trainer.nnodes") == 1  # in a cluster, this may be the head node
        yield view.fault(view.where(name), wanted=wanted, gpus=gpus)


@run_check
def rollout_groups(view: RunView) -> Iterator[Fault]:
    size, copies = view.number(_TENSOR_PARALLEL), view.number(f"{ROLLOUT}.data_parallel_size", 1)
    if size * copies > 1 and (gpus := world(view)) % (size * copies):
        valid = tensor_parallel_sizes(view, gpus // copies if gpus % copies == 0 else gpus)
        edit = f"{_TENSOR_PARALLEL}={nearest(size, valid)}"
        if gpus % copies:
            edit += f" {ROLLOUT}.data_parallel_size=1"
        where = view.where(_TENSOR_PARALLEL, "trainer.n_gpus_per_node")
        shape = f"{size}" + (f" x data_parallel_size {copies}" if copies > 1 else "")
        yield view.fault(where, size=shape, gpus=gpus, valid=listed(valid), edit=edit)


@run_check
def expert_groups(view: RunView) -> Iterator[Fault]:
    name = f"{ROLLOUT}.expert_parallel_size"
    if (size := view.limit(name) or 1) > 1 and view.option(f"{ROLLOUT}.name") != "trtllm":
        needed = view.number(_TENSOR_PARALLEL) * view.number(f"{ROLLOUT}.data_parallel_size")
        if size != needed:
            yield view.fault(view.where(name), size=size, needed=needed)


@run_check
def sequence_parallel_padding(view: RunView) -> Iterator[Fault]:
    for role in trained_roles(view):
        name, size = (
            f"{role}.ulysses_sequence_parallel_size",
            view.number(f"{role}.ulysses_sequence_parallel_size", 1),
        )
        switch = f"{role.removesuffix('.actor')}.model.use_remove_padding"
        checked = role == ACTOR or not view.has("verl.critic_shares_model_config")
        if size > 1 and checked and is_fsdp(view, role) and not view.option(switch):
            yield view.fault(view.where(name), key=role, name=name, switch=switch)


@run_check
def sequence_parallel_heads(view: RunView) -> Iterator[Fault]:
    name, size = sequence_parallel(view, ACTOR)
    if size > 1 and is_fsdp(view):
        if view.model().heads is None:
            raise Unsettled("model.type")
        if not splits_heads(view, size):
            valid = tensor_parallel_sizes(view, world(view))
            values = {"name": name, "size": size, "heads": view.model().heads, "valid": listed(valid)}
            yield view.fault(view.where(name), key="", best=nearest(size, valid), **values)


@run_check
def token_budget(view: RunView) -> Iterator[Fault]:
    """A micro-batch sized in tokens has to hold the longest sequence."""
    budgets = [(role, "use_dynamic_bsz", "ppo_max_token_len_per_gpu", role) for role in trained_roles(view)]
    scoring = ("log_prob_use_dynamic_bsz", "log_prob_max_token_len_per_gpu")
    budgets.append((ROLLOUT, *scoring, ACTOR))
    if uses_reference(view):
        budgets.append((REFERENCE, *scoring, REFERENCE))
    for part, switch, key, worker in budgets:
        name = f"{part}.{key}"
        inherited = part in (ROLLOUT, REFERENCE) and name not in view.run.options
        if inherited or not view.option(f"{part}.{switch}", False):
            continue
        # The reference model may or may not follow the actor's setting, by release.
        split = max(sequence_parallel(view, each)[1] for each in (worker, ACTOR))
        split *= view.number(f"{worker}.megatron.context_parallel_size", 1)
        budget, length = view.number(name), sequence_length(view)
        if budget * split < length:
            # Later releases do not pad, and so fail only when a sequence that long comes up.
            view.certain &= not view.has("verl.engine_workers")
            needed = -(-length // split)
            yield view.fault(
                view.where(name), key=part, name=name, budget=budget, length=length, needed=needed
            )


@run_check
def batched_tokens(view: RunView) -> Iterator[Fault]:
    """verl's own check, which is for chunked prefill. vLLM's is for the lack of it: see prefill.py."""
    name = f"{ROLLOUT}.max_num_batched_tokens"
    if not view.has("verl.checks_batched_tokens") or not is_synchronous(view):
        return
    if view.option(f"{ROLLOUT}.enable_chunked_prefill"):
        length = rollout_context(view)
        if (tokens := view.number(name)) < length:
            where = view.where(name, "data.max_response_length")
            yield view.fault(where, tokens=tokens, length=length)


@run_check
def lora_rank(view: RunView) -> Iterator[Fault]:
    name = "actor_rollout_ref.model.lora_rank"
    if not view.option(name, 0) or view.option("actor_rollout_ref.model.lora.merge", False):
        return
    rank, valid = view.number(name), lora_ranks(view.facts)
    if rank > valid[-1] or (not view.has("verl.rounds_lora_rank") and rank not in valid):
        yield view.fault(view.where(name), rank=rank, valid=listed(valid), best=nearest(rank, valid))


@run_check
def critic_model(view: RunView) -> Iterator[Fault]:
    if "critic" in trained_roles(view) and "critic.model.path" not in view.run.options:
        path = str(view.option("critic.model.path"))
        if path.startswith("~/models/"):
            yield view.fault(view.run.location, path=path)
