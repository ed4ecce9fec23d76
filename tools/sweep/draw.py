"""Seeded requests for a stack, as a project of some day since GRPO came to TRL might have written them."""

import random
from datetime import date, timedelta

from envcheck.versions import within
from tools.index.pypi import published

FIRST_DAY = date(2025, 1, 29)  # TRL 0.14.0
COMPANIONS = ("transformers", "accelerate", "peft", "datasets")
UNPINNED_SHARE = 0.3
MAX_DRIFT_DAYS = 240
MENDED_SHARE = 2 / 3
# Faults so common that they would hide all others: the TRL releases that have one, and its mend.
MENDS = (
    (">=0", "requests"),  # TRL imports it without declaring it
    ("<0.29", "transformers<5.3"),  # trl-package-check-tuple
    ("<0.27.2", "transformers<5.1"),  # trl-warnings-issued
)
FIRST_DAYS_WITH_VLLM = {"trl": date(2025, 5, 28), "verl": date(2025, 11, 14)}  # TRL 0.18.0, verl 0.6.1
MAX_DRIFT_DAYS_WITH_VLLM = 120
MENDS_WITH_VLLM = ("requests", "setuptools<80", "pyarrow<26", "datasets>=3")
MENDS_OF_VERL = ("TransferQueue", "cachetools")  # it imports them without declaring them


def draw_request(seed: int, number: int, last_day: date) -> tuple[str, ...]:
    """Days are drawn, not releases, which would favour the times when releases were frequent."""
    chance = random.Random(f"{seed}:{number}")
    day = FIRST_DAY + timedelta(chance.randint(0, (last_day - FIRST_DAY).days))
    trl = newest_on("trl", day)
    request = [f"trl=={trl}"]
    for name in COMPANIONS:
        pinned_on = min(day + timedelta(chance.randint(-MAX_DRIFT_DAYS, MAX_DRIFT_DAYS)), last_day)
        request.append(name if chance.random() < UNPINNED_SHARE else f"{name}=={newest_on(name, pinned_on)}")
    if chance.random() < MENDED_SHARE:
        request += [mend for bounds, mend in MENDS if within(trl, bounds)]
    return tuple(request)


def newest_on(name: str, day: date) -> str:
    return [each.version for each in published(name) if each.date <= day and not each.yanked][-1]


def draw_with_vllm(framework: str, seed: int, number: int, last_day: date) -> tuple[str, ...]:
    """A framework's release of some day, with a vLLM and a transformers from around that day."""
    chance = random.Random(f"{framework}:{seed}:{number}")
    first_day = FIRST_DAYS_WITH_VLLM[framework]
    day = first_day + timedelta(chance.randint(0, (last_day - first_day).days))

    def pinned(name: str) -> str:
        drift = timedelta(chance.randint(-MAX_DRIFT_DAYS_WITH_VLLM, MAX_DRIFT_DAYS_WITH_VLLM // 2))
        return f"{name}=={newest_on(name, min(day + drift, last_day))}"

    transformers = "transformers" if chance.random() < UNPINNED_SHARE else pinned("transformers")
    request = [f"{framework}=={newest_on(framework, day)}", pinned("vllm"), transformers]
    mends = (*MENDS_WITH_VLLM, *(MENDS_OF_VERL if framework == "verl" else ()))
    return (*request, *mends) if chance.random() < MENDED_SHARE else tuple(request)
