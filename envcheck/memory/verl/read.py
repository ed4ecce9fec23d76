"""A verl run as a workload, by what its release's FSDP workers do."""

from dataclasses import replace

from packaging.version import Version

from envcheck.catalog.models import from_name
from envcheck.catalog.vocabulary import possible_releases
from envcheck.memory.engine import budget_of
from envcheck.memory.reader import Reader, T
from envcheck.memory.shape import ALL_LINEAR, shape_of
from envcheck.memory.verl.names import named
from envcheck.memory.verl.phases import Batch, VerlWorkload
from envcheck.versions import within


class _Options:
    def __init__(self, reader: Reader, easyr1: bool) -> None:
        self.reader, self.easyr1 = reader, easyr1

    def __call__(self, names: str, otherwise: T) -> T:
        return self.reader.option(
            " ".join(named(name, easyr1=self.easyr1) for name in names.split()), otherwise
        )


def read_verl(reader: Reader) -> VerlWorkload:
    run, facts = reader.run, reader.facts
    easyr1 = any(name.startswith("worker.") for name in run.options)
    option = _Options(reader, easyr1)
    release = (
        Version("0.4") if easyr1 else reader.release("verl") or Version(possible_releases("verl", None)[-1])
    )
    if easyr1 or run.framework != "verl" or not (run.options_whole or run.open_ended):
        reader.assume(
            "The run is taken to work as verl's own trainer does, with its usual defaults.", sure=False
        )
    # Forks of the time between the two releases call themselves 0.1, and keep its defaults.
    first = release < Version("0.2") and not any(name.endswith("size_per_gpu") for name in run.options)
    release = release if first else max(release, Version("0.2"))
    if first:
        reader.assume(
            "verl 0.1 is taken to be a fork such as TinyZero, with that release's defaults.", sure=False
        )
    gpus = option("trainer.n_gpus_per_node", facts.machine.gpu_count or 8) * option("trainer.nnodes", 1)
    generations, parallel = (
        option("@rollout.n", 5 if easyr1 else 1),
        option("@actor.ulysses_sequence_parallel_size", 1),
    )
    prompt, completion = reader.lengths(
        option("data.max_prompt_length", 2048 if easyr1 else 512),
        option("data.max_response_length", 2048 if easyr1 else 512),
    )
    prompts = option("data.train_batch_size", 1024)
    dynamic = option("@actor.use_dynamic_bsz", False)
    budget = option("@actor.ppo_max_token_len_per_gpu", 16384)

    def batch(start: str, switch: str, tokens: str, usual: int, *, repeats: int = 1) -> Batch:
        if option(switch, dynamic):
            return Batch(
                named(tokens, easyr1=False), option(tokens, 2 * budget if "critic" in start else budget)
            )
        if each := option(f"{start}_per_gpu", usual if easyr1 else 0):
            return Batch(named(f"{start}_per_gpu", easyr1=easyr1), each, each)
        groups = max(1, gpus // parallel)
        if whole := option(start, (128 if "log_prob" in start else 64) if first else 0):
            return Batch(named(start, easyr1=False), whole, max(1, whole // groups) * repeats, groups)
        reader.assume(f"{named(start, easyr1=False)}_per_gpu is not set, and is taken as 1.")
        return Batch(named(f"{start}_per_gpu", easyr1=False), 1, 1)

    def scoring(role: str) -> Batch:
        start = f"@{role}.log_prob"
        return batch(
            f"{start}_micro_batch_size",
            f"{start}_use_dynamic_bsz",
            f"{start}_max_token_len_per_gpu",
            16,
            repeats=repeats,
        )

    # Those forks also multiply a micro-batch by rollout.n.
    repeats = generations if first else 1
    rank = option("@model.lora_rank", 0) or option("@model.lora.rank", 0)
    penalised = release < Version("0.4") or easyr1 or option("@actor.use_kl_loss", False)
    penalised = penalised or option("algorithm.use_kl_in_reward", False)
    vllm = facts.version("vllm")
    patched = within(vllm, "<0.7") or (vllm is None and first)
    if option("@rollout.name", "vllm") not in ("vllm", "???"):
        reader.assume("The rollout engine is taken to use its share as vLLM does.", sure=False)
    if option("reward_model.enable reward.reward_model.enable", False):
        reader.assume("The reward model is not counted.")
    workload = VerlWorkload(
        shape=reader.shape,
        release=release,
        easyr1=easyr1,
        gpus=gpus,
        shards=option("@actor.fsdp_config.fsdp_size", 0),
        sequence_parallel=parallel,
        prompt=prompt,
        completion=completion,
        weight_bytes=reader.size(option("@actor.fsdp_config.model_dtype", "fp32"), 4),
        compute_bytes=2,
        attention="flash" if "attention" not in run.settings else reader.attention("flash"),
        checkpointing=option("@model.enable_gradient_checkpointing", not first),
        liger=option("@model.use_liger", False),
        rank=rank,
        targets=reader.targets(ALL_LINEAR),
        expandable=reader.expandable() or release >= Version("0.6"),
        packed=option("@model.use_remove_padding", easyr1 or release >= Version("0.7")),
        mini_batch=min(prompts, option("@actor.ppo_mini_batch_size", 256)) * generations,
        step_batch=prompts * generations,
        update=batch(
            "@actor.ppo_micro_batch_size",
            "@actor.use_dynamic_bsz",
            "@actor.ppo_max_token_len_per_gpu",
            4,
            repeats=repeats,
        ),
        scoring=scoring("rollout"),
        reference=scoring("ref") if penalised else None,
        reference_bytes=reader.size(option("@ref.fsdp_config.model_dtype", "bf16"), 2),
        own_reference=penalised and not rank,
        # From 0.2 the reference is always on the host, whatever param_offload says.
        reference_resident=first and not option("@ref.fsdp_config.param_offload", False),
        entropy=release < Version("0.4") or option("@actor.entropy_coeff", 0.0) > 0,
        fused=option("@model.use_fused_kernels", False),
        offload_weights=option("@actor.fsdp_config.param_offload", easyr1),
        offload_optimizer=option("@actor.fsdp_config.optimizer_offload", easyr1),
        offload_activations=option("@model.enable_activation_offload", False),
        fsdp2=option("@actor.strategy", "fsdp") == "fsdp2",
        summons=bool(rank) and not option("@rollout.layered_summon", False),
        vllm="colocate",
        share=min(1.0, option("@rollout.gpu_memory_utilization", 0.6 if easyr1 else 0.5)),
        budget="free" if patched else budget_of(vllm, v1=_runs_v1(reader)),
        tensor_parallel=min(gpus, option("@rollout.tensor_model_parallel_size", 2)),
        # Until 0.5, an engine with a sleep mode sleeps whatever free_cache_engine says.
        sleeps=option("@rollout.free_cache_engine", True) or (release < Version("0.5") and not patched),
        wakes_whole=bool(within(vllm, ">=0.7,<0.8.3")) or (release < Version("0.4") and not patched),
        graphs=not option("@rollout.enforce_eager", release < Version("0.6")),
        engine_bytes=reader.size(option("@rollout.dtype", "bfloat16"), 2),
        # From 0.7 the engine is asked for the model's whole context.
        context=option("@rollout.max_model_len", 0)
        or (reader.context() if release >= Version("0.7") else None),
        batched_tokens=option("@rollout.max_num_batched_tokens", 8192),
        # Until 0.6, verl does not hand its max_num_seqs on to vLLM.
        engine_sequences=option("@rollout.max_num_seqs", 1024) if release >= Version("0.6") else 256,
    )
    workload = replace(
        workload, offload_policy=workload.fsdp2 and option("@actor.fsdp_config.offload_policy", False)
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
    table = "critic.fsdp" if workload.release >= Version("0.8") else "critic.model.fsdp_config"
    return replace(
        workload,
        critic=shape or reader.shape,
        critic_table=table,
        critic_bytes=reader.size(option(f"{table}.model_dtype", "fp32"), 4),
        critic_packed=option("critic.model.use_remove_padding", workload.release >= Version("0.8")),
        critic_checkpointing=option(
            "critic.model.enable_gradient_checkpointing", workload.release >= Version("0.2")
        ),
        critic_offload_weights=option(f"{table}.param_offload", False),
        critic_offload_optimizer=option(f"{table}.optimizer_offload", False),
    )
