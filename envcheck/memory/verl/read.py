"""A verl run as a workload, by what its release's FSDP workers do."""

from dataclasses import replace

from envcheck.catalog.features import Release, has
from envcheck.catalog.models import from_name
from envcheck.memory.engine import budget_of
from envcheck.memory.reader import Reader, T
from envcheck.memory.shape import ALL_LINEAR, shape_of
from envcheck.memory.verl.names import ACTOR, MODEL, REFERENCE, ROLLOUT, named
from envcheck.memory.verl.phases import Batch, VerlWorkload
from envcheck.versions import within

# The releases that forks work like: EasyR1, and one that calls itself 0.1 but has batches per GPU.
_EASYR1, _LATE_FORK = Release("0.4"), Release("0.2")


class _Options:
    def __init__(self, reader: Reader, easyr1: bool) -> None:
        self.reader, self.easyr1 = reader, easyr1

    def __call__(self, name: str, otherwise: T) -> T:
        return self.reader.option(named(name, easyr1=self.easyr1), otherwise)


def read_verl(reader: Reader) -> VerlWorkload:
    run, facts = reader.run, reader.facts
    easyr1 = any(name.startswith("worker.") for name in run.options)
    option = _Options(reader, easyr1)
    release = _EASYR1 if easyr1 else reader.release("verl")
    if easyr1 or run.framework != "verl" or not (run.options_whole or run.open_ended):
        reader.assume(
            "The run is taken to work as verl's own trainer does, with its usual defaults.", sure=False
        )
    if not release.has("verl.per_gpu_batches") and any(name.endswith("size_per_gpu") for name in run.options):
        release = _LATE_FORK
    first = not release.has("verl.per_gpu_batches")
    if first:
        reader.assume(
            "verl 0.1 is taken to be a fork such as TinyZero, with that release's defaults.", sure=False
        )
    gpus = option("trainer.n_gpus_per_node", facts.machine.gpu_count or 8) * option("trainer.nnodes", 1)
    generations, parallel = (
        option(f"{ROLLOUT}.n", 5 if easyr1 else 1),
        option(f"{ACTOR}.ulysses_sequence_parallel_size", 1),
    )
    prompt, completion = reader.lengths(
        option("data.max_prompt_length", 2048 if easyr1 else 512),
        option("data.max_response_length", 2048 if easyr1 else 512),
    )
    prompts = option("data.train_batch_size", 1024)
    dynamic = option(f"{ACTOR}.use_dynamic_bsz", False)
    budget = option(f"{ACTOR}.ppo_max_token_len_per_gpu", 16384)

    def batch(start: str, switch: str, tokens: str, usual: int, *, repeats: int = 1) -> Batch:
        if option(switch, dynamic):
            return Batch(tokens, option(tokens, 2 * budget if "critic" in start else budget))
        if each := option(f"{start}_per_gpu", usual if easyr1 else 0):
            return Batch(named(f"{start}_per_gpu", easyr1=easyr1), each, each)
        groups = max(1, gpus // parallel)
        if whole := option(start, (128 if "log_prob" in start else 64) if first else 0):
            return Batch(start, whole, max(1, whole // groups) * repeats, groups)
        reader.assume(f"{start}_per_gpu is not set, and is taken as 1.")
        return Batch(f"{start}_per_gpu", 1, 1)

    def scoring(role: str) -> Batch:
        start = f"{role}.log_prob"
        return batch(
            f"{start}_micro_batch_size",
            f"{start}_use_dynamic_bsz",
            f"{start}_max_token_len_per_gpu",
            16,
            repeats=repeats,
        )

    # Those forks also multiply a micro-batch by rollout.n.
    repeats = generations if first else 1
    rank = option(f"{MODEL}.lora_rank", 0) or option(f"{MODEL}.lora.rank", 0)
    penalised = not release.has("verl.optional_reference") or easyr1 or option(f"{ACTOR}.use_kl_loss", False)
    penalised = penalised or option("algorithm.use_kl_in_reward", False)
    vllm = facts.version("vllm")
    patched = has(facts, "vllm.sleep_mode") is False or (vllm is None and first)
    if option(f"{ROLLOUT}.name", "vllm") not in ("vllm", "???"):
        reader.assume("The rollout engine is taken to use its share as vLLM does.", sure=False)
    workload = VerlWorkload(
        shape=reader.shape,
        release=release,
        easyr1=easyr1,
        gpus=gpus,
        shards=option(f"{ACTOR}.fsdp_config.fsdp_size", 0),
        sequence_parallel=parallel,
        prompt=prompt,
        completion=completion,
        weight_bytes=reader.size(option(f"{ACTOR}.fsdp_config.model_dtype", "fp32"), 4),
        compute_bytes=2,
        attention="flash" if "attention" not in run.settings else reader.attention("flash"),
        checkpointing=option(f"{MODEL}.enable_gradient_checkpointing", not first),
        liger=option(f"{MODEL}.use_liger", False),
        rank=rank,
        targets=reader.targets(ALL_LINEAR),
        expandable=reader.expandable() or release.has("verl.expandable_segments"),
        packed=option(f"{MODEL}.use_remove_padding", easyr1 or release.has("verl.packs_by_default")),
        mini_batch=min(prompts, option(f"{ACTOR}.ppo_mini_batch_size", 256)) * generations,
        step_batch=prompts * generations,
        update=batch(
            f"{ACTOR}.ppo_micro_batch_size",
            f"{ACTOR}.use_dynamic_bsz",
            f"{ACTOR}.ppo_max_token_len_per_gpu",
            4,
            repeats=repeats,
        ),
        scoring=scoring(ROLLOUT),
        reference=scoring(REFERENCE) if penalised else None,
        reference_bytes=reader.size(option(f"{REFERENCE}.fsdp_config.model_dtype", "bf16"), 2),
        own_reference=penalised and not rank,
        # From 0.2 the reference is always on the host, whatever param_offload says.
        reference_resident=first and not option(f"{REFERENCE}.fsdp_config.param_offload", False),
        entropy=not release.has("verl.optional_entropy") or option(f"{ACTOR}.entropy_coeff", 0.0) > 0,
        fused=option(f"{MODEL}.use_fused_kernels", False),
        offload_weights=option(f"{ACTOR}.fsdp_config.param_offload", easyr1),
        offload_optimizer=option(f"{ACTOR}.fsdp_config.optimizer_offload", easyr1),
        offload_activations=option(f"{MODEL}.enable_activation_offload", False),
        fsdp2=option(f"{ACTOR}.strategy", "fsdp") == "fsdp2",
        summons=bool(rank) and not option(f"{ROLLOUT}.layered_summon", False),
        vllm="colocate",
        share=min(1.0, option(f"{ROLLOUT}.gpu_memory_utilization", 0.6 if easyr1 else 0.5)),
        budget="free" if patched else budget_of(vllm, v1=_runs_v1(reader)),
        tensor_parallel=min(gpus, option(f"{ROLLOUT}.tensor_model_parallel_size", 2)),
        sleeps=option(f"{ROLLOUT}.free_cache_engine", True)
        or (not release.has("verl.optional_sleep") and not patched),
        wakes_whole=bool(has(facts, "vllm.wakes_whole"))
        or (not release.has("verl.wakes_weights_first") and not patched),
        graphs=not option(f"{ROLLOUT}.enforce_eager", not release.has("verl.graphs_by_default")),
        engine_bytes=reader.size(option(f"{ROLLOUT}.dtype", "bfloat16"), 2),
        context=option(f"{ROLLOUT}.max_model_len", 0)
        or (reader.context() if release.has("verl.whole_context_by_default") else None),
        batched_tokens=option(f"{ROLLOUT}.max_num_batched_tokens", 8192),
        engine_sequences=option(f"{ROLLOUT}.max_num_seqs", 1024)
        if release.has("verl.passes_max_num_seqs")
        else 256,
    )
    workload = replace(
        workload, offload_policy=workload.fsdp2 and option(f"{ACTOR}.fsdp_config.offload_policy", False)
    )
    if not option("critic.enable", option("algorithm.adv_estimator", "grpo" if easyr1 else "gae") == "gae"):
        return workload
    update = batch(
        "critic.ppo_micro_batch_size", "critic.use_dynamic_bsz", "critic.ppo_max_token_len_per_gpu", 4
    )
    return _with_critic(option, replace(workload, critic_update=update))


def _runs_v1(reader: Reader) -> bool:
    """vLLM 0.8 falls back to V0 on an old GPU, and for xformers."""
    old = any(within(gpu.capability, "<8") for gpu in reader.facts.machine.gpus or ())
    by_default = not old and reader.variable("VLLM_ATTENTION_BACKEND") != "XFORMERS"
    return {"0": False, "1": True}.get(reader.variable("VLLM_USE_V1"), by_default)


def _with_critic(option: _Options, workload: VerlWorkload) -> VerlWorkload:
    reader = option.reader
    path = reader.known(reader.run.options.get("critic.model.path"), "")
    shape = reader.shape if path == reader.model.name else shape_of(from_name(path or ""))
    if shape is None:
        reader.assume("The critic is taken to be as large as the actor.", sure=False)
    table = (
        "critic.fsdp"
        if workload.release.has("verl.critic_shares_model_config")
        else "critic.model.fsdp_config"
    )
    return replace(
        workload,
        critic=shape or reader.shape,
        critic_table=table,
        critic_bytes=reader.size(option(f"{table}.model_dtype", "fp32"), 4),
        critic_packed=option(
            "critic.model.use_remove_padding", workload.release.has("verl.critic_shares_model_config")
        ),
        critic_checkpointing=option(
            "critic.model.enable_gradient_checkpointing",
            workload.release.has("verl.critic_checkpointing_by_default"),
        ),
        critic_offload_weights=option(f"{table}.param_offload", False),
        critic_offload_optimizer=option(f"{table}.optimizer_offload", False),
    )
