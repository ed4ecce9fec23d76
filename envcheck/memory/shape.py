"""A decoder's sizes, and the parameter counts that follow from them."""

from dataclasses import astuple, dataclass
from functools import cached_property

from envcheck.records.facts import Model

ATTENTION = ("q_proj", "k_proj", "v_proj", "o_proj")
MLP = ("gate_proj", "up_proj", "down_proj")
ALL_LINEAR = frozenset(ATTENTION + MLP)

_LARGEST = 2**40  # a config.json with more in any field is not a model's

# Families whose layers are attention and a gated MLP, as the formulas take them to be.
_PLAIN = frozenset(
    {"llama", "mistral", "mixtral", "phi3", "smollm3", "gemma", "gemma2", "gemma3", "gemma3_text"}
    | {"qwen2", "qwen2_moe", "qwen2_vl", "qwen2_5_vl", "qwen2_5_omni"}
    | {"qwen3", "qwen3_moe", "qwen3_vl", "qwen3_vl_moe"}
)


@dataclass(frozen=True)
class Shape:
    layers: int
    hidden: int
    intermediate: int
    heads: int
    queries: int  # the width of all query heads
    keys: int  # the width of all key heads, and of all value heads
    vocabulary: int
    tied: bool
    mlp_parameters: int  # of the mean layer, every expert included
    mlp_width: int  # that one token passes through
    routes: int = 0  # experts per token
    towers: int = 0  # parameters of the vision and audio encoders
    head_norms: bool = False  # queries and keys are normalised
    norms: int = 2  # per layer
    plain: bool = True

    @cached_property
    def embedding(self) -> int:
        return self.vocabulary * self.hidden

    @cached_property
    def ends(self) -> int:
        """The embedding and the output head."""
        return self.embedding * (1 if self.tied else 2)

    @cached_property
    def layer(self) -> int:
        return 2 * self.hidden * (self.queries + self.keys) + self.mlp_parameters + self.norms * self.hidden

    @cached_property
    def parameters(self) -> int:
        return self.layers * self.layer + self.ends + self.towers

    @cached_property
    def cache_per_token(self) -> int:
        """Elements of the KV cache."""
        return 2 * self.layers * self.keys

    def adapters(self, rank: int, targets: frozenset[str]) -> int:
        sides = (self.queries, self.keys, self.keys, self.queries, *[self.mlp_width] * 3)
        widths = (side for name, side in zip(ATTENTION + MLP, sides, strict=True) if name in targets)
        return self.layers * rank * sum(self.hidden + side for side in widths)


def shape_of(model: Model | None) -> Shape | None:
    if not (model and model.layers and model.hidden and model.heads and model.vocabulary):
        return None
    intermediate = model.intermediate or model.expert_intermediate
    sizes = (size for size in astuple(model) if isinstance(size, int))
    if not intermediate or model.heads > model.hidden or max(sizes) > _LARGEST:
        return None
    stored = passed = intermediate
    routes = (model.active_experts or 1) if model.experts else 0
    if model.experts:
        expert, shared = model.expert_intermediate or intermediate, model.shared_intermediate or 0
        dense = min(model.dense_layers, model.layers) / model.layers
        stored = round(dense * intermediate + (1 - dense) * (model.experts * expert + shared))
        passed = routes * expert + shared
    head, kind = model.head_size or model.hidden // model.heads, model.type or ""
    return Shape(
        layers=model.layers,
        hidden=model.hidden,
        intermediate=intermediate,
        heads=model.heads,
        queries=model.heads * head,
        keys=(model.kv_heads or model.heads) * head,
        vocabulary=model.vocabulary,
        tied=model.tied is not False,  # transformers saves the key only where it is not the default
        mlp_parameters=3 * model.hidden * stored,
        mlp_width=passed,
        routes=routes,
        towers=model.tower_parameters or 0,
        head_norms=kind.startswith(("qwen3", "gemma3")),
        norms=4 if kind.startswith(("gemma2", "gemma3")) else 2,
        plain=kind in _PLAIN,
    )
