"""Completions are a few tokens long, and end as a trained model's do."""

from __future__ import annotations

import copy
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of

from .. import events
from ..settings import NEW_TOKENS


class Vocabulary:
    """The tokens that a random model may pick. An image's token in a completion would break the next pass."""

    tokenizer: Any = None


@after_import("transformers.generation.utils", tested="transformers 4.49 to 5.27")
def _generate_briefly(module: Any) -> None:
    @instead_of(module.GenerationMixin, "generate")
    def generate(original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        events.stand_in(f"Completions had at most {NEW_TOKENS} tokens.")
        given = kwargs.get("generation_config")
        lengths = {"max_new_tokens": NEW_TOKENS, "min_new_tokens": None, "cache_implementation": None}
        if given is None:
            kwargs.update(lengths)
        else:
            kwargs = {name: value for name, value in kwargs.items() if name not in lengths}
            kwargs["generation_config"] = copy.copy(given)
            vars(kwargs["generation_config"]).update(lengths)
        if Vocabulary.tokenizer is not None:
            processors = [*(kwargs.get("logits_processor") or ()), _PlainText(Vocabulary.tokenizer)]
            kwargs["logits_processor"] = module.LogitsProcessorList(processors)
        with events.during("rollout"):
            generated = original(model, *args, **kwargs)
        events.passed("rollout", "transformers generated completions.")
        return generated


class _PlainText:
    """Allows only ordinary tokens, then the end token. Every fourth completion is left cut off."""

    def __init__(self, tokenizer: Any) -> None:
        self._special = list({*tokenizer.all_special_ids, *tokenizer.get_added_vocab().values()})
        self._size = len(tokenizer)
        self._end = tokenizer.eos_token_id
        self._step = 0

    def __call__(self, _: Any, scores: Any) -> Any:
        self._step += 1
        scores[:, [token for token in self._special if token < scores.shape[1]]] = -float("inf")
        scores[:, self._size :] = -float("inf")
        for row in range(len(scores)):
            if self._end is not None and self._step == NEW_TOKENS - 2 + row % 4:
                scores[row] = -float("inf")
                scores[row, self._end] = 0
        return scores
