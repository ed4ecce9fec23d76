"""What a forward pass keeps for its backward pass, and what it needs in passing.

Each term names a tensor that autograd saves in transformers' Llama-style layer.
"""

from dataclasses import dataclass

from envcheck.memory.constants import TOWER_ACTIVATIONS
from envcheck.memory.shape import Shape
from envcheck.memory.workload import Workload


@dataclass(frozen=True)
class Pass:
    """One micro-batch through one network."""

    workload: Workload
    shape: Shape
    tokens: float
    length: float  # of the longest sequence
    stream_bytes: int  # per element of the residual stream: 4 if fp32 weights run under autocast
    adapter_bytes: int  # per element of an adapter's products
    checkpointing: bool
    image_tokens: float = 0

    def saved(self) -> float:
        """At the end of the forward pass."""
        shape = self.shape
        per_layer = shape.hidden * self.stream_bytes if self.checkpointing else self._layer()
        # A checkpointed block keeps only its input, a twentieth of the whole. Adapters leave a tower frozen.
        tower = 0 if self.workload.rank else self.image_tokens * shape.towers * TOWER_ACTIVATIONS
        return self.tokens * (
            shape.layers * per_layer + self._norm(shape.hidden, self.stream_bytes) + self._stream()
        ) + tower / (20 if self.checkpointing else 1)

    def lingering(self) -> float:
        """Alive until the backbone returns: the last layer's output and the embeddings, where a norm has
        kept its own fp32 copy instead."""
        return self.tokens * self._stream() * (2 - self.checkpointing) if self.stream_bytes < 4 else 0

    def backward(self) -> float:
        """Beyond `saved`, in the last layer: its recomputed tensors, and the gradients of its widest."""
        scores = 2 * self._scores() if self.workload.attention == "eager" else 0
        gradients = max(2 * self.shape.mlp_width * self.workload.compute_bytes, scores) + self._stream()
        return self.tokens * (gradients + (self._layer() if self.checkpointing else 0))

    def passing(self) -> float:
        """With no gradients: the MLP's gate, up and product, or attention's scores, beside the stream."""
        size = self.workload.compute_bytes
        mlp = self.shape.mlp_width * (3 * size + (2 * self.adapter_bytes if self._adapts("up_proj") else 0))
        scores = self._scores() if self.workload.attention == "eager" else 0
        return self.tokens * (max(mlp, scores) + 4 * self._stream())

    def _layer(self) -> float:
        """Bytes per token."""
        shape, size = self.shape, self.workload.compute_bytes
        norms = shape.norms * self._norm(shape.hidden, self.stream_bytes)
        if shape.head_norms:
            norms += self._norm(shape.queries + shape.keys, size)
        inputs = (
            self._input(shape.hidden, self.stream_bytes, "q_proj", "k_proj", "v_proj")
            + self._input(shape.hidden, self.stream_bytes, "gate_proj", "up_proj")
            + self._input(shape.mlp_width, size, "down_proj")
        )
        # SiLU keeps the gate, and the product both its factors. Liger recomputes SiLU's result.
        mlp = (2 if self.workload.liger else 3) * shape.mlp_width * size
        # Each expert is handed a copy of the token, and its answer is kept to be weighted.
        routed = 2 * shape.routes * shape.hidden * size
        adapters = len(self.workload.targets) * self.workload.rank * self.adapter_bytes
        return norms + inputs + mlp + routed + adapters + self._attention()

    def _attention(self) -> float:
        shape, size = self.shape, self.workload.compute_bytes
        projected = self._input(shape.queries, size, "o_proj")
        if self.workload.attention == "eager":
            return 3 * shape.queries * size + self._scores() + projected
        # The kernel keeps its output, which the projection shares unless an adapter copies it.
        output = shape.queries * size + (projected if self._copies(size) else 0)
        if self.workload.attention == "flash":
            return (shape.queries + 2 * shape.keys) * size + output
        # With padding, SDPA gets keys and values repeated for every head, and a mask.
        return (3 * shape.queries + self.length) * size + output

    def _scores(self) -> float:
        """Softmax in fp32, and its result cast back."""
        size = self.workload.compute_bytes
        return self.shape.heads * self.length * (4 + (size if size < 4 else 0))

    def _norm(self, width: int, size: int) -> float:
        """RMSNorm keeps its input in fp32, and the normalised input if its weight is trained."""
        return width * (size if self.workload.liger else 4 + (0 if self.workload.rank else size))

    def _input(self, width: int, size: int, *projections: str) -> float:
        """A frozen projection keeps nothing. Trained ones share their input unless each casts it."""
        readers = sum(map(self._adapts, projections)) if self.workload.rank else len(projections)
        if self._copies(size):
            return (
                readers * width * (self.adapter_bytes if self.workload.rank else self.workload.compute_bytes)
            )
        return width * size if readers else 0

    def _copies(self, size: int) -> bool:
        # PEFT casts to its fp32 adapters, and autocast casts back.
        return (
            (size, self.adapter_bytes) != (4, 4)
            if self.workload.rank
            else size != self.workload.compute_bytes
        )

    def _adapts(self, projection: str) -> bool:
        return bool(self.workload.rank) and projection in self.workload.targets

    def _stream(self) -> int:
        return self.shape.hidden * self.stream_bytes
