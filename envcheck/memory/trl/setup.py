"""How a GRPOTrainer run is set up, as far as its memory depends on it."""

from dataclasses import dataclass
from typing import Literal

from envcheck.catalog.features import Release
from envcheck.memory.workload import Workload

# How hidden states become log-probabilities: see logits.py.
Head = Literal["rows", "selective", "scaled", "liger", "tiled", "compiled"]

# Elements: the defaults in deepspeed/runtime/zero/config.py.
ZERO_BUCKET = 500_000_000
ZERO_LIVE = 1_000_000_000


@dataclass(frozen=True, kw_only=True)
class TrlSetup(Workload):
    release: Release
    trainer: str = "trl"  # or swift, unsloth or fork
    in_python: bool = False  # the options are keywords in a script, not flags or a recipe
    tuner_option: str = ""  # what ms-swift calls the choice of LoRA
    own_load: bool = False  # the script calls from_pretrained itself
    batch: int  # per_device_train_batch_size
    per_prompt: int = 1  # sequences for each of those: num_generations where the batch counts prompts
    generations: int
    accumulation: int
    generation_steps: int = 1  # micro-batches that are generated together
    steps_stated: bool = False  # by steps_per_generation
    has_bf16: bool = True  # the GPU
    autocast: bool
    head: Head
    prompt_logits: bool = False  # logits_to_keep is not passed
    reference_bytes: int = 0  # per parameter; 0 if there is no second model
    scores: bool = False  # log-probabilities are computed before the update, with no gradients
    adapter_bytes: int = 4
    moments: float = 2  # of the optimizer, per parameter
    moment_bytes: int = 0  # 0 for the parameter's own
    foreach: bool = True
    zero: int | None = None
    fsdp: bool = False
    spread: int = 1  # GPUs over which a device_map lays out the layers
    offload_optimizer: bool = False
    offload_weights: bool = False
    on_disk: bool = False  # what is offloaded goes to NVMe
    yields_optimizer: bool = False  # ms-swift moves these to the host while vLLM runs
    yields_weights: bool = False
    sync_batches: int = 1  # ms-swift's move_model_batches: it gathers the layers in so many parts
    engine_prefix: str | None = "vllm_"  # of its options' names; None for a server that is out of sight
    gathers: bool = True  # ds3_gather_for_generation
    bucket: int = ZERO_BUCKET
    live: int = ZERO_LIVE

    @property
    def rows(self) -> int:
        return self.batch * self.per_prompt

    @property
    def trained_bytes(self) -> int:
        return self.adapter_bytes if self.rank else self.weight_bytes

    @property
    def stream_bytes(self) -> int:
        return self.compute_bytes if self.zero is not None or self.fsdp else self.weight_bytes

    @property
    def logit_bytes(self) -> int:
        """accelerate casts a model's outputs to fp32 under autocast, which DeepSpeed does without."""
        return 4 if self.autocast and self.zero is None and self.trainer != "unsloth" else self.compute_bytes

    def can_run(self) -> bool:
        if self.zero is None:
            return True
        # bitsandbytes neither lets ZeRO-3 split its weights nor steps on the host.
        if self.moment_bytes == 1 and self.offload_optimizer:
            return False
        return not (self.zero == 3 and (self.bits or self.head == "liger"))
