"""The settings that are measured. Only those that are not `held_out` may shape a formula."""

from dataclasses import dataclass
from typing import Any

_COLUMNS = (
    "model_type num_hidden_layers hidden_size intermediate_size num_attention_heads num_key_value_heads"
    " head_dim vocab_size tie_word_embeddings"
)
_MODELS = {
    "Qwen2.5-0.5B": ("qwen2", 24, 896, 4864, 14, 2, 64, 151936, True),
    "Qwen2.5-1.5B": ("qwen2", 28, 1536, 8960, 12, 2, 128, 151936, True),
    "Qwen2.5-7B": ("qwen2", 28, 3584, 18944, 28, 4, 128, 152064, False),
    "Qwen3-0.6B": ("qwen3", 28, 1024, 3072, 16, 8, 128, 151936, True),
    "Qwen3-4B": ("qwen3", 36, 2560, 9728, 32, 8, 128, 151936, True),
    "Llama-3.2-1B": ("llama", 16, 2048, 8192, 32, 8, 64, 128256, True),
    "Llama-3.1-8B": ("llama", 32, 4096, 14336, 32, 8, 128, 128256, False),
}
# Generation is real for this many tokens; the rest of each completion is filled in.
GENERATED = 2


def config_of(model: str) -> dict[str, Any]:
    shape = dict(zip(_COLUMNS.split(), _MODELS[model], strict=True))
    return {**shape, "architectures": [f"{str(shape['model_type']).title()}ForCausalLM"]}


@dataclass(frozen=True)
class Trial:
    model: str
    batch: int
    prompt: int
    completion: int
    dtype: str = "bfloat16"
    bf16: bool = True
    checkpointing: bool = False
    lora: str = ""  # "all-linear", or "default" for PEFT's own choice of modules
    rank: int = 16
    beta: float = 0.04
    accumulation: int = 1
    attention: str = "sdpa"
    held_out: bool = False

    @property
    def config(self) -> dict[str, Any]:
        return config_of(self.model)


@dataclass(frozen=True)
class VerlTrial:
    model: str
    batch: int
    prompt: int
    completion: int
    packed: bool = True
    checkpointing: bool = True
    held_out: bool = True


@dataclass(frozen=True)
class EngineTrial:
    model: str
    held_out: bool = True


TRIALS = (
    Trial("Llama-3.2-1B", 4, 256, 512),
    Trial("Llama-3.2-1B", 4, 256, 512, dtype="float32", checkpointing=True, accumulation=2),
    Trial("Llama-3.2-1B", 2, 512, 1024, bf16=False, lora="all-linear"),
    Trial("Qwen2.5-0.5B", 8, 128, 256, dtype="float32", lora="all-linear", attention="eager"),
    Trial("Qwen3-0.6B", 2, 1024, 512, dtype="float32", bf16=False, beta=0.0),
    Trial("Qwen2.5-7B", 2, 384, 768, checkpointing=True, held_out=True),
    Trial("Qwen2.5-1.5B", 6, 200, 400, dtype="float32", beta=0.0, held_out=True),
    Trial("Llama-3.1-8B", 4, 700, 1500, checkpointing=True, lora="all-linear", rank=64),
    Trial("Qwen3-4B", 4, 300, 600, lora="default", rank=8, accumulation=2, held_out=True),
    Trial("Qwen2.5-1.5B", 4, 500, 700, checkpointing=True, lora="all-linear", rank=128, held_out=True),
)
VERL_TRIALS = (
    VerlTrial("Qwen2.5-0.5B", 4, 256, 512),
    VerlTrial("Llama-3.2-1B", 2, 512, 512, checkpointing=False),
    VerlTrial("Qwen2.5-1.5B", 4, 512, 256, packed=False, held_out=False),
    VerlTrial("Qwen3-0.6B", 2, 200, 1000, packed=False, checkpointing=False, held_out=False),
    VerlTrial("Qwen2.5-7B", 2, 512, 1024),
    VerlTrial("Qwen3-4B", 1, 300, 900, packed=False, held_out=False),
)
ENGINE_TRIALS = (EngineTrial("Qwen2.5-0.5B"), EngineTrial("Qwen3-0.6B"), EngineTrial("Llama-3.2-1B"))
