"""The imports and calls that a run will make, against the packages that have to answer them."""

from collections.abc import Iterator

from envcheck.diagnose import rule_facts
from envcheck.diagnose.import_proof.proof import prove
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Facts


def missing_packages(facts: Facts) -> Iterator[Fault]:
    return _faults("package", facts)


def missing_names(facts: Facts) -> Iterator[Fault | Unknown]:
    yield from _faults("name", facts)
    for name in prove(facts).unread:
        if version := facts.version(name):
            yield Unknown(
                f"the source of {name} {version}, which is not indexed", "run envcheck in that environment"
            )
        else:
            yield rule_facts.unknown(name)


def mismatched_calls(facts: Facts) -> Iterator[Fault]:
    return _faults("call", facts)


def torch_disabled(facts: Facts) -> Iterator[Fault]:
    if prove(facts).torch_disabled:
        yield Fault(packages=frozenset({"transformers", "torch"}))


def _faults(kind: str, facts: Facts) -> Iterator[Fault]:
    if failures := prove(facts).failures:
        from envcheck.diagnose.import_proof.faults import of_kind  # a healthy environment has no need of it

        yield from of_kind(kind, failures, facts)
