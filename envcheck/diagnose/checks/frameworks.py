"""Whether the framework that a run starts is known, and installed."""

from collections.abc import Iterator

from envcheck.catalog.frameworks import framework_named, frameworks
from envcheck.diagnose import rule_facts
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Facts


def not_installed(facts: Facts) -> Iterator[Fault | Unknown]:
    if facts.run is None or facts.run.framework is None:
        yield rule_facts.unknown("run.framework")
    elif framework := framework_named(facts.run.framework):
        installed = facts.has(framework.distribution)
        if installed is None:
            yield rule_facts.unknown(framework.distribution)
        elif not installed:
            yield Fault({"framework": framework.title}, location=facts.run.location)


def unknown(facts: Facts) -> Iterator[Fault]:
    if facts.run and (start := facts.run.unknown_trainer):
        known = ", ".join(sorted((each.title for each in frameworks()), key=str.lower))
        yield Fault({"file": start.file, "known": known}, location=start)
