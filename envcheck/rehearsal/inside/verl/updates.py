"""In verl's workers, the update passes only if a gradient changed the weights, and they are finite."""

from __future__ import annotations

from typing import Any

from envcheck.on_cpu.patching import after_import

from .. import events


@after_import("verl.utils.fsdp_utils", tested="verl 0.5 to 0.9.1, and EasyR1")
def _watch_optimizers(_: Any) -> None:
    from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

    before: list[Any] = []

    def remember(optimizer: Any, *_: Any) -> None:
        before[:] = [weights.clone() for weights in _with_a_gradient(optimizer)]

    def compare(optimizer: Any, *_: Any) -> None:
        now = _with_a_gradient(optimizer)
        if not all(weights.isfinite().all() for weights in now):
            events.finding("update-not-finite", "update", step=1)
        elif any(not old.equal(new) for old, new in zip(before, now)):
            events.passed("update", "The weights changed, and are finite.")

    register_optimizer_step_pre_hook(remember)
    register_optimizer_step_post_hook(compare)


def _with_a_gradient(optimizer: Any) -> list[Any]:
    """This rank's share of them."""

    def local(tensor: Any) -> Any:
        return tensor.to_local() if hasattr(tensor, "to_local") else tensor

    trained = (
        weights for group in optimizer.param_groups for weights in group["params"] if weights.grad is not None
    )
    return [local(weights.detach()) for weights in trained if local(weights.grad).any()]
