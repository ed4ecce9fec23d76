"""Resolve, diagnose the result like any environment, and resolve again until it is clean."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.version import Version

from envcheck import cache
from envcheck.catalog import index
from envcheck.catalog.builds import torch_build
from envcheck.catalog.rules import Remedy
from envcheck.catalog.tables import table
from envcheck.diagnose.fixes import Fix, fixes_for
from envcheck.diagnose.judge import Hit, hits, root_causes
from envcheck.locking.options import Bound, LockOptions
from envcheck.locking.own_code import unlisted_imports
from envcheck.locking.pins import Pin
from envcheck.locking.request import Request
from envcheck.locking.resolver import NoResolutionError, Resolution, left_out, resolve
from envcheck.locking.target import best_served
from envcheck.locking.unrunnable import floors, summary_of, unrunnable_releases
from envcheck.locking.url_tokens import may_hold_token
from envcheck.records.facts import Build, Facts, Package
from envcheck.records.findings import Finding
from envcheck.versions import canonical, within

MAX_RESOLUTIONS = 24


@dataclass(frozen=True)
class ResolvedStack:
    options: LockOptions
    resolution: Resolution
    facts: Facts
    bounds: tuple[Bound, ...]
    hits: tuple[Hit, ...]
    given: tuple[Bound, ...] = ()  # the bounds that the search started from
    remarks: tuple[Finding, ...] = ()  # what the user must know of how it was chosen

    @property
    def pins(self) -> Mapping[str, Pin]:
        return self.resolution.pins

    @property
    def faults(self) -> list[Hit]:
        return [hit for hit in root_causes(self.hits) if hit.severity != "note"]

    @property
    def fault_counts(self) -> tuple[int, int]:
        """Errors, then errors and warnings together. Lower is better."""
        return sum(hit.severity == "error" for hit in self.faults), len(self.faults)

    @property
    def works(self) -> bool:
        return not self.fault_counts[0]

    def with_pins(self, *pins: Pin) -> "ResolvedStack":
        resolution = replace(self.resolution, pins={**self.pins, **{pin.name: pin for pin in pins}})
        return replace(judged(self.options, resolution, self.bounds), given=self.given, remarks=self.remarks)

    def with_remarks(self, remarks: Sequence[Finding]) -> "ResolvedStack":
        return replace(self, remarks=(*self.remarks, *remarks))


def best_stack(
    options: LockOptions, given: Sequence[Bound] = (), budget: int = MAX_RESOLUTIONS
) -> ResolvedStack:
    """The first clean stack, else the least bad. Raises NoResolutionError if the request alone conflicts."""
    tried: dict[frozenset[Bound], ResolvedStack | None] = {}

    @functools.cache
    def is_waived(floor: Bound) -> bool:
        return _called_for_below(floor, options)

    def attempt(bounds: tuple[Bound, ...]) -> ResolvedStack:
        stack = _resolved(options, bounds)
        if more := _undeclared(stack.pins) or _other_build(options, stack.pins):
            return attempt(bounds + more)
        if more := tuple(one for one in _floors(stack) if one not in bounds and not is_waived(one)):
            return attempt(bounds + more)
        if more := tuple(one for one in unlisted_imports(options.request, stack.pins) if one not in bounds):
            with suppress(NoResolutionError):  # the import is then reported
                return attempt(bounds + more)
        return replace(stack, given=tuple(given))

    def improved(stack: ResolvedStack, *, blindly: bool) -> ResolvedStack:
        best = stack
        for bounds in _ways_forward(stack, blindly=blindly):
            if len(tried) >= budget and frozenset(stack.bounds + bounds) not in tried:
                break
            if set(bounds) <= set(stack.bounds):
                continue
            if found := step(stack.bounds, bounds):
                best = min(best, improved(found, blindly=blindly), key=lambda one: one.fault_counts)
            if best.fault_counts < (stack.fault_counts[0], 0) or not best.faults:
                break  # the deeper search has already tried to mend whatever is left
        return best

    def step(before: tuple[Bound, ...], more: tuple[Bound, ...]) -> ResolvedStack | None:
        key = frozenset(before + more)
        if key not in tried:
            options.progress(f"Resolving again with {', '.join(map(str, more))}")
            tried[key] = None
            with suppress(NoResolutionError):
                tried[key] = attempt(before + more)
        return tried[key]

    start = (*given, *_undeclared(options.request.by_name))
    unrunnable = unrunnable_releases(options)
    try:
        first = attempt(start + unrunnable)
    except NoResolutionError:
        if not unrunnable:
            raise
        # If it resolves without them, the findings on that stack say why it does not suit the machine.
        return attempt(start)
    best = improved(first, blindly=False)
    return best if best.works else improved(first, blindly=True)


def _resolved(options: LockOptions, bounds: tuple[Bound, ...]) -> ResolvedStack:
    """Resolve and judge. uv mostly repeats its last answer, so that is judged while it waits."""
    key = repr((options.request.requirements, options.target, options.as_of, list(map(str, bounds))))
    last = cache.load("last-packages", key) or []
    with ThreadPoolExecutor(1) as pool:
        pins = {row[0]: Pin(row[0], row[1], url=row[2], kind=row[3]) for row in last}
        guess = pool.submit(judged, options, Resolution(pins), bounds) if last else None
        resolution = resolve(options, bounds)
    rows = [[pin.name, pin.version, pin.url, pin.kind] for pin in resolution.pins.values()]
    if guess and rows == last:
        return replace(guess.result(), resolution=resolution)
    if not any(pin.url and may_hold_token(pin.url) for pin in resolution.pins.values()):
        cache.store("last-packages", key, rows, ())
    return judged(options, resolution, bounds)


def judged(options: LockOptions, resolution: Resolution, bounds: tuple[Bound, ...] = ()) -> ResolvedStack:
    packages = {name: _package(pin, options.request) for name, pin in resolution.pins.items()}
    facts = replace(options.target, packages=packages, whole=True, run=options.request.run)
    if (source := resolution.pins.get("flash-attn")) and source.url is None and source.kind != "checkout":
        # Its source stands for a wheel that fits this torch, whether that is then fetched or compiled.
        torch = torch_build(facts)
        build = Build("cuda", torch.cuda, torch.cxx11_abi, torch=facts.version("torch"))
        packages[source.name] = Package(source.name, source.version, origin="file", build=build)
    return ResolvedStack(options, resolution, facts, bounds, tuple(hits(options.rules, facts)))


def _package(pin: Pin, request: Request) -> Package:
    """What it is known to require, less what the lock leaves out on purpose."""
    if pin.name in request.trees or pin.name in request.without_dependencies:
        tree = request.trees.get(pin.name)
        named = (one.name if one.url else str(one) for one in (tree.requires if tree else ()))
        return replace(pin.package, version=pin.version or None, requires=tuple(named))
    placeholders = table("stacks")["placeholders"]
    if request.excluded or any(placeholders[name]["required_by"] == pin.name for name in left_out(request)):
        release, gone = index.release(pin.name, pin.version), {*request.excluded, *left_out(request)}
        if release and release.requires and not pin.url:
            kept = (line for line in release.requires if canonical(re.split(r"[^\w.-]", line)[0]) not in gone)
            return replace(pin.package, requires=tuple(kept))
    return pin.package


def _undeclared(present: Mapping[str, object]) -> tuple[Bound, ...]:
    return tuple(
        Bound(name, "", entry["why"], adds=True)
        for name, entry in table("stacks")["undeclared"].items()
        if name not in present and any(user in present for user in entry["of"])
    )


def _other_build(options: LockOptions, pins: Mapping[str, Pin]) -> tuple[Bound, ...]:
    """uv takes the default index's torch where PyTorch's index lacks the build that was asked for."""
    tag, torch = options.request.torch_backend, pins.get("torch")
    if torch is None or torch.url or tag in (None, "cpu") or torch.version.endswith(f"+{tag}"):
        return ()
    return (Bound("torch", f"!={torch.version}", f"torch {torch.version} has no {tag} build"),)


def _floors(stack: ResolvedStack) -> Iterator[Bound]:
    """A bound on each ancient release of the stack."""
    for name, floor in floors().items():
        if within(stack.facts.version(name), f"<{floor}") and name not in stack.options.request.trees:
            yield Bound(name, f">={floor}", "an older one is of no use for GRPO")


def _called_for_below(floor: Bound, options: LockOptions) -> bool:
    """Whether the request or its date needs an older release, and not just the machine."""
    best = best_served(options.target)
    # At an old date the default Python has no wheels, so the target's own is tried too.
    for python in dict.fromkeys((best.python, options.target.python)):
        with suppress(NoResolutionError):
            resolve(replace(options, target=replace(best, python=python)), [floor])
            return False
    return True


def _ways_forward(stack: ResolvedStack, *, blindly: bool) -> Iterator[tuple[Bound, ...]]:
    """Bounds that may mend a fault. With `blindly`, also those that the index does not show to help."""
    facts, rules = stack.facts, stack.options.rules
    for hit in stack.faults:
        why = summary_of(hit, facts)
        for fix in sorted(fixes_for(hit, facts, rules, stack.hits), key=lambda fix: fix.cost):
            yield from filter(None, (_as_ranges(fix, facts, why), _as_bounds(fix, facts, why)))
        if hit.severity != "error":
            continue
        # The request may forbid those changes. Either side of the fault can give way, in either direction.
        sides = {
            name: Version(str(facts.version(name))).public
            for name in sorted(hit.fault.packages)
            if facts.version(name)
        }
        for side in (f"{name}{way}{version}" for name, version in sides.items() for way in "<>"):
            alone = replace(
                hit,
                rule=replace(hit.rule, fixes=()),
                fault=replace(hit.fault, remedies=(Remedy(install=(side,)),)),
            )
            for fix in fixes_for(alone, facts, rules, stack.hits):
                if bounds := _as_bounds(fix, facts, why):
                    yield bounds
        if blindly:  # the index shows no release that would do, but it does not hold every package
            yield from ((Bound(name, f"<{version}", why),) for name, version in sides.items())
        return  # mending a lesser fault would not give a lock


def _as_ranges(fix: Fix, facts: Facts, why: str) -> tuple[Bound, ...]:
    """The ranges that a fix's rule names. They leave uv more room than the release that `doctor` pins."""
    wanted = {canonical(one.name): one for one in map(Requirement, fix.remedy.install)}
    if fix.remedy.uninstall or any(one.url or "==" in str(one.specifier) for one in wanted.values()):
        return ()
    return tuple(
        Bound(name, str(one.specifier), why)
        for name, one in wanted.items()
        if within(facts.version(name), str(one.specifier)) is False
    )


def _as_bounds(fix: Fix, facts: Facts, why: str) -> tuple[Bound, ...]:
    """The releases that a fix installs, each as a bound that is open away from the faulty release."""
    requirements = list(map(Requirement, fix.remedy.install))
    if fix.remedy.uninstall or any("+" in str(one.specifier) for one in requirements):
        return ()  # not on the default index
    bounds = []
    for requirement in requirements:
        name = canonical(requirement.name)
        now, then = facts.version(name), fix.after.version(name)
        if now is None or then is None:
            bounds.append(Bound(name, str(requirement.specifier), why, adds=now is None))
        elif now != then and not requirement.url:
            # `then` is the nearest release that works, so uv may go further that way.
            bounds.append(Bound(name, f"{'<=' if Version(then) < Version(now) else '>='}{then}", why))
    return tuple(bounds)
