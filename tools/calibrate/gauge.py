"""Splits a meter's peaks among the phases of a step, and reads the terms that can be told apart."""

from typing import Any

import torch

from tools.calibrate.meters import Allocator, Hollow


class Gauge:
    def __init__(self, meter: Allocator | Hollow) -> None:
        self.meter = meter
        self.bytes: dict[str, int] = {}
        self._phase = "update"
        self._at_input = self._at_output = 0

    def enter(self, phase: str) -> None:
        self._keep(self._phase, self.meter.take_peak())
        self._phase = phase

    def _keep(self, name: str, size: int) -> None:
        """The highest of the step's micro-batches, of which only some hold padding."""
        self.bytes[name] = max(self.bytes.get(name, 0), size)

    def before_backbone(self, *_: object) -> None:
        # TRL 0.14 runs the reference inside the loss, so that it counts towards the head's peak.
        if self._phase not in ("rollout", "head"):
            self.enter("update" if torch.is_grad_enabled() else "log-probs")
            self._at_input = self.meter.live

    def after_backbone(self, _: object, __: object, hidden: Any) -> None:
        if hidden.requires_grad:
            self.enter("head")
            self._at_output = self.meter.live
            self._keep("activations", self._at_output - self._at_input)
            hidden.register_hook(self._after_head)

    def _after_head(self, _: object) -> None:
        self.enter("update")
        head = self.bytes.pop("head")
        self._keep("logits", head - self._at_output)
        self._keep("update", head)
