"""Every row is read and put through the prompt's template. The unusual ones are then really trained on.

A failure of ours on a row proves nothing, since a trainer may treat its rows in any way. It only chooses the
row, and the trainer's own failure is what gets reported.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import events
from ..data_sets import row_name
from ..row_shapes import traits
from ..sampling import Rows, coverage, is_indexed, within_budget
from . import lengths

_MOST_ODD_ROWS = 6
_LONGEST_TRAINED = 4096  # tokens; attention on the CPU takes memory by the square


@dataclass
class Survey:
    name: str
    data: Any
    size: int | None  # None for a stream
    seen: int = 0
    tokens: dict[int, int] = field(default_factory=dict)  # of each row's prompt
    first_with: dict[str, int] = field(default_factory=dict)  # the first row that has each trait
    counts: Counter[str] = field(default_factory=Counter)

    def rows(self) -> Rows:
        return within_budget(self.data)

    def odd(self) -> dict[int, str]:
        """The rows that have a trait which most others lack, rarest first."""
        odd: dict[int, str] = {}
        for trait, count in sorted(self.counts.items(), key=lambda item: item[1]):
            if count <= self.seen / 2 and len(odd) < _MOST_ODD_ROWS:
                odd.setdefault(self.first_with[trait], trait)
        return odd

    def chosen(self) -> list[int]:
        affordable = [index for index, count in self.tokens.items() if count <= _LONGEST_TRAINED]
        longest = [max(affordable, key=self.tokens.__getitem__)] if affordable else []
        return list(dict.fromkeys([*self.odd(), *longest]))

    def odd_rows_in(self, batch: Any) -> str | None:
        """A sentence on the unusual rows in a batch that failed."""
        if self.size is None or not isinstance(batch, list):
            return None
        shown = {_identity(row) for row in batch}
        found = [
            f"{row_name(self.data, index)} (counting from 0), where {trait}"
            for index, trait in self.odd().items()
            if _identity(self.data[index]) in shown
        ]
        return f"The batch held {', and '.join(found[:2])}." if found else None


def survey(trainer: Any) -> list[Survey]:
    """The training data first, then each evaluation set."""
    evaluation = (
        trainer.eval_dataset if isinstance(trainer.eval_dataset, dict) else {"": trainer.eval_dataset}
    )
    sets = [("training", trainer.train_dataset), *(("evaluation", data) for data in evaluation.values())]
    if trainer.train_dataset is None:
        return []
    surveys = [_survey(trainer, name, data) for name, data in sets if data is not None]
    _check_enough_rows(trainer, surveys[0])
    read = " and ".join(coverage(one.seen, one.size, f"{one.name} rows") for one in surveys)
    notes = lengths.judge(trainer, surveys[0].tokens, lambda index: row_name(surveys[0].data, index))
    events.passed("data", f"Read {read}. {notes}")
    return surveys


def few_rows(data: Any, count: int, chosen: Sequence[int], *, repeat: bool = True) -> Any:
    """`count` rows of the data set, the chosen ones among them."""
    if not is_indexed(data):
        return data.take(count) if hasattr(data, "take") else data
    others = (index for index in range(len(data)) if index not in chosen)
    indices = [*chosen, *itertools.islice(others, max(count - len(chosen), 0))]
    if repeat:
        indices = list(itertools.islice(itertools.cycle(indices), count))
    if hasattr(data, "select"):
        return data.select(indices)
    from torch.utils.data import Subset

    class Few(Subset):  # type: ignore[misc]
        def __getattr__(self, name: str) -> Any:
            return getattr(data, name)

    return Few(data, indices)


def _survey(trainer: Any, name: str, data: Any) -> Survey:
    found = Survey(name, data, len(data) if is_indexed(data) else None)
    counter = lengths.TokenCounter(trainer)
    for index, row in found.rows():
        found.seen += 1
        own = traits(row)
        try:
            counter.add(index, row)
        except Exception as error:
            own.add(f"the template raises {type(error).__name__}")
        for trait in own:
            found.first_with.setdefault(trait, index)
        found.counts.update(own)
    found.tokens = counter.counts()
    return found


def _check_enough_rows(trainer: Any, training: Survey) -> None:
    """TRL's sampler drops a batch that is not full."""
    batch = getattr(trainer.args, "generation_batch_size", None)
    group = getattr(trainer, "num_generations", None)
    if batch and group and training.size is not None and training.size < batch // group:
        events.finding("too-few-rows", "data", rows=training.size, prompts=batch // group)


def _identity(row: Any) -> str:
    if not isinstance(row, Mapping):
        return repr(row)
    return repr([(name, value) for name, value in sorted(row.items()) if "image" not in name])
