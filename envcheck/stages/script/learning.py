"""The task, and the signs that a step really learned from it.

No one sign is enough. A healthy first loss is about 0, weight decay moves tensors that have no gradient,
and warm-up leaves tensors that have one where they are.
"""

from __future__ import annotations

import math
from typing import Any, Iterable

from envcheck.stages.script.outcome import Failed

PROMPTS = ("2 + 2 =", "Once upon a time", "A poem about", "My favourite")
GENERATIONS = 4
COMPLETION_TOKENS = 8


def score_letters(completions: list[str]) -> list[float]:
    return [sum(text.encode()) % 997 / 997 for text in completions]


def require_varied(rewards: Iterable[tuple[str, float]]) -> None:
    """GRPO compares the completions of one prompt, so a spread between prompts teaches it nothing."""
    distinct = set(rewards)
    if len(distinct) == len({prompt for prompt, _ in distinct}):
        raise Failed("Rewards did not vary between the completions of any prompt, so nothing was learned.")


def require_gradients(loss: float, norms: dict[str, float]) -> None:
    if not math.isfinite(loss):
        raise Failed(f"The loss was {loss}.")
    require_none("got no gradient", {name: not norm for name, norm in norms.items()})
    require_none(
        "got a gradient that is not finite", {name: not math.isfinite(norms[name]) for name in norms}
    )


def require_changed(before: dict[str, Any], after: dict[str, Any]) -> None:
    require_none("are no longer finite", {name: not after[name].isfinite().all() for name in before})
    require_none("did not change", {name: before[name].equal(after[name]) for name in before})


def require_none(fault: str, tensors: dict[str, bool]) -> None:
    names = [name for name in tensors if tensors[name]]
    if names:
        raise Failed(f"{len(names)} of {len(tensors)} trainable tensors {fault}, such as {names[0]}.")


def trainable(model: Any) -> dict[str, Any]:
    """Without a mixture's experts, since a few tokens do not reach them all."""
    named = model.named_parameters()
    return {name: tensor for name, tensor in named if tensor.requires_grad and ".experts." not in name}
