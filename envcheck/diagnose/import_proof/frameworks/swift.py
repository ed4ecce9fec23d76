"""ms-swift's GRPO. It finds its trainer by name, so that is listed. The modules moved in 4.0."""

from envcheck.diagnose.import_proof.steps import imports
from envcheck.diagnose.import_proof.walk import Start

IMPORTS = Start(
    "ms-swift's GRPO",
    imports(
        "swift.llm.train.rlhf:",
        "swift.trainers.rlhf_trainer.grpo_trainer:",
        "swift.pipelines.train.rlhf:",
        "swift.rlhf_trainers.grpo_trainer:",
    ),
)
