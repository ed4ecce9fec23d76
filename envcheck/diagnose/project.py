"""The project's own requirements, which a fix has to stay within."""

from typing import NamedTuple

from envcheck.catalog.declared import declared
from envcheck.records.facts import Facts
from envcheck.versions import canonical, within


class OwnRequirement(NamedTuple):
    name: str
    specifier: str | None  # None for a checkout, which any release would replace
    text: str  # "torch>=2.11 (pyproject.toml:4)"

    @property
    def is_pin(self) -> bool:
        """A pin records one choice. A range, or a checkout, says what the project can work with."""
        return self.specifier is not None and "==" in self.specifier and "*" not in self.specifier


def overstepped(before: Facts, after: Facts) -> tuple[OwnRequirement, ...]:
    """The project's requirements that hold in `before` and not in `after`."""
    return tuple(
        own
        for own in _own_requirements(before)
        if own.name in before.packages
        and before.packages[own.name] != after.packages.get(own.name)
        and (own.specifier is None or (_holds(own, before) and not _holds(own, after)))
    )


def _holds(own: OwnRequirement, facts: Facts) -> bool:
    return own.name in facts.packages and within(facts.version(own.name), own.specifier or "") is not False


def _own_requirements(facts: Facts) -> list[OwnRequirement]:
    """The lines that are being checked; in an environment, its checkouts and what they require."""
    if facts.prediction:
        return [
            OwnRequirement(
                line.name,
                None if line.source == "tree" else line.specifier,
                f"{line.text} ({line.location})" if line.location else line.text,
            )
            for line in facts.prediction.requirements
            if line.name and not line.problem and line.source != "image"
        ]
    found = []
    for package in facts.packages.values():
        if package.origin in ("editable", "vcs"):
            found.append(OwnRequirement(package.name, None, f"the checkout of {package.name}"))
            found += (
                OwnRequirement(
                    canonical(needed.name),
                    str(needed.specifier),
                    f"{needed.name}{needed.specifier} (required by {package.name})",
                )
                for needed in declared(package, facts)
            )
    return found
