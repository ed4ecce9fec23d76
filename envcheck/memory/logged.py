"""The peak and the lengths that a finished run has logged."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

# As verl prints a metric, and as transformers prints a dictionary of them.
_VALUE = r"""['"]?: *['"]?(?:np\.float\d+\()?(\d{1,9}(?:\.\d+)?)"""
_PEAK = re.compile(rf"max_memory_allocated_gb{_VALUE}")
_PROMPT = re.compile(rf"prompt_length/mean{_VALUE}")
_COMPLETION = re.compile(rf"(?:response_length/mean|completions/mean_length|completion_length){_VALUE}")


@dataclass(frozen=True)
class Logged:
    allocated_gib: float | None
    prompt: int | None  # the mean over the steps
    completion: int | None


def read_logged(lines: Iterable[str]) -> Logged:
    found: dict[re.Pattern[str], list[float]] = {_PEAK: [], _PROMPT: [], _COMPLETION: []}
    for line in lines:
        for pattern, values in found.items() if "max_mem" in line or "length" in line else ():
            # The settings name a limit in the same way: max_completion_length.
            values += (
                float(one[1]) for one in pattern.finditer(line) if not line[: one.start()].endswith("max_")
            )
    return Logged(max(found[_PEAK], default=None), _mean(found[_PROMPT]), _mean(found[_COMPLETION]))


def _mean(values: list[float]) -> int | None:
    return round(sum(values) / len(values)) or None if values else None
