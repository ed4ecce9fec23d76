"""A cause as a finding. What the facts do not show is left unsaid."""

import re
from dataclasses import replace

from packaging.requirements import Requirement

from envcheck.catalog import index
from envcheck.catalog.rules import Remedy, Rule
from envcheck.diagnose import fixes, rule_facts
from envcheck.diagnose.conditions import named_facts
from envcheck.diagnose.findings import finding_of
from envcheck.diagnose.judge import Hit
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.wording import FIELD, command, fill
from envcheck.logs.allowed import allowed, broken_limit
from envcheck.logs.excerpt import excerpt
from envcheck.logs.frames import packages_in
from envcheck.logs.kinds.releases import party
from envcheck.logs.kinds.settings import mention
from envcheck.logs.matching import Cause, Matcher
from envcheck.records.facts import Facts
from envcheck.records.findings import Finding, Severity
from envcheck.records.run import Location
from envcheck.versions import canonical

_SENTENCE = re.compile(r"(?<=\.) (?=[A-Z{`]|[a-z]+ )")
_NO_FIX = (
    "Name the launch files and the environment, and envcheck works out the change: envcheck explain "
    "LOG train.sh"
)


def finding(cause: Cause, severity: Severity, matcher: Matcher, log: str | None, caveat: str = "") -> Finding:
    rule, hit, facts = cause.rule, cause.hit, matcher.facts
    if hit:
        filled = (fill(text, hit.fault.values, facts) for text in (rule.title, rule.detail))
        title, detail = (text.replace(" (unknown)", "") for text in filled)
        fix = _fix(hit, matcher)
    else:
        advice = rule.log_advice
        title, fix = rule.summary, advice.fix or _general_fix(rule, matcher)
        general = advice.detail or _without_values(rule.detail, rule)
        detail = f"{general} {mention(cause.error, facts)} {_why_unconfirmed(cause, facts)}"
    return finding_of(
        rule,
        severity=severity,
        title=title,
        detail=" ".join(f"{detail} {caveat}".split()),
        fix=fix,
        evidence=rule.evidence if hit else "rule",
        location=(hit and hit.fault.location) or (Location(log, cause.error.number) if log else None),
        excerpt=excerpt(cause.error, cause.matched),
    )


def _fix(hit: Hit, matcher: Matcher) -> str:
    """If the installed version is unknown, so is the nearest release, and the fix names the whole range."""
    facts = matcher.facts
    hit = _within_limits(hit, facts)
    first = hit.remedies[0] if hit.remedies else Remedy()
    if hit.rule.only_in_logs and first.install and not _has_known_version(first, facts):
        return command("install", first.install, facts)
    best = fixes.best_fix(hit, facts, matcher.rules, matcher.faults if _installs(hit) else ())
    if best is None and hit.rule.log_advice.fix:
        return hit.rule.log_advice.fix
    return _described(best, facts)


def _described(best: fixes.Fix | None, facts: Facts) -> str:
    if best and (broken := broken_limit(facts, best.after)):
        moved = " and ".join(best.specs)
        return f"Another release of {moved} mends this, but {broken}. `envcheck lock` resolves a whole stack."
    return fixes.describe(best, facts)


def _within_limits(hit: Hit, facts: Facts) -> Hit:
    """The hit with only such remedies as the frameworks allow."""
    if not _installs(hit):
        return hit

    def filled(template: str) -> str:
        return " ".join(fill(template, hit.fault.values, facts).split())

    own = [
        Remedy(filled(fix.text), tuple(map(filled, fix.install)), tuple(map(filled, fix.uninstall)))
        for fix in hit.rule.fixes
    ]
    remedies = tuple(allowed([*hit.fault.remedies, *own], facts))
    return replace(hit, rule=replace(hit.rule, fixes=()), fault=replace(hit.fault, remedies=remedies))


def _installs(hit: Hit) -> bool:
    return any(remedy.install or remedy.uninstall for remedy in hit.remedies)


def _has_known_version(remedy: Remedy, facts: Facts) -> bool:
    return facts.version(canonical(Requirement(remedy.install[0]).name)) is not None


def _general_fix(rule: Rule, matcher: Matcher) -> str:
    """The first of the rule's fixes that needs no value from its check."""
    facts = matcher.facts
    plain = (
        replace(remedy, text=_without_values(remedy.text, rule))
        for remedy in rule.fixes
        if not any("{" in spec for spec in (*remedy.install, *remedy.uninstall))
    )
    for remedy in allowed(plain, facts):
        if remedy.install and _has_known_version(remedy, facts):
            hit = Hit(replace(rule, fixes=()), Fault(remedies=(remedy,)), "error")
            best = fixes.best_fix(hit, facts, matcher.rules, matcher.faults)
            if best:
                return _described(best, facts)
        if remedy.install:
            return command("install", remedy.install, facts)
        if remedy.uninstall:
            return command("uninstall", remedy.uninstall, facts)
        if remedy.text:
            return remedy.text
    return _NO_FIX


def _without_values(template: str, rule: Rule) -> str:
    """The template without its packages' versions, and without each sentence that has any other field."""
    packages = {*index.packages(), *filter(rule_facts.is_package, named_facts(rule.when))}
    text = re.sub(r" \{([\w-]+)\}", lambda field: "" if field[1] in packages else field[0], template)
    text = text.replace("{gpu.name}", "GPU").replace("{model.name}", "the model")
    whole = (each for each in _SENTENCE.split(text) if not any(field[1] for field in FIELD.finditer(each)))
    return fill(" ".join(whole), {}, Facts())


def _why_unconfirmed(cause: Cause, facts: Facts) -> str:
    named = [
        *filter(rule_facts.is_package, named_facts(cause.rule.when)),
        *packages_in(cause.error.frames)[:2],
    ]
    found = [party(name, facts) for name in dict.fromkeys(named) if facts.version(name)]
    if cause.rule.family in ("hardware", "flash-attn", "binary") and facts.machine.gpus:
        found += filter(None, [facts.machine.gpus[0].name])
    here = f" Found: {', '.join(found)}." if found else ""
    if cause.lacks:
        return f"This is read from the log alone, for want of {cause.lacks[0].needs}.{here}"
    return f"The log shows it, though the environment and files given do not confirm it.{here}"
