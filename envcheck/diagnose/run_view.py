"""How a check reads a run: plain values, with what is unknown or uncertain accounted for on the side."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

from envcheck.catalog.features import Release, features, version_has
from envcheck.catalog.frameworks import framework_named
from envcheck.catalog.options import option
from envcheck.catalog.spelling import spell
from envcheck.catalog.vocabulary import possible_releases
from envcheck.diagnose import rule_facts
from envcheck.diagnose.outcome import Check, Fault, Unknown
from envcheck.records.facts import Facts, Model, Package
from envcheck.records.run import Location, Run, Setting
from envcheck.versions import parse_version

_NO_FALLBACK = object()


class Unsettled(Exception):
    """Ends a check that needs a fact which nothing gives. The argument names it as a rule would."""


@dataclass
class RunView:
    facts: Facts
    run: Run
    release: Release | None  # of the run's framework
    certain: bool = True  # until a value is read that may not be the one in force
    doubted: str | None = None  # a setting that was read, and that the files may replace with another

    def option(self, name: str, otherwise: object = _NO_FALLBACK) -> Any:
        """`otherwise` stands in where this release has no such option."""
        setting = option(self.facts, name)
        in_sight = self.run.options_whole or self.run.open_ended
        if setting is None and otherwise is not _NO_FALLBACK and in_sight:
            return otherwise
        return self.value(setting, f"option.{name}")

    def number(self, name: str, otherwise: object = _NO_FALLBACK) -> int:
        return self.positive(self.option(name, otherwise), f"option.{name}")

    def limit(self, name: str) -> int | None:
        """A number that may be null, or missing from this release."""
        return None if self.option(name, None) is None else self.number(name)

    def get(self, name: str) -> Any:
        return self.value(self.run.settings.get(name), f"run.{name}")

    def count(self, name: str) -> int:
        return self.positive(self.get(name), f"run.{name}")

    def value(self, setting: Setting | None, subject: str) -> Any:
        if setting is None or not setting.known:
            raise Unsettled(subject)
        self.certain &= setting.certain
        if self.run.is_doubted(setting):
            self.doubted = subject
        return setting.value

    def positive(self, value: object, subject: str) -> int:
        if type(value) is not int or not 0 < value < 2**31:
            raise Unsettled(subject)
        return value

    def has(self, feature: str) -> bool:
        """A dev build on one of its bounds is taken to have it, which makes the reading uncertain."""
        distribution = features()[feature].distribution
        version = self.facts.version(distribution)
        if self.release and distribution == _distribution(self.run):
            version = self.release.version
        if parse_version(version) is None:
            raise Unsettled(distribution)
        answer = version_has(version, feature)
        self.certain &= answer is not None
        return answer is not False

    def gpus(self, wanted: int = 0) -> int:
        """How many the training command sees on its machine. If that is unknown, the machine's own
        count still answers when it falls short of `wanted`."""
        present = self.facts.machine.gpu_count
        visible = self.run.settings.get("visible_gpus")
        if visible and not visible.known and present and wanted > present + self.facts.machine.hidden_gpus:
            return present + self.facts.machine.hidden_gpus
        if visible:
            listed = len(self.value(visible, "env.CUDA_VISIBLE_DEVICES"))
            return min(listed, present + self.facts.machine.hidden_gpus) if present else listed
        if not present:  # with none, this is a login node or a laptop
            raise Unsettled("gpu.count")
        return present

    def model(self) -> Model:
        if self.facts.model is None:
            raise Unsettled("model.type")
        return self.facts.model

    def model_context(self) -> int:
        if (length := self.model().context) is None:
            raise Unsettled("model.type")
        return length

    def spell(self, name: str, value: object) -> str:
        """An option and a value, as the user's files would have them."""
        return spell(name, value, self.run)

    def where(self, *names: str) -> Location | None:
        """The line of the first of these options or settings that the files set."""
        found = (
            table[name] for name in names for table in (self.run.options, self.run.settings) if name in table
        )
        return next((setting.location for setting in found if setting.location), self.run.location)

    def fault(self, location: Location | None, /, *, key: str = "", **values: object) -> Fault:
        return Fault(values, key=key, location=location, severity=None if self.certain else "warning")


def run_check(check: Callable[[RunView], Iterable[Fault]]) -> Check:
    """Make a rule's check. A dev build is judged as the releases on both sides of it, and only warned of
    what they disagree on."""

    @wraps(check)
    def judged(facts: Facts) -> Iterator[Fault | Unknown]:
        if facts.run is None:
            yield rule_facts.unknown("run.framework")
            return
        readings = [_outcomes(check, view) for view in _readings(facts, facts.run)]
        merged = {key: outcome for reading in readings for key, outcome in reading.items()}
        for key, outcome in merged.items():
            agreed = all(key in reading for reading in readings)
            yield outcome if agreed or isinstance(outcome, Unknown) else replace(outcome, severity="warning")

    return judged


def _distribution(run: Run) -> str:
    framework = framework_named(run.framework)
    return framework.distribution if framework else ""


def _readings(facts: Facts, run: Run) -> Iterator[RunView]:
    package = _distribution(run)
    version = parse_version(facts.version(package))
    releases = possible_releases(package, facts.version(package)) if version else ()
    if len(releases) < 2:
        yield RunView(facts, run, Release(str(version)) if version else None)
        return
    from envcheck.launch import with_defaults  # loaded by now, but not when there are no launch files

    for release in dict.fromkeys((releases[0], releases[-1])):
        # A live install keeps its own defaults, which are read from its files.
        packages = facts.packages if facts.site else {**facts.packages, package: Package(package, release)}
        as_release = replace(facts, packages=packages)
        adjusted = with_defaults(run, as_release)
        yield RunView(replace(as_release, run=adjusted), adjusted, Release(release))


def _outcomes(check: Callable[[RunView], Iterable[Fault]], view: RunView) -> dict[object, Fault | Unknown]:
    found: dict[object, Fault | Unknown] = {}
    try:
        for fault in check(view):
            found[fault.key] = fault
    except Unsettled as missing:
        found[Unknown] = rule_facts.unknown(missing.args[0])
    if view.doubted and not found:
        found[Unknown] = rule_facts.unknown(view.doubted)
    return found


def divisors(number: int, least: int = 1) -> list[int]:
    small = [each for each in range(1, int(number**0.5) + 1) if number % each == 0]
    return sorted(each for each in {*small, *(number // each for each in small)} if each >= least)


def nearest(value: int, valid: Iterable[int]) -> int:
    """Of two as near, the smaller, which needs less memory."""
    return min(valid, key=lambda each: (abs(each - value), each))


def nearest_multiple(value: int, step: int) -> int:
    return nearest(value, (max(step, value // step * step), (value // step + 1) * step))


def listed(values: Iterable[object]) -> str:
    words = list(map(str, values))
    return ", ".join(words if len(words) <= 12 else [*words[:12], "..."])
