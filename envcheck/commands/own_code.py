"""For `check FOLDER`: whether the stack that would be installed suits the repository's own code."""

import re
from collections.abc import Iterator, Sequence

from envcheck.catalog import index
from envcheck.catalog.rules import Rule
from envcheck.catalog.tables import table
from envcheck.diagnose.findings import reported
from envcheck.records.facts import Facts
from envcheck.records.findings import Finding, Report, Unchecked
from envcheck.records.repository import OwnCode
from envcheck.requirements.providers import distribution_of, unprovided
from envcheck.versions import canonical, within


def judge_own_code(code: OwnCode, facts: Facts, rules: Sequence[Rule], in_extras: frozenset[str]) -> Report:
    """`facts` are a prediction. What an extra would bring, as `in_extras` lists, counts as provided."""
    prediction = facts.prediction
    if prediction is None or not facts.packages:
        return Report()
    findings = list(_refused(code, facts, rules))
    modules = unprovided(code, {*facts.packages, *in_extras, *_required(facts)})
    if not facts.whole:
        modules = [one for one in modules if one not in table("repositories")["brought_along"]]
    named = (one for one in prediction.requirements if one.role == "requirement")
    local = {one.name for step in prediction.plan.steps for one in step.local}
    is_known = all(
        one.name in local or (one.source == "index" and one.name in index.packages()) for one in named
    )
    if modules and not (
        facts.whole or (is_known and not prediction.plan.unread and not prediction.plan.image)
    ):
        needs = f"whether a dependency brings {', '.join(modules)}, which the training code imports"
        return Report(
            tuple(findings), (Unchecked("import-not-provided", needs, "envcheck lock resolves in full"),)
        )
    for module in modules:
        package = distribution_of(module)
        findings += reported(
            "import-not-provided",
            rules,
            variant=None if package else "unknown",
            location=code.imports[module],
            module=module,
            package=package,
        )
    return Report(tuple(findings))


def _refused(code: OwnCode, facts: Facts, rules: Sequence[Rule]) -> Iterator[Finding]:
    for bound in code.constraints:
        name = str(bound.name)
        if within(facts.version(name), bound.specifier) is False:
            is_loose = facts.prediction is not None and name in facts.prediction.loose
            yield from reported(
                "refused-by-own-code",
                rules,
                variant="loose" if is_loose else None,
                location=bound.location,
                package=name,
                version=facts.version(name),
                accepted=bound.text,
            )


def _required(facts: Facts) -> Iterator[str]:
    """What the predicted releases require, on any platform."""
    for name in facts.packages:
        release = index.release(name, facts.version(name)) or next(reversed(index.releases(name)), None)
        asked = {
            extra
            for one in (facts.prediction.requirements if facts.prediction else ())
            if one.name == name
            for extra in one.extras
        }
        for line in (release and release.requires) or ():
            extra = re.search(r"""extra == ["']([\w.-]+)""", line)
            if extra is None or canonical(extra[1]) in asked:
                yield canonical(re.split(r"[^\w.-]", line)[0])
