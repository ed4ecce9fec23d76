"""Completions that are empty, cut off, or well formed around a row's own answer."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

_ANSWER_COLUMN = re.compile(
    r"answer|solution|truth|label|target|reference|gold|expected|output|response", re.I
)
_MOST_ANSWERS = 4
THOUGHT = "Step 1: First, read the question.\nStep 2: Next, work it out."
# Each has a place for the answer.
FORMS = (
    "{}",
    f"<think>\n{THOUGHT}\n</think>\n<answer>\n{{}}\n</answer>",
    "<think>Work it out.</think><answer>{}</answer>",
    "Work it out.</think>\n<answer>{}</answer>",  # after a prompt that opens the tag
    "<reasoning>\nWork it out.\n</reasoning>\n<answer>\n{}\n</answer>\n",
    "<think>\nWork it out.\n</think>\nThe answer is $\\boxed{{}}$.",
    "<think>\nWork it out.\n</think>\n<answer>\n$\\boxed{{}}$\n</answer>",
    "Work it out.\n#### {}",
    "Work it out.\nFinal Answer: {}",
    '{"answer": "{}"}',
    "```python\n{}\n```",
)


@dataclass(frozen=True)
class Limits:
    tokens: int  # the real run's longest completion
    tokenizer: Any


@dataclass(frozen=True)
class Completion:
    kind: str  # for the report: "an empty completion"
    text: str
    limits: Limits

    def tokens(self) -> list[int]:
        tokenizer = self.limits.tokenizer
        if tokenizer is None:
            return [0]
        ids = tokenizer.encode(self.text, add_special_tokens=False, verbose=False)
        return [*ids, tokenizer.eos_token_id][: self.limits.tokens]


def answers_of(row: Mapping[str, Any], columns: Iterable[str]) -> list[str]:
    """What a right completion might hold, likeliest first."""
    names = sorted(
        set(columns) - {"prompt", "messages"}, key=lambda name: (not _ANSWER_COLUMN.search(name), name)
    )
    answers: list[str] = []
    for value in (row.get(name) for name in names):
        if isinstance(value, Mapping):
            value = value.get("ground_truth", value)
        if isinstance(value, list) and value and isinstance(value[0], str):
            value = value[0]
        if isinstance(value, (str, int, float)):
            inner = re.search(r"####\s*(.+)|<answer>\s*(.+?)\s*</answer>|\\boxed\{(.+)\}", str(value), re.S)
            answers += [inner[inner.lastindex or 0], str(value)] if inner else [str(value)]
        elif isinstance(value, (list, Mapping)):
            answers.append(json.dumps(value, default=str))
    return list(dict.fromkeys(answers))[:_MOST_ANSWERS] or ["42"]


def well_formed(form: str, answer: str, limits: Limits) -> Completion:
    return Completion("a well-formed completion", form.replace("{}", answer), limits)


def hard_ones(form: str, answer: str, limits: Limits) -> list[Completion]:
    """What a model in training also writes. `form` is the one that the reward likes best."""
    right = form.replace("{}", answer)
    repeated = " ".join(
        ["the answer is not clear so let me think again"] * (min(limits.tokens, 8192) // 10 + 1)
    )
    texts = {
        "an empty completion": "",
        "a completion that is cut off": right[: len(right) // 2],
        "a completion that is cut off inside its answer": form.partition("{}")[0] + answer[:1],
        "a well-formed completion with a wrong answer": form.replace("{}", "-987654"),
        "a well-formed completion whose answer is words": form.replace("{}", "I do not know"),
        "a well-formed completion whose answer is empty": form.replace("{}", ""),
        "a completion that repeats itself up to the length limit": repeated,
    }
    return [Completion(kind, text, limits) for kind, text in texts.items()]
