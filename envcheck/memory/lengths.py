"""How long sequences are. A run dies of its fullest batch, not of its mean one."""

from dataclasses import dataclass
from math import sqrt
from typing import Literal

from envcheck.memory.constants import SHORTEST

Case = Literal["low", "likely", "worst"]


@dataclass(frozen=True)
class Length:
    limit: int
    typical: int
    spread: float  # the longest of a run, in times the typical
    stated: bool = False  # the user gave `typical`, so the lower bound may rest on it
    is_enforced: bool = True  # False if the run has no limit, and `limit` is a guess

    def longest(self, case: Case) -> float:
        """What a batch is padded to."""
        if case == "low":
            return min(self.limit, self.typical if self.stated else SHORTEST)
        return self.limit if case == "worst" else min(self.limit, self.spread * self.typical)

    def mean(self, case: Case, sequences: float) -> float:
        """In the fullest batch with no padding. The mean of n lengths strays 1/sqrt(n) as far as one."""
        if case != "likely":
            return self.longest(case)
        typical = min(self.typical, self.limit)
        return min(self.limit, typical + (self.spread - 1) * typical / sqrt(max(1, sequences)))


def between(common: int, limit: int) -> int:
    """A high limit hints at long sequences, but is mostly slack: take the geometric mean."""
    return min(limit, round(sqrt(common * limit)))
