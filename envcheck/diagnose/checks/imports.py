"""The imports and calls that a run will make, against the packages that have to answer them."""

from collections.abc import Iterator

from envcheck.catalog.frameworks import framework_named
from envcheck.diagnose import rule_facts
from envcheck.diagnose.import_proof.proof import disables_torch, prove
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.interfaces.python.scope import FOLLOWED
from envcheck.records.facts import Facts


def missing_packages(facts: Facts) -> Iterator[Fault | Unknown]:
    yield from _faults("package", facts)
    yield from _unread(facts)


def missing_names(facts: Facts) -> Iterator[Fault | Unknown]:
    yield from _faults("name", facts)
    yield from _unread(facts)


def mismatched_calls(facts: Facts) -> Iterator[Fault | Unknown]:
    yield from _faults("call", facts)
    yield from _unread(facts)


def torch_disabled(facts: Facts) -> Iterator[Fault]:
    if disables_torch(facts):
        yield Fault(packages=frozenset({"transformers", "torch"}))


def _faults(kind: str, facts: Facts) -> Iterator[Fault]:
    if failures := prove(facts).failures:
        from envcheck.diagnose.import_proof.faults import of_kind  # a healthy environment has no need of it

        yield from of_kind(kind, failures, facts)


def _unread(facts: Facts) -> Iterator[Unknown]:
    for name in prove(facts).unread:
        if version := facts.version(name):
            yield Unknown(
                f"the source of {name} {version}, which is not indexed", "run envcheck in that environment"
            )
        else:
            yield rule_facts.unknown(name)
    framework = framework_named(facts.run.framework) if facts.run else None
    if framework and framework.import_name not in FOLLOWED:
        yield Unknown(f"what {framework.title} itself imports", f"python -c 'import {framework.import_name}'")
