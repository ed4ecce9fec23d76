"""flash-attn: an official wheel, else a step back to a torch that has one, else a build from source."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from packaging.specifiers import SpecifierSet

from envcheck.catalog import index
from envcheck.catalog.builds import host_arch, torch_build
from envcheck.catalog.declared import declared
from envcheck.catalog.flash_attn import Wheel, official_wheels
from envcheck.catalog.tables import table
from envcheck.diagnose.findings import reported
from envcheck.locking.downloads import fetch_pin
from envcheck.locking.mirrors import flash_attn_file
from envcheck.locking.options import Bound, LockOptions
from envcheck.locking.resolver import NoResolutionError, UnreachableError
from envcheck.locking.search import ResolvedStack, best_stack
from envcheck.records.facts import Facts, Package
from envcheck.records.findings import Finding
from envcheck.versions import canonical, within

NAME = "flash-attn"
_STEPS_BACK = 3  # the table of wheels is the build matrix, and a file of it may never have been uploaded


def _unwanted(options: LockOptions) -> str | None:
    """Why this lock should have no flash-attn, or None if it may."""
    gpus = options.target.machine.gpus
    if options.request.flash_attn == "none":
        return "You asked for none."
    if not gpus or any(within(gpu.capability, "<8") for gpu in gpus):
        return "It needs an Ampere GPU or a later one."
    return None


def without_useless_flash_attn(options: LockOptions) -> tuple[LockOptions, tuple[Finding, ...]]:
    others = tuple(one for one in options.request.requirements if canonical(one.name) != NAME or one.url)
    why = _unwanted(options)
    if not why or not others or others == options.request.requirements:
        return options, ()
    variant = "asked" if options.request.flash_attn == "none" else None
    repository = options.request.repository
    importer = repository.code.imports.get("flash_attn") if repository else None
    variant = "imported" if importer else variant
    remarks = reported("lock-leaves-out", options.rules, variant=variant, reason=why, location=importer)
    return replace(options, request=replace(options.request, requirements=others)), remarks


def with_flash_attn(stack: ResolvedStack) -> ResolvedStack:
    """The stack with flash-attn as a wheel, or as source that compiles, wherever it is needed."""
    if NAME not in stack.pins:
        return _for_verl(stack) if "verl" in stack.pins else stack
    if stack.pins[NAME].url or stack.pins[NAME].kind == "checkout":
        return stack
    try:
        return _with_wheel(stack) or _stepped_back(stack) or _to_build(stack)
    except UnreachableError as error:
        if stack.options.request.flash_attn == "build":
            return _to_build(stack)
        ways = "Name a mirror in ENVCHECK_FLASH_ATTN_RELEASES, or pass --flash-attn build or none."
        raise UnreachableError(f"{error}\n{ways}") from error


def _for_verl(stack: ResolvedStack) -> ResolvedStack:
    """verl uses flash-attn without requiring it. Add its wheel, or else take a verl that can do without."""
    verl, options = _table()["verl"], stack.options
    needed = Bound(NAME, "", "verl loads its models with it", adds=True)
    lack = f"It has no official wheel for torch {stack.facts.version('torch')} on this target."
    if unwanted := _unwanted(options):
        lack = unwanted
    elif any(_wheels(stack.facts, stack)) and (whole := _searched(stack, [needed])):
        try:
            if found := _with_wheel(whole):
                return found
        except UnreachableError as error:
            lack = f"Its wheel is not to be had: {error}."
    if not within(stack.facts.version("verl"), verl["optional_in"]):
        why = f"verl {stack.facts.version('verl')} cannot do without flash-attn, which this lock lacks"
        is_own = stack.pins["verl"].kind in ("git", "checkout")  # no other release can take its place
        other = None if is_own else _searched(stack, [Bound("verl", verl["optional_in"], why)])
        if other is None and not unwanted and (whole := _searched(stack, [needed])):
            return with_flash_attn(whole)
        if other is None:
            return stack.with_remarks(
                reported(
                    "lock-verl-attention",
                    options.rules,
                    variant=_without_it(options) if is_own else "required",
                    verl=stack.facts.version("verl"),
                    optional_in=verl["optional_in"],
                    reason=lack,
                )
            )
        if any(_wheels(other.facts, other)) and not any(_wheels(stack.facts, stack)):
            return _for_verl(other)
        stack = other
    return with_verl_advice(stack, lack)


def _without_it(options: LockOptions) -> str:
    """Whoever asks for none may bring their own build, so the rest is still locked."""
    return "own-asked" if options.request.flash_attn == "none" else "own"


def with_verl_advice(stack: ResolvedStack, lack: str) -> ResolvedStack:
    """With the override that verl needs if it has no flash-attn; `lack` says why it has none."""
    if "verl" not in stack.pins or NAME in stack.pins:
        return stack
    variant = "unwanted" if _unwanted(stack.options) else None
    override = _table()["verl"]["override"]
    return stack.with_remarks(
        reported("lock-verl-attention", stack.options.rules, variant=variant, reason=lack, override=override)
    )


def _with_wheel(stack: ResolvedStack) -> ResolvedStack | None:
    for wheel in _wheels(stack.facts, stack):
        if pin := fetch_pin(NAME, flash_attn_file(str(wheel.url)), stack.options):
            return stack.with_pins(pin)
    return None


def _stepped_back(stack: ResolvedStack) -> ResolvedStack | None:
    options, newest = stack.options, stack.facts.version("torch")
    if options.request.flash_attn == "build":
        return None
    tag = options.request.torch_backend
    lacking = []
    for release in index.releases("torch"):
        torch = Package("torch", release.version + (f"+{tag}" if tag else ""))
        if not any(_wheels(replace(options.target, packages={"torch": torch}), stack)):
            lacking.append(release.version)
    if len(lacking) == len(index.releases("torch")):
        return None
    found = stack
    for _ in range(_STEPS_BACK):
        tried = str(found.facts.version("torch")).partition("+")[0]
        lacking.append(tried)
        bounds = [Bound("torch", f"!={one}", f"flash-attn has no wheel for torch {one}") for one in lacking]
        older = _searched(stack, [*bounds, Bound("torch", f"<{tried}", bounds[-1].why)])
        if older is None:
            return None
        found = older
        if whole := _with_wheel(found):
            taken = whole.facts.version("torch")
            return whole.with_remarks(reported("lock-steps-back", options.rules, newest=newest, torch=taken))
    return None


def _to_build(stack: ResolvedStack) -> ResolvedStack:
    compiles, torch = _table()["builds_with_torch"], stack.facts.version("torch")
    tools = [Bound(name, "", "flash-attn's build needs it", adds=True) for name in _table()["build_requires"]]
    why = f"flash-attn compiles only against torch{compiles}"
    found = _searched(stack, [Bound("torch", compiles, why), *tools])
    rule, rules = "lock-builds-flash-attn", stack.options.rules
    if found is None or not stack.options.target.machine.gpus:
        return stack.with_remarks(reported(rule, rules, variant="impossible", torch=torch, compiles=compiles))
    variant = "asked" if stack.options.request.flash_attn == "build" else None
    found = found.with_pins(replace(found.pins[NAME], kind="source", compiles_cuda=True))
    return found.with_remarks(reported(rule, rules, variant=variant, torch=found.facts.version("torch")))


def sms(target: Facts) -> tuple[str, ...]:
    """flash-attn's setup.py knows only the first SM of each generation, whose code runs on the rest."""
    majors = {int(gpu.capability.partition(".")[0]) for gpu in target.machine.gpus or () if gpu.capability}
    return tuple(f"{major}0" for major in sorted(majors)) or ("80", "90")


def _wheels(facts: Facts, stack: ResolvedStack) -> Iterator[Wheel]:
    """The official wheels for this torch that the request, its date and the stack allow; newest first."""
    torch, options = facts.version("torch"), stack.options
    if torch is None:
        return
    needed = (one for package in facts.packages.values() for one in declared(package, facts))
    allowed = SpecifierSet()
    for one in (*options.request.about(NAME), *(one for one in needed if canonical(one.name) == NAME)):
        allowed &= one.specifier
    capabilities = {gpu.capability for gpu in facts.machine.gpus or ()} or {None}
    wheels = official_wheels(torch, torch_build(facts), facts.python, host_arch(facts))
    kept = options.kept.get(NAME, "").partition("+")[0]
    for wheel in sorted(wheels, key=lambda wheel: wheel.version != kept):
        release = index.release(NAME, wheel.version)
        if (
            allowed.contains(wheel.version)
            and not (release and options.as_of and release.date > options.as_of)
            and all(wheel.serves(facts.machine.glibc, capability) for capability in capabilities)
        ):
            yield wheel


def _searched(stack: ResolvedStack, bounds: Sequence[Bound]) -> ResolvedStack | None:
    """The same request under further bounds, or None if it fails. A flash-attn added for verl stays."""
    added = [bound for bound in stack.bounds if bound.package == NAME and bound.adds]
    try:
        found = best_stack(stack.options, list(dict.fromkeys([*stack.given, *added, *bounds])))
    except NoResolutionError:
        return None
    return replace(found, remarks=stack.remarks) if found.works else None


def _table() -> dict[str, Any]:
    return dict(table("stacks")["flash_attn"])
