"""From 0.35, vLLM's CPU runner lays out each batch with compiled kernels. These do the same in torch."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of

# They serve the cache and the positions, which attention does not read here, or narrow the sampler's choice.
_LEFT_OUT = (
    "gather_block_table_cpu", "compute_slot_mapping_cpu", "prepare_mrope_positions_cpu",
    "apply_logit_bias_cpu", "cpu_topp_sampling", "cpu_topk_sampling", "cpu_topk_topp_sampling",
    "cpu_topk_topp_exact",
)  # fmt: skip


def _requests(slots: Any, starts: Any) -> Iterator[tuple[int, int, int, int]]:
    """For each request: its row in the batch, its slot in the runner's tables, and where its tokens lie."""
    bounds = starts.tolist()
    return ((row, slot, bounds[row], bounds[row + 1]) for row, slot in enumerate(slots.tolist()))


@after_import("vllm._cpu_ops", tested="vLLM 0.35 and 0.36")
def _lay_out_in_torch(ops: Any) -> None:
    import torch

    instead_of(ops, *_LEFT_OUT)(lambda *_, **__: None)
    instead_of(ops, "get_prompt_logprobs_token_ids_cpu")(lambda _, count, *__: torch.zeros(count).long())

    @instead_of(ops, "prepare_prefill_inputs_cpu")
    def take_prompts(
        _: Any, inputs: Any, __: Any, slots: Any, starts: Any, tokens: Any, prompts: Any, done: Any
    ) -> None:
        for _, slot, start, end in _requests(slots, starts):
            if done[slot] < prompts[slot]:
                inputs[start:end] = tokens[slot, done[slot] : done[slot] + end - start]

    @instead_of(ops, "prepare_pos_seq_lens_cpu")
    def number_tokens(_: Any, slots: Any, starts: Any, done: Any, positions: Any, lengths: Any) -> None:
        lengths.zero_()
        for row, slot, start, end in _requests(slots, starts):
            positions[start:end] = done[slot] + torch.arange(end - start)
            lengths[row] = done[slot] + end - start

    @instead_of(ops, "combine_sampled_and_draft_tokens_cpu")
    def take_sampled(
        _: Any, inputs: Any, slots: Any, last: Any, starts: Any, lengths: Any, prompts: Any, *__: Any
    ) -> Any:
        for row, slot, _, end in _requests(slots, starts):
            if lengths[row] > prompts[slot]:
                inputs[end - 1] = last[slot]
        return starts[1 : len(slots) + 1].long() - 1

    @instead_of(ops, "gumbel_sample_cpu")
    def sample(_: Any, logits: Any, slots: Any, temperatures: Any, *__: Any) -> Any:
        noise = -torch.empty_like(logits).exponential_().log()
        return (logits + noise * (temperatures[slots] > 0)[:, None]).argmax(-1)

    @instead_of(ops, "post_update_cpu")
    def keep_sampled(
        _: Any, slots: Any, done: Any, last: Any, __: Any, sampled: Any, counts: Any, *rest: Any
    ) -> None:
        rejected, starts, tokens, totals = rest
        for row, slot, start, end in _requests(slots, starts):
            if counts[row]:
                last[slot] = tokens[slot, totals[slot]] = sampled[row, 0]
                totals[slot] += 1
            done[slot] += end - start - rejected[row]
