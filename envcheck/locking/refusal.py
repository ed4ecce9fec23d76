"""For a request that cannot be met: the shortest true reason, and the nearest request that can."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from datetime import date
from difflib import get_close_matches
from functools import partial
from itertools import islice

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envcheck.catalog import index
from envcheck.catalog.builds import build_of
from envcheck.catalog.declared import declared
from envcheck.catalog.frameworks import leading_packages
from envcheck.catalog.tables import table
from envcheck.diagnose.findings import reported
from envcheck.locking.caveats import oldest_driver
from envcheck.locking.options import Bound, LockOptions
from envcheck.locking.request import Request
from envcheck.locking.resolver import NoResolutionError, resolve
from envcheck.locking.search import ResolvedStack, best_stack
from envcheck.locking.target import NEWEST_GLIBC, PYTHONS, in_words
from envcheck.locking.unrunnable import floors, no_vllm_kernels
from envcheck.records.findings import Finding
from envcheck.secrets import redact
from envcheck.versions import admits_python, canonical, parse_version, within

_MOST_CHARACTERS = 450
_MOST_SUSPECTS = 6
_RESOLUTIONS_EACH = 4
_PYTHONS_TRIED = 3
_DAYS_TRIED = 4
_SECONDS_TO_LOOK = 60  # for a request that works; no try starts after that


def for_conflict(options: LockOptions, conflict: NoResolutionError) -> tuple[Finding, ...]:
    options.progress("That does not resolve; looking for the nearest request that does")
    core, explanation = _core(options, str(conflict))
    python, day = next(_wrong_python(options), ""), next(_too_early(options), "")
    targets = list(_other_targets(options)) if python or re.search(r"wheel|Python", explanation) else []
    dates = list(_other_dates(options)) if day or "published at" in explanation else []
    others = [*dates, *targets]
    if python and day:
        others = [
            (f"{words} and {when}", replace(other, as_of=later.as_of))
            for words, other in targets
            for when, later in dates[:1]
        ]
    return _refusal(options, f"{python} {day}".strip() or shortened(explanation, core), core, others)


def for_vllm(options: LockOptions, reason: str) -> tuple[Finding, ...]:
    options.progress(f"{redact(reason)} Looking for the nearest request that works")
    dates = [(words, other) for words, other in _other_dates(options) if other.as_of]
    return _refusal(options, reason, options.request.about("vllm"), dates)


def for_faults(stack: ResolvedStack) -> tuple[Finding, ...]:
    options = stack.options
    options.progress("Every stack tried has an error; looking for the nearest request that works")
    errors = [hit for hit in stack.faults if hit.severity == "error"]
    at_fault = {name for hit in errors for name in hit.fault.packages}

    def bears_on_it(asked: Requirement) -> bool:
        package = stack.facts.packages.get(canonical(asked.name))
        needs = (
            {canonical(one.name) for one in declared(package, stack.facts) if one.specifier}
            if package
            else ()
        )
        return canonical(asked.name) in at_fault or bool(at_fault.intersection(needs))

    suspects = sorted(
        filter(bears_on_it, (*options.request.requirements, *options.request.constraints)),
        key=lambda one: canonical(one.name) in at_fault,
    )
    cuda = build_of(stack.facts, "torch").cuda
    driver = (
        oldest_driver(cuda, options.target)
        if cuda and any("driver" in hit.rule.id for hit in errors)
        else None
    )
    newer = replace(
        options, target=replace(options.target, machine=replace(options.target.machine, driver=driver))
    )
    others = [(f"on driver {driver} or later", newer)] if driver else []
    detail = "The request resolves, but every stack that was tried has an error like those above."
    return _refusal(options, detail, suspects, [*others, *_newer_glibc(options)])


def shortened(explanation: str, core: Sequence[Requirement] = ()) -> str:
    """uv's chain of reasons, which can run to pages. `core` are the requirements that it is about."""
    chain, *hints = re.split(r"\n\s*hint:", explanation)
    chain = re.sub(r"(?:one|all) of:\n(\s+\S+\n)(?:\s+\S+\n)*(\s+\S+\n)", r"\1 ... \2", chain)
    chain = re.sub(r"only the following versions of \S+ are available:\n(\s+\S+\n)+\s*and ", "", chain)
    text = " ".join(re.sub(r"^\W*(cause:)?", "", chain).split())
    text = re.sub(
        r",? we can conclude that your requirements (and .* )?are unsatisfiable\.$",
        ", there is no solution.",
        text,
    )
    if len(text) > _MOST_CHARACTERS:
        subject = ", ".join(map(str, core)) or "the request"
        platform = re.search(r"matching (platform|Python \w+) tag \(e\.g\., `(\w+)`", text)
        last = re.split(r"(?<=\.) And because ", text)[-1][-_MOST_CHARACTERS:]
        text = (
            f"No releases that meet {subject} can all be installed: some have no wheel for {platform[2]}."
            if platform
            else f"Every choice of releases for {subject} conflicts; the last, because {last}"
        )
    dates = (
        found[0] for hint in hints if (found := re.search(r"The \w+ version.*? published at [\d-]+", hint))
    )
    return " ".join([text, *(f"{sentence}." for sentence in islice(dates, 1))])


def _matches(options: LockOptions) -> Iterator[tuple[Requirement, list[index.Release]]]:
    """Each requirement that the index can answer for, with its releases."""
    for asked in options.request.requirements:
        releases = () if asked.url or asked.marker else index.releases(canonical(asked.name))
        if matching := [one for one in releases if asked.specifier.contains(one.version)]:
            yield asked, matching


def _wrong_python(options: LockOptions) -> Iterator[str]:
    for asked, releases in _matches(options):
        ranges = {one.requires_python or "" for one in releases}
        pythons = {*PYTHONS, str(options.target.python)}
        fit = [one for one in pythons if any(admits_python(each, one) for each in ranges)]
        if fit and options.target.python not in fit:
            oldest, newest = min(fit, key=Version), max(fit, key=Version)
            newer = within(options.target.python, f"<{oldest}")
            needed = f"a newer Python: {oldest} or later" if newer else f"an older Python: {newest} at most"
            yield f"{asked} needs {needed}."


def _first_days(options: LockOptions) -> list[tuple[date, str]]:
    """When each requirement could first be met, if that is after the cut-off. The last comes first."""
    days = ((min(one.date for one in releases), str(asked)) for asked, releases in _matches(options))
    return sorted((each for each in days if options.as_of and each[0] > options.as_of), reverse=True)


def _too_early(options: LockOptions) -> Iterator[str]:
    for day, asked in _first_days(options):
        yield f"{asked} was first published on {day}, after the cut-off of {options.as_of}."


def _core(options: LockOptions, explanation: str) -> tuple[list[Requirement], str]:
    """The fewest of the requirements that still conflict, and uv's explanation of just those."""
    request = options.request
    named = {canonical(word) for word in re.findall(r"[A-Za-z][\w.-]*\w", explanation)}
    core = [one for one in (*request.requirements, *request.constraints) if canonical(one.name) in named]
    bounds = [
        Bound(name, f">={floor}", "") for name, floor in floors().items() if f"{name}>={floor}" in explanation
    ]
    if not 2 < len(core) <= 2 * _MOST_SUSPECTS:
        return core, explanation
    for one in list(core):
        rest = [other for other in core if other is not one]
        smaller = replace(
            request,
            requirements=tuple(each for each in request.requirements if each in rest),
            constraints=tuple(each for each in request.constraints if each in rest),
        )
        try:
            resolve(replace(options, request=smaller), bounds)
        except NoResolutionError as conflict:
            core, explanation = rest, str(conflict)
    return core, explanation


def _refusal(
    options: LockOptions,
    reason: str,
    suspects: Sequence[Requirement],
    others: Sequence[tuple[str, LockOptions]],
) -> tuple[Finding, ...]:
    """The finding that refuses the lock. Each alternative that it names was resolved and diagnosed."""
    works = partial(_works, until=time.monotonic() + _SECONDS_TO_LOOK)
    elsewhere = list(islice((words for words, other in others if works(other)), 1))
    ways = [*islice(_other_requests(options, suspects, works), 1), *elsewhere]
    pinned = any(one.specifier and not _of_a_profile(one, options.request) for one in suspects)
    if ways:
        variant = None
    elif "not found in the package registry" in reason:
        variant = "unknown-package"
    else:
        variant = "pinned" if pinned else "no-way"
    return reported(
        "no-working-lock",
        options.rules,
        variant=variant,
        target=in_words(options.target),
        reason=reason,
        ways=", or ".join(ways),
    )


def _other_requests(
    options: LockOptions,
    suspects: Sequence[Requirement],
    works: Callable[[LockOptions], ResolvedStack | None],
) -> Iterator[str]:
    # What is named last is the likelier to be an afterthought, and a framework is what the user came for.
    first = leading_packages()
    suspects = sorted(suspects, key=lambda one: canonical(one.name) not in first)[::-1][:_MOST_SUSPECTS]
    for asked in suspects:
        for specifier in _nearby(asked):
            loose = copy(asked)
            loose.specifier = SpecifierSet(specifier)
            if stack := works(_with(options, asked, loose)):
                yield f"with {asked.name}=={stack.facts.version(canonical(asked.name))} in place of {asked}"
    request = options.request
    for asked in suspects:
        without = _with(options, asked, None)
        trains = without.request.run.framework or not request.run.framework
        if trains and without.request.requirements and not _of_a_profile(asked, request) and works(without):
            yield f"without {asked}"
    if any(_of_a_profile(one, request) and one.name == "vllm" for one in suspects):
        own = [one for one in request.requirements if not _of_a_profile(one, request)]
        lines = (*map(Requirement, table("stacks")["profiles"]["trl"]["requires"]), *own)
        if works(replace(options, request=replace(request, requirements=lines, profiles=("trl",)))):
            yield "with the trl profile, which generates without vLLM"


def _of_a_profile(asked: Requirement, request: Request) -> bool:
    """Whether the line comes from a profile. The user did not write such a line, and cannot drop it."""
    return any(str(asked) in table("stacks")["profiles"][name]["requires"] for name in request.profiles)


def _nearby(asked: Requirement) -> Iterator[str]:
    """Ranges to try in place of a requirement's. uv takes the newest, so the nearest end close to it."""
    edges = sorted(filter(None, (parse_version(bound.version.rstrip(".*")) for bound in asked.specifier)))
    if not edges or str(asked) in _profile_lines():  # below a profile's floor, nothing is of use
        return
    low, high = edges[0].public, edges[-1].public
    later = [
        one.version
        for one in index.releases(canonical(asked.name))
        if (parse_version(one.version) or edges[0]) > edges[-1]
    ]
    if not index.release(canonical(asked.name), high):  # a typo, such as 0.27.4 for 2.7.4
        known = [one.version for one in index.releases(canonical(asked.name))]
        yield from (f"=={version}" for version in get_close_matches(high, known, n=1, cutoff=0.85))
    yield from (f">={high},<={version}" for version in later[:1])
    yield f"<={low}"
    yield from (f">={high},<={version}" for version in later[5:6])
    yield f">={high}"


def _profile_lines() -> set[str]:
    return {line for profile in table("stacks")["profiles"].values() for line in profile["requires"]}


def _with(options: LockOptions, asked: Requirement, instead: Requirement | None) -> LockOptions:
    def changed(lines: Sequence[Requirement]) -> tuple[Requirement, ...]:
        return tuple(filter(None, (instead if one is asked else one for one in lines)))

    request = options.request
    return replace(
        options,
        request=replace(
            request, requirements=changed(request.requirements), constraints=changed(request.constraints)
        ),
    )


def _newer_glibc(options: LockOptions) -> Iterator[tuple[str, LockOptions]]:
    target = options.target
    if target.machine.glibc != NEWEST_GLIBC:
        newer = replace(target, machine=replace(target.machine, glibc=NEWEST_GLIBC))
        yield f"with --glibc {NEWEST_GLIBC}, which the lock's image has", replace(options, target=newer)


def _other_targets(options: LockOptions) -> Iterator[tuple[str, LockOptions]]:
    yield from _newer_glibc(options)
    target = options.target
    # What requires-python admits comes first, since that needs no edit.
    against = options.request.file_against
    pythons = sorted((one for one in PYTHONS if one != target.python), key=lambda one: bool(against(one)))
    for python in pythons[:_PYTHONS_TRIED]:
        edit = f", once {file} admits it" if (file := against(python)) else ""
        yield f"with --python-version {python}{edit}", replace(options, target=replace(target, python=python))


def _other_dates(options: LockOptions) -> Iterator[tuple[str, LockOptions]]:
    for first, _ in _first_days(options)[:1]:
        later = {one.date for _, releases in _matches(options) for one in releases if one.date >= first}
        for day in sorted(later)[:_DAYS_TRIED]:
            note = ", the first day that works" if day == first else ""
            yield f"with --as-of {day}{note}", replace(options, as_of=day)
    if options.as_of and options.as_of < index.index_date():
        yield "without --as-of", replace(options, as_of=index.index_date())
    yield "with --latest", replace(options, as_of=None)


def _works(options: LockOptions, until: float) -> ResolvedStack | None:
    if time.monotonic() > until or no_vllm_kernels(options):
        return None
    try:
        stack = best_stack(replace(options, progress=lambda _: None), budget=_RESOLUTIONS_EACH)
    except NoResolutionError:
        return None
    return stack if stack.works else None
