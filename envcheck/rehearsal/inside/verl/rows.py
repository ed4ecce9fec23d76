"""Every row is loaded as verl would load it, and a few are chosen to be really trained on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .. import events
from ..row_shapes import traits
from ..sampling import coverage
from ..settings import NEW_TOKENS
from ..trainer.rows import Survey

_LEAST_ROWS, _MOST_SOURCES = 4, 8
_AFFORDABLE = 600  # tokens: the logits of a padded prompt take 0.6 MB each


@dataclass
class VerlSurvey(Survey):
    first_of_source: dict[str, int] = field(default_factory=dict)
    has_media: bool = False
    limit: int = 0  # the run's real one, on a prompt's tokens

    def to_run(self) -> list[int]:
        """One row of each data_source, the unusual ones, and the shortest prompt that is over the limit."""
        by_length, limit = sorted(self.tokens, key=self.tokens.__getitem__), self.limit
        most = max(_AFFORDABLE, self.tokens[by_length[0]]) if by_length else 0
        special = [*list(self.first_of_source.values())[:_MOST_SOURCES], *self.odd()]
        usual = [index for index in by_length if self.tokens[index] <= limit] or range(self.size or 0)
        too_long = [index for index in by_length if self.tokens[index] > limit][:1]
        chosen = dict.fromkeys(index for index in special if self.tokens.get(index, 0) <= min(most, limit))
        chosen.update(dict.fromkeys(usual[: max(_LEAST_ROWS - len(chosen), 0)]))
        return [*too_long, *chosen]


def survey(trainer: Any) -> list[VerlSurvey]:
    """The training data, then the validation data."""
    loaders = {"training": trainer.train_dataloader, "validation": trainer.val_dataloader}
    surveys = [_survey(trainer, name, loader.dataset) for name, loader in loaders.items()]
    read = " and ".join(coverage(one.seen, one.size, f"{one.name} rows") for one in surveys)
    counts, limit = list(surveys[0].tokens.values()), surveys[0].limit
    over = sum(count > limit for count in counts)
    longest = max(counts, default=0)
    lengths = f"The longest prompt has {longest:,} tokens, and {over:,} are over the limit of {limit:,}."
    events.passed("data", f"Read {read}. {lengths if counts else 'The lengths are unknown.'}")
    return surveys


def small_limits(surveys: list[VerlSurvey]) -> tuple[int, int]:
    """The least limits on a prompt and a response under which the chosen rows fare as in the real run.

    A prompt that is over its limit takes its excess from the response's.
    """
    counts, limit = [one.tokens.get(index) for one in surveys for index in one.to_run()], surveys[0].limit
    if None in counts or any(one.has_media for one in surveys):
        return limit, NEW_TOKENS
    longest = max(filter(None, counts), default=limit)
    return min(longest, limit), NEW_TOKENS + max(longest - limit, 0)


def _survey(trainer: Any, name: str, data: Any) -> VerlSurvey:
    found = VerlSurvey(name, data, len(data), limit=trainer.config.data.max_prompt_length)
    for index, row in found.rows():
        found.seen += 1
        own = traits(row)
        try:
            found.tokens[index] = _tokens(trainer, found, row)
        except Exception as error:  # verl's own failure on that row is what gets reported
            own.add(f"the template raises {type(error).__name__}")
        for trait in own:
            found.first_with.setdefault(trait, index)
        found.counts.update(own)
        found.first_of_source.setdefault(str(row.get("data_source")), index)
    return found


def _tokens(trainer: Any, found: VerlSurvey, row: Mapping[str, Any]) -> int:
    if "attention_mask" in row:  # up to 0.6 the data set applies the template
        return int(row["attention_mask"].sum())
    messages = list(row["raw_prompt"])
    found.has_media |= any(not isinstance(message["content"], str) for message in messages)
    options = trainer.config.data.get("apply_chat_template_kwargs") or {}
    template = (
        trainer.processor if found.has_media and trainer.processor else trainer.tokenizer
    ).apply_chat_template
    text = template(messages, add_generation_prompt=True, tokenize=False, **options)
    return len(trainer.tokenizer.encode(text, add_special_tokens=False))
