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
from envcheck.logs.excerpt import excerpt
from envcheck.logs.frames import packages_in
from envcheck.logs.kinds.releases import party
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
        detail = f"{advice.detail or _without_values(rule.detail, rule)} {_why_unconfirmed(cause, facts)}"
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
    first = hit.remedies[0] if hit.remedies else Remedy()
    if hit.rule.only_in_logs and first.install and not _has_known_version(first, facts):
        return command("install", first.install, facts)
    best = fixes.best_fix(hit, facts, matcher.rules, matcher.faults if _installs(hit) else ())
    if best is None and hit.rule.log_advice.fix:
        return hit.rule.log_advice.fix
    return fixes.describe(best, facts)


def _installs(hit: Hit) -> bool:
    return any(remedy.install or remedy.uninstall for remedy in hit.remedies)


def _has_known_version(remedy: Remedy, facts: Facts) -> bool:
    return facts.version(canonical(Requirement(remedy.install[0]).name)) is not None


def _general_fix(rule: Rule, matcher: Matcher) -> str:
    """The first of the rule's fixes that needs no value from its check."""
    for remedy in rule.fixes:
        text = _without_values(remedy.text, rule)
        if any("{" in spec for spec in (*remedy.install, *remedy.uninstall)):
            continue
        if remedy.install:
            plain = replace(rule, fixes=(replace(remedy, text=text.replace("{", "{{").replace("}", "}}")),))
            if _has_known_version(remedy, matcher.facts):
                best = fixes.best_fix(
                    Hit(plain, Fault(), "error"), matcher.facts, matcher.rules, matcher.faults
                )
                if best:
                    return fixes.describe(best, matcher.facts)
            return command("install", remedy.install, matcher.facts)
        if remedy.uninstall:
            return command("uninstall", remedy.uninstall, matcher.facts)
        if text:
            return text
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
