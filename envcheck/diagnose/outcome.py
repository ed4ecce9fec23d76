"""What a check can answer. One that applies and yields nothing has passed."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from envcheck.catalog.rules import Remedy
from envcheck.records.facts import Facts
from envcheck.records.findings import Severity
from envcheck.records.run import Location


@dataclass(frozen=True)
class Fault:
    # Fills the `{name}` fields of the rule's title, detail and fixes.
    values: Mapping[str, object] = field(default_factory=dict)
    # The packages at odds. With `key`, they tell one fault of a rule from another.
    packages: frozenset[str] = frozenset()
    key: str = ""
    # Tried in order before the rule's own fixes.
    remedies: tuple[Remedy, ...] = ()
    # In place of the rule's severity, where the evidence is weaker.
    severity: Severity | None = None
    location: Location | None = None
    excerpt: str | None = None
    # For a line of requirements that no installer takes: the pin to write in its place.
    instead: str | None = None


@dataclass(frozen=True)
class Unknown:
    """A fact that the check lacks; `rule_facts.unknown` words it for the common ones."""

    needs: str
    how: str


Check = Callable[[Facts], Iterable[Fault | Unknown]]
