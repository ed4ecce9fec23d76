"""How long the prompts are, against the limits that the run sets."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from .. import events

_BATCH = 256


class TokenCounter:
    def __init__(self, trainer: Any) -> None:
        self._processor: Any = getattr(trainer, "processing_class", None)
        self._tokenizer: Any = getattr(self._processor, "tokenizer", self._processor)
        self._options = getattr(trainer, "chat_template_kwargs", None) or {}
        self._waiting: dict[int, str] = {}
        self._counts: dict[int, int] = {}

    def add(self, index: int, row: Any) -> None:
        """Raises whatever the template does."""
        if self._tokenizer is None or not isinstance(row, Mapping) or not row.keys() & {"prompt", "messages"}:
            return
        prompt = row["prompt"] if "prompt" in row else row["messages"]
        if not isinstance(prompt, str):
            template = self._processor.apply_chat_template
            prompt = template(prompt, tokenize=False, add_generation_prompt=True, **self._options)
        if not isinstance(prompt, str):
            raise TypeError("not one prompt")
        self._waiting[index] = prompt
        if len(self._waiting) == _BATCH:
            self.counts()

    def counts(self) -> dict[int, int]:
        waiting, self._waiting = self._waiting, {}
        if waiting:
            tokens = self._tokenizer(list(waiting.values()), add_special_tokens=False, verbose=False)
            self._counts.update(zip(waiting, map(len, tokens["input_ids"])))
        return self._counts


def judge(trainer: Any, tokens: Mapping[int, int], name: Callable[[int], str]) -> str:
    """Report the prompts that are too long, and return a sentence on all of them."""
    if not tokens:
        return "The prompts' lengths are unknown."
    longest = max(tokens, key=tokens.__getitem__)

    def report(rule: str, limit: int, setting: str) -> int:
        over = sum(count > limit for count in tokens.values())
        if over:
            values = {"over": f"{over:,}", "rows": f"{len(tokens):,}", "limit": f"{limit:,}"}
            values.update(setting=setting, row=name(longest), longest=f"{tokens[longest]:,}")
            events.finding(rule, "data", None, **values)
        return over

    described = f"The longest prompt has {tokens[longest]:,} tokens of text"
    if cut_at := getattr(trainer, "max_prompt_length", None):
        over = report("prompts-truncated", cut_at, "max_prompt_length")
        return f"{described}, and {over:,} are over the limit of {cut_at:,}."
    limit, setting = _context(trainer)
    if limit is None:
        return f"{described}."
    stops = getattr(trainer.args, "envcheck_uses_vllm", False)  # vLLM refuses such a prompt
    over = report("prompts-refused" if stops else "prompts-over-context", limit, setting)
    return f"{described}, and {over:,} are over the limit of {limit:,}."


def _context(trainer: Any) -> tuple[int | None, str]:
    args = trainer.args
    if getattr(args, "envcheck_uses_vllm", False) and getattr(args, "vllm_mode", "colocate") == "colocate":
        for setting in ("vllm_max_model_length", "vllm_max_model_len"):
            if getattr(args, setting, None):
                return getattr(args, setting), setting
    config = getattr(trainer.model, "config", None)
    text = getattr(config, "text_config", config)
    return getattr(text, "max_position_embeddings", None), "the model's context"
