"""The rules whose signatures a failure bears, ranked by what the facts say of each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

from envcheck.catalog.rules import Rule
from envcheck.diagnose import rule_facts
from envcheck.diagnose.conditions import evaluate
from envcheck.diagnose.judge import Hit, hits, judge, root_causes
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.diagnose.wording import fill
from envcheck.logs.failures import Error, Failure
from envcheck.logs.frames import package_at, packages_in
from envcheck.logs.kinds.readers import READERS
from envcheck.logs.origin import is_aftermath, is_wrapper, ranked_errors
from envcheck.records.facts import Facts
from envcheck.secrets import redact_output

# These match an error by its type alone, so any other cause says more.
LAST_RESORTS = ("releases-apart", "reward-failed", "setting-refused", "unsloth-patch-failed")
_IDENTIFIER = re.compile(r"\b[a-z]{2,}_\w{6,}")


class Standing(IntEnum):
    CONFIRMED = 0  # the log bears the signature, and the facts have the fault
    EVIDENT = 1  # a fault that only a log can show
    UNCONFIRMED = 2  # the facts cannot say
    GENERAL = 3  # a kind of error, where no one breakage fits
    DOUBTED = 4  # it needs a package that nothing shows, or its check finds nothing
    RELATED = 5  # the facts have a fault in the packages that failed, though the log lacks its signature
    REFUTED = 6


@dataclass(frozen=True)
class Cause:
    rule: Rule
    standing: Standing
    error: Error
    matched: str = ""
    hit: Hit | None = None  # None where the fault's particulars are not known
    lacks: tuple[Unknown, ...] = ()


@dataclass
class Matcher:
    facts: Facts
    rules: Sequence[Rule]
    _patterns: dict[str, re.Pattern[str]] = field(default_factory=dict)

    @cached_property
    def faults(self) -> list[Hit]:
        """All that doctor would find."""
        return hits(self.rules, self.facts)

    def causes(self, failure: Failure) -> list[Cause]:
        """The likeliest first."""
        errors, text = ranked_errors(failure), failure.text
        found: list[Cause] = []
        for rule in self.rules:
            if whole := self._search(rule, text):
                own = ((error, match) for error in errors if (match := self._search(rule, error.text)))
                found += self._weighed(rule, *next(own, (errors[0], whole)))
        found = [cause for cause in found if not any(_displaced(cause, other, self.facts) for other in found)]
        found = _doubt_shared(found) + self._siblings(found)
        place = {id(error): at for at, error in enumerate(errors)}
        return _roots(
            sorted(found, key=lambda cause: (cause.standing, place[id(cause.error)], *_vagueness(cause)))
        )

    def foretold(self, lines: Sequence[str]) -> list[Cause]:
        """Causes in the lines that are no error. A warning proves little, so the facts must agree."""
        text = "\n".join(lines)
        found = []
        for hit in root_causes(self.faults):
            if (
                hit.severity != "note"
                and hit.rule.family != "imports"
                and (match := self._search(hit.rule, text))
            ):
                start = text.rfind("\n", 0, match.start()) + 1
                line = text[start : match.end() + 400].partition("\n")[0]
                found.append(Cause(hit.rule, Standing.CONFIRMED, Error(message=[line]), match[0], hit))
        return found

    def hinted(self, lines: Sequence[str]) -> list[Cause]:
        """For a log with no failure of a known form, such as one pasted line: any signature at all."""
        return self.causes(Failure([Error(message=list(lines))], "", "")) if lines else []

    def related(self, failure: Failure) -> list[Cause]:
        """Faults of the environment that lie where the failure was raised."""
        error = ranked_errors(failure)[0]
        inside = packages_in(error.frames)
        if error.frames and not package_at(error.frames[-1].path):
            return []  # raised by the user's own code
        placeless = not error.frames or is_wrapper(error)
        found = []
        for hit in root_causes(self.faults):
            packages = hit.fault.packages
            crashes = hit.rule.log or hit.rule.id == "unmet-requirement"
            named = {name for name in packages if name in inside or name in error.headline.lower()}
            there = set(inside[:1]) & packages and (len(named) > 1 or hit.severity == "error")
            told = fill(f"{hit.rule.title} {hit.rule.detail}", hit.fault.values, self.facts)
            echoed = any(word in told for word in _IDENTIFIER.findall(error.headline))
            # A process that died without a word leaves only what is known to fail in this run.
            applies = not hit.rank or (is_aftermath(failure) and not hit.caveats)
            if crashes and hit.severity != "note" and (there or echoed or (placeless and (named or applies))):
                found.append(Cause(hit.rule, Standing.RELATED, error, hit=hit))
        return found[:1]

    def _search(self, rule: Rule, text: str) -> re.Match[str] | None:
        for pattern in rule.log:
            if pattern not in self._patterns:
                self._patterns[pattern] = re.compile(pattern, re.MULTILINE)
            if found := self._patterns[pattern].search(text):
                return found
        return None

    def _weighed(self, rule: Rule, error: Error, match: re.Match[str]) -> Iterator[Cause]:
        facts = self.facts
        if rule.unless and evaluate(rule.unless, facts).holds:
            yield Cause(rule, Standing.REFUTED, error, match[0])
        elif rule.only_in_logs:
            said = {
                name: redact_output(value) for name, value in match.groupdict().items() if value is not None
            }
            reader = READERS.get(rule.id)
            if fault := reader(said, error, facts) if reader else Fault(said):
                standing = Standing.GENERAL if "*" in rule.gives_way_to else Standing.EVIDENT
                yield Cause(
                    rule, standing, error, match[0], Hit(rule, fault, fault.severity or rule.severity)
                )
        else:
            yield from self._judged(rule, error, match[0])

    def _judged(self, rule: Rule, error: Error, matched: str) -> Iterator[Cause]:
        when = evaluate(rule.when, self.facts)
        if when.holds is False:
            yield Cause(rule, Standing.REFUTED, error, matched)
            return
        # The signature shows that the feature is in use, whatever the launch files show.
        outcomes = list(judge(replace(rule, uses={}), self.facts))
        found = [outcome for outcome in outcomes if isinstance(outcome, Hit)]
        for hit in found:
            # A proof's `when` is its guess at whether a run gets there. This one did.
            fault = (
                replace(hit.fault, values={**hit.fault.values, "when": ""})
                if rule.family == "imports"
                else hit.fault
            )
            yield Cause(rule, Standing.CONFIRMED, error, matched, replace(hit, fault=fault, caveats=()))
        if not found:
            lacks = tuple(outcome for outcome in outcomes if isinstance(outcome, Unknown))
            unseen = any(
                rule_facts.is_package(name) and name not in self.facts.packages for name in when.missing
            )
            standing = Standing.UNCONFIRMED if lacks and not unseen else Standing.DOUBTED
            yield Cause(rule, standing, error, matched, lacks=lacks)

    def _siblings(self, found: Sequence[Cause]) -> list[Cause]:
        """Whatever doctor finds between the two packages of an undefined symbol is its cause."""
        symbol = next((each for each in found if each.rule.id == "symbol-not-found" and each.hit), None)
        if symbol is None or symbol.hit is None or any(each.standing is Standing.CONFIRMED for each in found):
            return []
        families = {each.rule.family for each in found}
        return [
            replace(symbol, rule=hit.rule, standing=Standing.CONFIRMED, hit=hit)
            for hit in root_causes(self.faults)
            if hit.rule.family in families
            and hit.severity == "error"
            and hit.fault.packages == symbol.hit.fault.packages
        ]


def _displaced(cause: Cause, other: Cause, facts: Facts) -> bool:
    """Whether `cause` only shares the error's form, and is not about the name that `other` read from it."""
    word = other.hit.fault.key if other.hit and other.rule.id in READERS else ""
    if not word or cause.rule.check is None:
        return False
    if cause.hit is None:
        return word not in cause.matched or ".*" in "".join(cause.rule.log) or cause.rule.evidence == "proof"
    texts = (fill(text, cause.hit.fault.values, facts) for text in (cause.rule.title, cause.rule.detail))
    return word not in cause.hit.fault.packages and word not in " ".join(texts)


def _doubt_shared(causes: Sequence[Cause]) -> list[Cause]:
    """Doubt an unconfirmed cause that matched only the words that a general rule matches too."""
    common = {cause.matched for cause in causes if cause.standing is Standing.GENERAL}
    return [
        replace(cause, standing=Standing.DOUBTED)
        if cause.standing is Standing.UNCONFIRMED and cause.matched in common
        else cause
        for cause in causes
    ]


def _vagueness(cause: Cause) -> tuple[bool, bool, int, int]:
    seriousness = cause.hit.rank if cause.hit else 0
    return cause.rule.id in LAST_RESORTS, "*" in cause.rule.gives_way_to, seriousness, -len(cause.matched)


def _roots(causes: Sequence[Cause]) -> list[Cause]:
    """The best cause of each rule, unless the rule gives way to one whose standing is as good."""
    best: dict[str, Cause] = {}
    for cause in causes:
        best.setdefault(cause.rule.id, cause)
    return [
        cause
        for cause in best.values()
        if not any(name in best and best[name].standing <= cause.standing for name in cause.rule.gives_way_to)
    ] or list(best.values())
