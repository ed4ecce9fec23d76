"""The versions that one run of an installer would choose, as far as the index shows.

It never goes back on a choice. So a conflict is reported only while every choice so far was forced,
and a version that it picks from a range is marked as loose.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from envcheck.catalog import index
from envcheck.records.installs import Conflict, RequirementLine
from envcheck.requirements.predict.candidates import Candidates, pin_of
from envcheck.versions import canonical, parse_version

# How far below a candidate to look for an obstacle.
_DEPTH = 2


@dataclass(frozen=True)
class _Bound:
    specifier: SpecifierSet
    reason: str
    requirements: tuple[RequirementLine, ...]  # the user's lines that lead to it


@dataclass(frozen=True)
class _Obstacle:
    reason: str
    requirements: tuple[RequirementLine, ...]


class GreedyResolver:
    def __init__(self, candidates: Candidates, present: Mapping[str, str | None]) -> None:
        self.candidates, self.present = candidates, present
        self.chosen: dict[str, str | None] = {}
        self.loose: set[str] = set()
        self.conflicts: list[Conflict] = []
        self._bounds: dict[str, list[_Bound]] = defaultdict(list)
        self._narrowed: dict[str, tuple[int, list[str]]] = {}
        self._extras: dict[str, set[str]] = defaultdict(set)
        self._wanted: dict[str, tuple[RequirementLine, ...]] = {}
        requirements = [one for one in candidates.step.requirements if one.name and not one.problem]
        self._overridden = {one.name for one in requirements if one.role == "override"}
        self._named = {str(one.name) for one in requirements if one.role == "requirement"}
        self._not_from_index = {str(one.name): one for one in requirements if one.source != "index"}
        for requirement in requirements:
            name = str(requirement.name)
            if requirement.role == "requirement":
                self._wanted.setdefault(name, (requirement,))
                self._extras[name].update(requirement.extras)
            if requirement.specifier and (name not in self._overridden or requirement.role == "override"):
                self._bounds[name].append(_Bound(SpecifierSet(requirement.specifier), "", (requirement,)))

    def choose(self) -> None:
        while waiting := [name for name in self._wanted if name not in self.chosen]:
            if forced := [name for name in waiting if name in self._not_from_index or self._pin(name)]:
                for name in forced:
                    self._settle(name)
                continue
            if not self.loose:
                for name in waiting:
                    self._note_conflict(name)
            # vLLM before torch: the package with the most requirements decides the most. datasets waits,
            # since its newest release needs a huggingface-hub that transformers 4 refuses.
            self._settle(max(waiting, key=_weight))

    def accept(self, versions: Mapping[str, str]) -> None:
        """Take a full resolution instead, except for what the user supplies or an image may hold."""
        if versions:
            unknown = {name for name, version in self.present.items() if version is None} - self._named
            self.chosen = {name: self.chosen[name] for name in self._named}
            self.chosen |= {
                name: versions[name] for name in versions.keys() - self._not_from_index.keys() - unknown
            }
            self.loose -= versions.keys()

    def oldest(self, name: str) -> str | None:
        """The release at which an installer's search would end, whatever else made it go back."""
        own = [bound.specifier for bound in self._bounds[name] if not bound.reason]
        admitted = (
            one for one in reversed(self.candidates.versions(name)) if all(_admits(s, one) for s in own)
        )
        return next(admitted, None)

    def _settle(self, name: str) -> None:
        version: str | None
        if given := self._not_from_index.get(name):
            version = _stated_version(given)
        elif version := self._pin(name):
            if not self.loose:
                self._note_conflict(name)
        elif name in self.present and self.present[name] is None:
            version = None  # it may fit, and stay
        else:
            version = next((one for one in self._candidates(name) if not self._obstacle(name, one)), None)
            self.loose.add(name)
        if self.loose and not any(bound.specifier for bound in self._bounds[name] if not bound.reason):
            self.loose.add(name)
        self.chosen[name] = version
        if version and self.candidates.step.resolves and not given and not self._in_conflict(name):
            self._require(name, version)

    def _require(self, name: str, version: str) -> None:
        for need in self.candidates.needs(name, version, self._extras[name]):
            other = canonical(need.name)
            self._wanted.setdefault(other, self._wanted[name])
            self._extras[other].update(need.extras)
            if need.specifier and other not in self._overridden:
                reason = f"{name} {version} requires {other}{need.specifier}"
                self._bounds[other].append(_Bound(need.specifier, reason, self._wanted[name]))

    def _pin(self, name: str) -> str | None:
        return next(filter(None, (pin_of(bound.specifier) for bound in self._bounds[name])), None)

    def _candidates(self, name: str) -> Iterator[str]:
        """In the order that an installer tries them."""
        if version := self.chosen.get(name) or self._pin(name):
            yield version
            return
        kept = None if self.candidates.step.upgrades and name in self._named else self.present.get(name)
        if kept and all(_admits(bound.specifier, kept) for bound in self._bounds[name]):
            yield kept
        yield from self._admitted(name)

    def _admitted(self, name: str) -> list[str]:
        """The releases within the bounds so far. Bounds are only ever added, so each is applied once."""
        applied, versions = self._narrowed.get(name) or (0, self.candidates.versions(name))
        for bound in self._bounds[name][applied:]:
            versions = [one for one in versions if _admits(bound.specifier, one)]
        self._narrowed[name] = len(self._bounds[name]), versions
        return versions

    def _obstacle(self, name: str, version: str, depth: int = _DEPTH) -> _Obstacle | None:
        if not self.candidates.step.resolves:
            return None
        for need in self.candidates.needs(name, version, self._extras[name]):
            other = canonical(need.name)
            if other in self._overridden or other in self._not_from_index or not self._is_known(other):
                continue
            reason = f"{name} {version} requires {other}{need.specifier}"
            fitting = (one for one in self._candidates(other) if _admits(need.specifier, one))
            deeper = []
            for one in fitting:
                found = self._obstacle(other, one, depth - 1) if depth > 1 and other != name else None
                if found is None:
                    break
                deeper.append(found)
            else:
                if deeper:
                    return _Obstacle(f"{reason}; {deeper[0].reason}", deeper[0].requirements)
                if self._bounds[other] and any(self._candidates(other)):
                    return _Obstacle(
                        f"{reason}, and {self._bounds_in_words(other)}", self._bounding_lines(other)
                    )
        return None

    def _note_conflict(self, name: str) -> None:
        if self._in_conflict(name) or not self._is_known(name) or name in self._not_from_index:
            return
        bounds, pin = self._bounds[name], self._pin(name)
        if pin:
            clash = not all(_admits(bound.specifier, pin) for bound in bounds)
        else:
            offered = self.candidates.versions(name)
            alone = all(any(_admits(bound.specifier, one) for one in offered) for bound in bounds)
            clash = alone and not any(self._candidates(name))
        if clash:
            self.conflicts.append(Conflict(name, self._bounding_lines(name), self._bounds_in_words(name)))
            return
        first = None
        for version in self._candidates(name):
            if not (obstacle := self._obstacle(name, version)):
                return
            first = first or obstacle
        if first:
            reason = first.reason if pin else f"no release of {name} in that range fits; {first.reason}"
            requirements = tuple(dict.fromkeys((*self._wanted[name], *first.requirements)))
            self.conflicts.append(Conflict(name, requirements, reason))

    def _in_conflict(self, name: str) -> bool:
        return any(one.package == name for one in self.conflicts)

    def _is_known(self, name: str) -> bool:
        return bool(self._pin(name)) or name in index.packages()

    def _bounds_in_words(self, name: str) -> str:
        reasons = (
            bound.reason or f"you ask for {bound.requirements[0].text}" for bound in self._bounds[name]
        )
        return ", and ".join(list(dict.fromkeys(reasons))[:4])

    def _bounding_lines(self, name: str) -> tuple[RequirementLine, ...]:
        return tuple(
            dict.fromkeys(requirement for bound in self._bounds[name] for requirement in bound.requirements)
        )


def _stated_version(requirement: RequirementLine) -> str | None:
    """From a wheel's file name, or from the pin that conda or an image gives."""
    if requirement.source == "wheel":
        return str(parse_wheel_filename(requirement.text)[1])
    return requirement.specifier.removeprefix("==") or None


def _admits(specifier: SpecifierSet, version: str) -> bool:
    """torch==2.5.1 admits 2.5.1+cu121, which a bound with that label may yet choose."""
    parsed = parse_version(version)
    pin = pin_of(specifier) if parsed and not parsed.local else None
    if pin and "+" in pin:
        return parse_version(pin.partition("+")[0]) == parsed
    return parsed is None or specifier.contains(parsed, prereleases=True)


def _weight(name: str) -> float:
    return _requirement_count("transformers") - 0.5 if name == "datasets" else _requirement_count(name)


@cache
def _requirement_count(name: str) -> int:
    releases = index.releases(name)
    return sum("extra ==" not in line for line in releases[-1].requires or ()) if releases else -1
