"""verl's trainer. Ray and registries make its workers, which the source does not show, so they are listed."""

from envcheck.diagnose.import_proof.steps import USES_VLLM, calls, imports
from envcheck.diagnose.import_proof.walk import Start

_MEGATRON = ("set", "actor_rollout_ref.actor.strategy", "megatron")
_FSDP = ("not", _MEGATRON)
_SGLANG = ("set", "actor_rollout_ref.rollout.name", "sglang")
# Engine workers took the place of the FSDP workers.
_ENGINES = ("and", _FSDP, ("not", ("offers", "verl.workers.fsdp_workers:")))
_ASYNC = ("or", ("set", "actor_rollout_ref.rollout.mode", "async"), ("has", "verl.server_only"))
_SPMD = ("has", "vllm.spmd_rollout_in_verl")
_ROLLOUT = "verl.workers.rollout.vllm_rollout"

TRAINER = Start(
    "verl's trainer",
    [
        *imports("verl.trainer.main_ppo:", "verl.trainer.ppo.ray_trainer:"),
        *imports("verl.trainer.ppo.v1:", guard=("set", "trainer.use_v1", True)),
        *calls("verl.utils.dataset.rl_dataset:RLHFDataset"),
        *calls("verl.workers.fsdp_workers:ActorRolloutRefWorker", guard=_FSDP),
        *imports("verl.workers.engine_workers:", guard=_ENGINES),
        *calls("verl.workers.engine.fsdp.transformer_impl:FSDPEngineWithLMHead", guard=_ENGINES),
        *imports(f"{_ROLLOUT}:", guard=USES_VLLM),
        *imports("verl.workers.sharding_manager.fsdp_vllm:", guard=("and", USES_VLLM, _FSDP)),
        *calls(f"{_ROLLOUT}.vllm_rollout_spmd:vLLMRollout", guard=("and", USES_VLLM, _SPMD)),
        *imports(f"{_ROLLOUT}.vllm_async_server:", guard=("and", USES_VLLM, _ASYNC)),
        *imports("verl.workers.rollout.sglang_rollout.sglang_rollout:", guard=_SGLANG),
        *imports("verl.workers.rollout.sglang_rollout.async_sglang_server:", guard=("and", _SGLANG, _ASYNC)),
        *calls("verl.workers.megatron_workers:ActorRolloutRefWorker", guard=_MEGATRON),
        *calls(
            "verl.workers.engine.megatron.transformer_impl:MegatronEngineWithLMHead",
            guard=("and", _MEGATRON, ("not", ("offers", "verl.workers.megatron_workers:"))),
        ),
    ],
)
