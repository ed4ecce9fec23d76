"""TRL's GRPO trainer, and the vLLM server that it may generate with."""

from envcheck.diagnose.import_proof.steps import calls
from envcheck.diagnose.import_proof.walk import Start

TRAINER = Start("TRL's GRPOTrainer", calls("trl:GRPOConfig", "trl:GRPOTrainer"))
SERVER = Start("`trl vllm-serve`", calls("trl.scripts.vllm_serve:main"))
