"""The run's model against those that the installed transformers, vLLM and SGLang know."""

from collections.abc import Iterator

from envcheck.catalog.features import has
from envcheck.catalog.rules import Remedy
from envcheck.catalog.vocabulary import releases_with, vocabulary
from envcheck.diagnose import rule_facts
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Facts
from envcheck.versions import within


def transformers(facts: Facts) -> Iterator[Fault | Unknown]:
    if facts.model is None:
        yield rule_facts.unknown("model.type")
    elif not facts.model.remote_code:
        yield from _unknown_to(facts, "transformers", facts.model.type, sure=True)


def vllm(facts: Facts) -> Iterator[Fault | Unknown]:
    if facts.model is None:
        yield rule_facts.unknown("model.type")
    else:
        no_fallback = has(facts, "vllm.transformers_fallback") is False
        yield from _unknown_to(facts, "vllm", facts.model.architecture, sure=no_fallback)


def sglang(facts: Facts) -> Iterator[Fault | Unknown]:
    if facts.model is None:
        yield rule_facts.unknown("model.type")
    else:
        no_fallback = has(facts, "sglang.transformers_fallback") is False
        yield from _unknown_to(facts, "sglang", facts.model.architecture, sure=no_fallback)


def _unknown_to(facts: Facts, package: str, name: str | None, *, sure: bool) -> Iterator[Fault | Unknown]:
    known = vocabulary(facts, package, "models")
    if name is None or known is None:
        yield rule_facts.unknown("model.type" if name is None else package)
        return
    if known.has(name):
        return
    version = facts.version(package)
    releases = releases_with(package, "models", name)
    # A name that no release has may be registered by a plugin or by the user's own code.
    if not releases:
        return
    later = [each for each in releases if within(version, f"<{each}") is not False]
    bounds = f">={later[0]}" if later else f"<={releases[-1]}"
    yield Fault(
        {"name": name, "bounds": bounds},
        packages=frozenset({package}),
        remedies=(Remedy(install=(package + bounds,)),),
        severity=None if sure and known.exact else "warning",
        location=facts.run.settings["model"].location
        if facts.run and "model" in facts.run.settings
        else None,
    )
