"""What it takes to turn hidden states into log-probabilities.

docs/concepts/memory.md says which release does what.
"""

from envcheck.memory.trl.setup import TrlSetup

# Tokens by vocabulary entries: the chunk sizes in TRL's kernels/chunked_logprob.py and trainer/utils.py.
_TILE = 4096, 32768


def in_forward(workload: TrlSetup, rows: int, tokens: float) -> float:
    """The head's own output, before anything is made of it."""
    if workload.head == "tiled":
        return _tile(workload, rows * tokens)
    if workload.head in ("liger", "compiled"):
        return 0
    return rows * tokens * workload.shape.vocabulary * workload.compute_bytes


def in_update(workload: TrlSetup, rows: int, tokens: float) -> float:
    """At the peak of the loss and its backward pass, for `rows` sequences with `tokens` logits each."""
    shape = workload.shape
    head_gradient = 0 if workload.rank else shape.embedding
    if workload.head == "tiled":
        # The gradients of the hidden states and of the head are summed in fp32, then cast.
        summed = rows * tokens * shape.hidden + head_gradient
        return _tile(workload, rows * tokens) + summed * (4 + (2 if workload.stream_bytes < 4 else 0))
    row = tokens * shape.vocabulary
    if workload.head == "compiled":
        # Unsloth takes one sequence at a time: the policy's logits, the reference's and a gradient.
        return 3 * row * workload.compute_bytes + head_gradient * workload.compute_bytes
    if workload.head == "liger":
        # One sequence at a time, in fp32: logits, log-softmax and the gradient of each.
        return 4 * 4 * row + 2 * head_gradient * workload.stream_bytes
    size = workload.logit_bytes
    if workload.head == "rows":
        # Each row's log-softmax is kept, and the reference is scored beside them.
        return rows * row * size + in_scoring(workload, rows, tokens)
    # Selective, in fp32: the logits, the gradients of the rows' logsumexp, and their stack.
    # In half precision: the logits, and each row's log-softmax.
    copies = (3 if size == 4 else 2) * rows
    if workload.head == "scaled" and workload.release.has("trl.scales_logits_in_place"):
        copies = 4 * rows  # the backward pass of a write through a view holds as many
    elif workload.head == "scaled" and workload.release.has("trl.keeps_unscaled_logits"):
        copies = 3 * rows
    return max(
        copies * row * size, rows * row * workload.compute_bytes + head_gradient * workload.compute_bytes
    )


def in_scoring(workload: TrlSetup, rows: int, tokens: float) -> float:
    """The same with no gradients."""
    if workload.head == "tiled":
        return _tile(workload, rows * tokens)
    row, size = tokens * workload.shape.vocabulary, workload.logit_bytes
    if workload.head == "compiled":
        return row * size
    # The head's output lives beside its fp32 cast, and that beside its quotient by the temperature.
    cast = size + workload.compute_bytes if size != workload.compute_bytes else 0
    if workload.head not in ("scaled", "liger") or workload.release.has("trl.scales_logits_in_place"):
        copies = rows + (min(rows, 2) if workload.head == "rows" else 1)
    elif workload.release.has("trl.keeps_unscaled_logits"):
        # One row's logsumexp, or in half precision its log-softmax and that of the row before.
        copies = 2 * rows + (1 if size == 4 else min(rows, 2))
        if workload.accumulation > 1:  # both copies of one batch are still there as the next is made
            return max(rows * (2 * size + (cast or size)), copies * size) * row
    else:
        copies = 2 * rows
    return max(rows * cast, copies * size) * row


def _tile(workload: TrlSetup, tokens: float) -> float:
    """One tile, the completions' hidden states, and under autocast the casts of the tile's two factors."""
    rows, words, hidden = (
        min(tokens, _TILE[0]),
        min(workload.shape.vocabulary, _TILE[1]),
        workload.shape.hidden,
    )
    casts = (rows + words) * hidden if workload.stream_bytes != workload.compute_bytes else 0
    return (rows * words + casts) * workload.compute_bytes + tokens * hidden * workload.stream_bytes
