"""The inputs of a lock: the request, the target machine, the rules and the cut-off date."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from envcheck.catalog.rules import Rule
from envcheck.locking.lines import applies
from envcheck.locking.request import Request
from envcheck.records.facts import Facts
from envcheck.versions import canonical


@dataclass(frozen=True)
class LockOptions:
    request: Request
    target: Facts
    rules: Sequence[Rule]
    as_of: date | None  # no release after this day counts; None admits all
    progress: Callable[[str], None]
    kept: Mapping[str, str] = field(default_factory=dict)  # versions to keep, wherever they still fit
    day_is_default: bool = False  # the user named no day, so that of a repository may take its place
    other_pythons: Sequence[str] = ()  # to try in turn, if the target's lacks wheels

    @property
    def tied(self) -> dict[str, str]:
        """The URL of the only index that may supply a package on this target, by package."""
        ties = self.request.indexes.tied
        return {canonical(one.name): url for one, url in ties if applies(one, self.target)}


@dataclass(frozen=True)
class Bound:
    """A constraint or requirement that envcheck adds to the user's request, with its reason."""

    package: str
    specifier: str
    why: str = field(compare=False)
    adds: bool = False  # a requirement, and not only a constraint

    def __str__(self) -> str:
        return self.package + self.specifier
