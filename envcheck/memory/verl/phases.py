"""The moments of a verl step at which memory peaks. Actor, critic, reference and engine share each GPU."""

from dataclasses import dataclass

from envcheck.catalog.features import Release
from envcheck.memory.activations import Pass
from envcheck.memory.engine import engine
from envcheck.memory.lengths import Case
from envcheck.memory.shape import Shape
from envcheck.memory.workload import Parts, Usage, Workload, highest, together, total

# Tokens at a time in FusedLinearForPPO, verl/utils/experimental/torch_functional.py.
_FUSED_CHUNK = 512


@dataclass(frozen=True)
class Batch:
    """What one GPU takes in one pass: so many sequences, or with dynamic batching so many tokens."""

    option: str
    value: int
    sequences: int = 0
    unit: int = 1  # of `value`: the GPUs that share it, if the option counts over them all


@dataclass(frozen=True, kw_only=True)
class VerlWorkload(Workload):
    release: Release
    easyr1: bool = False
    shards: int = 0  # fsdp_size; 0 for all the GPUs
    sequence_parallel: int = 1
    packed: bool  # use_remove_padding
    mini_batch: int  # sequences in an optimizer step, over all GPUs
    step_batch: int  # and in a rollout
    update: Batch
    scoring: Batch
    reference: Batch | None = None
    own_reference: bool = False  # a second model, not the actor with its adapters off
    reference_bytes: int = 2
    reference_resident: bool = False
    entropy: bool = False  # is part of the loss
    fused: bool = False
    offload_weights: bool = False
    offload_optimizer: bool = False
    offload_policy: bool = False  # FSDP2 keeps everything on the host, and steps there
    offload_activations: bool = False
    fsdp2: bool = False
    wakes_whole: bool = False
    summons: bool = False  # the whole model is gathered to read the adapters out of it

    critic: Shape | None = None
    critic_update: Batch | None = None
    critic_table: str = "critic.model.fsdp_config"
    critic_bytes: int = 4
    critic_packed: bool = False
    critic_checkpointing: bool = False
    critic_offload_weights: bool = False
    critic_offload_optimizer: bool = False

    def usage(self, case: Case, capacity: float) -> Usage:
        shape, ways = self.shape, min(self.shards or self.gpus, self.gpus)
        weights = (shape.parameters + (self.trained if self.rank else 0)) * self.weight_bytes / ways
        gradients = self.trained * self.weight_bytes / ways
        reference = shape.parameters * self.reference_bytes / ways if self.own_reference else 0
        critic = _body(self.critic) * self.critic_bytes / ways if self.critic else 0
        everything = weights + 2 * gradients + reference + 3 * critic
        gpu_weights, gpu_gradients = (0, 0) if self.offload_policy else (weights, gradients)
        actor = {"weights": gpu_weights, "optimizer": 2 * gpu_gradients}
        critic_weights = 0 if self.critic_offload_weights else critic
        critic_optimizer = 0 if self.critic_offload_optimizer else 2 * critic

        # What stays on the GPU while another worker has its turn.
        idle_actor = {
            "weights": 0 if self.offload_weights else actor["weights"],
            "optimizer": 0 if self.offload_optimizer else actor["optimizer"],
        }
        idle_critic = {"critic": critic_weights + critic_optimizer}
        idle_reference = {"reference": reference if self.reference_resident else 0}
        resting = together(idle_actor, idle_critic, idle_reference)
        host = everything - total(resting) + (gradients if self.offload_policy else 0)
        loaded = together(idle_reference, weights=idle_actor["weights"], critic=critic_weights)

        vllm = engine(self, case, capacity, total(loaded))
        # Before vLLM had a sleep mode, verl dropped its weights and could keep only its cache.
        lasting = (
            {} if self.sleeps else {**vllm.awake, "weights": 0 if self.budget == "free" else vllm.weights}
        )
        others = together(idle_reference, lasting)
        running = together(others, idle_critic, weights=actor["weights"], optimizer=idle_actor["optimizer"])
        scoring = [together(running, self._score(self.scoring, case, entropy=True))]
        if self.reference:
            base = together(resting, lasting) if self.own_reference else running
            scoring.append(
                together(
                    base,
                    self._score(self.reference, case, entropy=not self.release.has("verl.optional_entropy")),
                )
            )
        updates = [together(others, idle_critic, actor, self._update_actor(case, gpu_gradients))]
        if self.critic and self.critic_update:
            updates.append(
                together(
                    others, idle_actor, self._update_critic(self.critic, self.critic_update, case, critic)
                )
            )

        # Weights go over one at a time, out of a state dict that copies the shards. Before vLLM 0.8.3
        # could wake its weights alone, its cache is back by then too.
        woken = vllm.awake if self.wakes_whole else {"weights": vllm.weights}
        state_dict = 0 if self.fsdp2 else gpu_weights
        copied = self._summoned(case) if self.rank else state_dict
        if self.offload_weights and self.release.has("verl.offloads_before_waking") and self.sleeps:
            # The actor goes back to the host before vLLM wakes, and only the state dict stays.
            woken = {"weights": max(0, vllm.weights - copied)}
        phases = {
            "load": together(loaded, vllm.awake),
            "rollout": together(resting, vllm.awake),
            "log-probs": highest(*scoring),
            "update": highest(*updates),
            "weight-sync": together(
                running, woken if self.sleeps else {}, weights=copied + shape.embedding * self.weight_bytes
            ),
        }
        allocated = max(total(phases["log-probs"]), total(phases["update"])) - total(lasting)
        if not self.release.has("verl.engine_in_own_process"):
            # torch goes on counting the weights and the cache that a sleeping vLLM has unmapped.
            pool = vllm.weights + vllm.awake["kv-cache"] if self.budget != "free" else total(lasting)
            allocated = max(allocated + pool, total(phases["rollout"]))
        return Usage(phases, host, total(vllm.awake), vllm.shortfall, allocated)

    def _summoned(self, case: Case) -> float:
        return (
            self.shape.parameters * self.weight_bytes
            if self.summons and self.gpus > 1 and case != "low"
            else 0
        )

    def _pass(
        self, shape: Shape, batch: Batch, case: Case, *, packed: bool, checkpointing: bool, of: int
    ) -> Pass:
        """`of` is how many sequences there are to take it from, over all GPUs."""
        split = self.sequence_parallel if packed else 1
        available = max(1, of * split // self.gpus)
        sequences: float = min(batch.sequences or available, available)
        longest = self.prompt.longest(case) + self.completion.longest(case)
        real = self.prompt.mean(case, sequences) + self.completion.mean(case, sequences)
        padded = (
            longest if self.release.has("verl.engine_workers") else self.prompt.limit + self.completion.limit
        )
        if not batch.sequences:
            # The budget counts real tokens, whether or not the padding is then removed.
            sequences = min(
                available, batch.value * split / (padded if case == "low" and not packed else real)
            )
        tokens = sequences * (real if packed else padded) / split
        images = sequences * self.prompt.mean(case, sequences) / 2 if shape.towers else 0
        return Pass(self, shape, tokens, longest if packed else padded, 2, 2, checkpointing, images)

    def _score(self, batch: Batch, case: Case, *, entropy: bool) -> Parts:
        forward = self._pass(
            self.shape, batch, case, packed=self.packed, checkpointing=False, of=self.step_batch
        )
        # Packed, the entropy is compiled. Padded, the responses' logits are copied out, and autocast takes
        # their softmax and its product with them in fp32.
        size = (4 if entropy else 2) if self.packed else 2 + (8 if entropy else 2) * self._response_share()
        size = 2 if case == "low" else size
        peak = highest({"activations": forward.passing()}, {"logits": self._logits(forward.tokens, size)})
        return together(peak, weights=_gathered(self.shape, self.shape.ends))

    def update_pass(self, case: Case) -> Pass:
        return self._pass(
            self.shape,
            self.update,
            case,
            packed=self.packed,
            checkpointing=self.checkpointing,
            of=self.mini_batch,
        )

    def update_logits(self, case: Case) -> float:
        # Packed, the logits are divided in place through a view, whose backward pass holds four copies.
        # Padded, it holds two. The entropy keeps an fp32 softmax and cast of the responses', and needs a
        # gradient of each.
        size = 8 if self.packed else max(4, 2 + 18 * self._response_share() if self.entropy else 0)
        # Only verl 0.7 was measured, so the lower bound has only the logits and their gradient.
        return self._logits(self.update_pass(case).tokens, 4 if case == "low" else size)

    def _update_actor(self, case: Case, gradients: float) -> Parts:
        forward, logits = self.update_pass(case), self.update_logits(case)
        return self._update(forward, logits, gradients, self.shape.ends, self.update)

    def _update_critic(self, shape: Shape, batch: Batch, case: Case, shard: float) -> Parts:
        forward = self._pass(
            shape,
            batch,
            case,
            packed=self.critic_packed,
            checkpointing=self.critic_checkpointing,
            of=self.mini_batch,
        )
        parts = self._update(forward, 0, shard, shape.embedding, batch)
        activations = parts.pop("activations", 0)
        return {"critic": 3 * shard + total(parts), "activations": activations}

    def _update(self, forward: Pass, logits: float, gradients: float, ends: int, batch: Batch) -> Parts:
        gathered = _gathered(forward.shape, ends)
        saved = forward.saved() / (forward.shape.layers / 2 if self.offload_activations else 1)
        accumulates = (
            not batch.sequences or batch.sequences * self.gpus < self.mini_batch * self.sequence_parallel
        )
        earlier = gradients if accumulates else 0
        # The root unit's gradient is whole until the pass ends, and is then cast to fp32 to be reduced.
        root = 0 if self.rank else ends
        return highest(
            {"weights": gathered, "gradients": earlier, "activations": saved, "logits": logits},
            {"weights": gathered, "gradients": earlier + 2 * root, "activations": saved + forward.backward()},
            {"gradients": gradients + 6 * root},
            # torch's foreach Adam takes the root of every second moment at once.
            {"gradients": gradients, "optimizer": gradients},
        )

    def _logits(self, tokens: float, size: float) -> float:
        """`size` is in bytes per logit. The fused kernel holds four fp32 copies of one chunk."""
        return self.shape.vocabulary * (min(tokens, _FUSED_CHUNK) * 16 if self.fused else tokens * size)

    def _response_share(self) -> float:
        return self.completion.limit / (self.prompt.limit + self.completion.limit)


def _body(shape: Shape) -> int:
    """A critic's parameters: it has no output head."""
    return shape.parameters - shape.ends + shape.embedding


def _gathered(shape: Shape, ends: int) -> float:
    """In half precision: FSDP's root unit stays whole, and one layer runs while the next is fetched."""
    return 2 * (ends + 2 * shape.layer)
