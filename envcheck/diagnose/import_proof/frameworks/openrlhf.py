"""OpenRLHF's trainer. Ray makes its workers, which the source does not show, so they are listed here."""

from envcheck.diagnose.import_proof.steps import USES_VLLM, calls, imports
from envcheck.diagnose.import_proof.walk import Start

TRAINER = Start(
    "OpenRLHF's trainer",
    [
        *imports("openrlhf.cli.train_ppo_ray:", "openrlhf.trainer.ppo_trainer:"),
        *calls("openrlhf.utils.deepspeed.deepspeed:DeepspeedStrategy", "openrlhf.models.actor:Actor"),
        *imports("openrlhf.trainer.ray.vllm_worker_wrap:", guard=USES_VLLM),
        *calls("openrlhf.trainer.ray.vllm_engine:LLMRayActor", guard=USES_VLLM),
        *calls("openrlhf.trainer.ray.vllm_engine:RolloutRayActor", guard=USES_VLLM),
    ],
)
