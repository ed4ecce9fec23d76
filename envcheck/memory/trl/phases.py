"""The moments of a GRPOTrainer step at which memory peaks."""

from dataclasses import dataclass
from math import ceil

from envcheck.memory.activations import Pass
from envcheck.memory.constants import SAMPLER_COPIES
from envcheck.memory.engine import engine
from envcheck.memory.lengths import Case
from envcheck.memory.trl import logits
from envcheck.memory.trl.setup import TrlSetup
from envcheck.memory.trl.sharding import State, state
from envcheck.memory.workload import Parts, Usage, highest, together, total


@dataclass(frozen=True, kw_only=True)
class TrlWorkload(TrlSetup):
    def usage(self, case: Case, capacity: float) -> Usage:
        held = state(self)
        loaded = {"weights": held.weights, "reference": held.reference}
        resting = together(loaded, optimizer=held.optimizer, gradients=held.buckets)
        prompt, completion = self.prompt.longest(case), self.completion.longest(case)
        phases, host, awake, shortfall = {"load": loaded}, 0 if self.on_disk else held.host, 0.0, 0.0
        beside = resting
        if self.vllm and self.engine_prefix is not None:
            vllm = engine(self, case, capacity, total(loaded) if self.vllm == "colocate" else 0)
            shortfall = vllm.shortfall
        if self.vllm == "colocate":
            # Unsloth trains on vLLM's own copy of the weights.
            rollout = together(vllm.awake, weights=-held.weights if self.trainer == "unsloth" else 0)
            awake = total(rollout)
            phases["load"] = together(loaded, rollout)
            moved = {"optimizer": -held.optimizer} if self.yields_optimizer else {}
            moved |= {name: -size for name, size in loaded.items() if self.yields_weights}
            phases["rollout"] = together(resting, moved, rollout)
            host -= total(moved)
            beside = resting if self.sleeps else together(resting, rollout)
        elif self.vllm is None:
            phases["rollout"] = together(resting, self._generate(held, prompt, completion))
        if self.scores:
            phases["log-probs"] = together(beside, self._score(prompt, completion), weights=held.gathered)
        phases["update"] = together(beside, self._update(held, prompt, completion))
        if self.vllm:
            is_apart = self.vllm == "colocate" and self.sleeps and self.trainer != "unsloth"
            woken = vllm.weights if is_apart else 0
            phases["weight-sync"] = together(beside, weights=woken + self._gathered_to_sync(held))
        allocated = max(map(total, phases.values()))
        if self.vllm == "colocate" and self.sleeps:  # torch goes on counting what vLLM has unmapped
            pool = awake - vllm.awake["activations"]
            allocated = max(allocated, pool + total(phases["update"]))
        return Usage(phases, host, awake, shortfall, allocated)

    def forward(self, rows: float, length: float, prompt: float) -> Pass:
        unmixed = self.trained_bytes if self.zero is None and not self.autocast else self.compute_bytes
        images = rows * prompt / 2 if self.shape.towers else 0
        return Pass(
            self, self.shape, rows * length, length, self.stream_bytes, unmixed, self.checkpointing, images
        )

    def casts(self, *, frozen: bool) -> float:
        """Autocast's half-precision copies of fp32 weights. It caches those that are trained."""
        if not self.autocast or self.zero is not None or self.fsdp:
            return 0
        casts_layers = self.weight_bytes == 4 and not self.bits and (frozen or not self.rank)
        layers = self.shape.layers * self.shape.layer if casts_layers else 0
        adapters = self.trained if self.rank and self.adapter_bytes == 4 else 0
        return (layers + adapters) * self.compute_bytes / self.spread

    def saved(self, prompt: float, completion: float) -> float:
        if self.trainer == "unsloth" and self.checkpointing:
            return self._released(prompt, completion)  # its checkpoints go to the host
        forward = self.forward(self.rows, prompt + completion, prompt)
        saved = (forward.saved() + forward.lingering()) / self.spread
        return saved + self.casts(frozen=not self.checkpointing)

    def logits(self, prompt: float, completion: float) -> float:
        """Beyond `saved`."""
        tokens = completion + (prompt if self.prompt_logits else 0)
        forward = logits.in_forward(self, self.rows, tokens)
        forward -= self.forward(self.rows, prompt + completion, prompt).lingering() / self.spread
        return (
            max(0, forward, logits.in_update(self, self.rows, tokens) - self._released(prompt, completion))
            + self._head_cast()
        )

    def _released(self, prompt: float, completion: float) -> float:
        """What of `saved` is gone by the backward pass. Checkpointed layers let go of their casts, and only a
        trained head that takes all the hidden states keeps them."""
        forward = self.forward(self.rows, prompt + completion, prompt)
        hidden = (
            forward.tokens * self.shape.hidden * self.stream_bytes if self.rank or self.head == "tiled" else 0
        )
        return (forward.lingering() + hidden) / self.spread + (
            self.casts(frozen=False) if self.checkpointing else 0
        )

    def _head_cast(self) -> float:
        casts = self.stream_bytes != self.compute_bytes and self.head != "tiled"
        return self.shape.embedding * self.compute_bytes if casts else 0

    def _generate(self, held: State, prompt: float, completion: float) -> Parts:
        """transformers' generate: the prompts in one pass, then a token at a time."""
        shape, rows = self.shape, self.rows * self.generation_steps
        per_token = rows * shape.cache_per_token * self.stream_bytes / self.spread
        whole = self.zero == 3 and self.gathers
        weights = self._missing(held) if whole else held.gathered
        # PEFT's generate goes round the wrapper that turns autocast on.
        weights += 0 if self.rank else self.casts(frozen=False) + self._head_cast()
        # Each step repeats one layer's keys and values for every head, or copies them to append a token.
        width = shape.keys if self.attention == "flash" else shape.queries
        repeated = rows * (prompt + completion) * 2 * width * self.compute_bytes
        return highest(
            {
                "weights": weights,
                "kv-cache": per_token * prompt,
                "activations": self.forward(rows, prompt, 0).passing(),
            },
            {
                "weights": weights,
                "kv-cache": per_token * (prompt + completion),
                "activations": repeated,
                "logits": rows * shape.vocabulary * 4 * SAMPLER_COPIES,
            },
        )

    def _score(self, prompt: float, completion: float) -> Parts:
        tokens = completion + (prompt if self.prompt_logits else 0)
        scoring = highest(
            {"activations": self.forward(self.rows, prompt + completion, 0).passing()},
            {"logits": logits.in_scoring(self, self.rows, tokens)},
        )
        return together(scoring, weights=self.casts(frozen=False))

    def _update(self, held: State, prompt: float, completion: float) -> Parts:
        saved = self.saved(prompt, completion)
        backward = self.forward(self.rows, prompt + completion, prompt).backward()
        # Gradients are freed after each step, so only accumulation has them beside the activations.
        earlier = held.gradients if self.accumulation > 1 else 0
        # The embedding's gradient is made whole, then added to the head's or reduced.
        embedding = 0 if self.rank else self.shape.embedding * self.stream_bytes
        passing = highest(
            {"gradients": earlier, "activations": saved, "logits": self.logits(prompt, completion)},
            {
                "gradients": earlier + embedding,
                "activations": saved - self._released(prompt, completion) + backward,
            },
            {"gradients": held.gradients, "activations": backward},
            {"gradients": held.gradients + embedding * (2 if earlier else 1)},
        )
        return highest(
            together(passing, weights=held.gathered), {"gradients": held.gradients, "optimizer": held.step}
        )

    def _missing(self, held: State) -> float:
        return max(0, self.stored(self.compute_bytes) - held.weights)

    def _gathered_to_sync(self, held: State) -> float:
        """Adapters have to be merged first, which takes the whole model."""
        if self.zero != 3 and not self.fsdp:
            return 0
        at_once = self.zero == 3 and (self.rank or not self.release.has("trl.syncs_by_parameter"))
        largest = self.shape.embedding * self.compute_bytes
        if self.sync_batches > 1:
            layers = ceil(self.shape.layers / self.sync_batches) * self.shape.layer
            return max(layers, self.shape.ends) * self.compute_bytes
        return self._missing(held) if at_once else largest
