"""The update passes only if the weights changed and are finite."""

from __future__ import annotations

from typing import Any

from .. import events


def callback(trainer: Any) -> Any:
    from transformers import TrainerCallback

    class WatchWeights(TrainerCallback):  # type: ignore[misc]
        before: list[Any] | None = None
        changed = 0

        def on_step_begin(self, *_: Any, **__: Any) -> None:
            if self.before is None:
                self.before = [weights.clone() for weights in _trained_weights(trainer.model)]

        def on_step_end(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
            now = _trained_weights(trainer.model)
            if not all(weights.isfinite().all() for weights in now):
                events.finding("update-not-finite", "update", step=state.global_step)
                return
            pairs = zip(self.before or (), now)
            changed = sum(old.shape == new.shape and not old.equal(new) for old, new in pairs)
            if changed and not self.changed:
                events.passed("update", "The weights changed, and are finite.")
            self.changed = max(changed, self.changed)

        def on_train_end(self, args: Any, *_: Any, **__: Any) -> None:
            if not self.changed and args.learning_rate == 0:
                events.finding("update-without-learning-rate", "update")

    return WatchWeights()


def _trained_weights(model: Any) -> list[Any]:
    """This rank's share of them."""
    shares = []
    for weights in model.parameters():
        if weights.requires_grad:
            share = getattr(weights, "ds_tensor", weights).detach()  # ZeRO-3 keeps it apart
            shares.append(share.to_local() if hasattr(share, "to_local") else share)
    return shares
