"""What the user of a lock must know of it, beside what the rules find in its packages."""

from collections.abc import Iterator

from envcheck.catalog import index
from envcheck.catalog.builds import build_of
from envcheck.catalog.cuda import first_toolkit, major, matching_driver, minimum_driver
from envcheck.catalog.tables import table
from envcheck.diagnose.findings import reported
from envcheck.locking.own_code import of_own_code
from envcheck.locking.resolver import left_out
from envcheck.locking.search import ResolvedStack
from envcheck.locking.target import NEWEST_GLIBC
from envcheck.locking.unrunnable import floors
from envcheck.records.facts import Facts
from envcheck.records.findings import Finding
from envcheck.versions import within

# Most clusters have a driver for it. A later CUDA needs one that many lack.
_WIDESPREAD_CUDA = 12


def caveats(stack: ResolvedStack) -> Iterator[Finding]:
    options, facts, rules = stack.options, stack.facts, stack.options.rules
    if options.request.indexes.needed_to_install:
        yield from reported("lock-needs-index", rules)
    if stack.resolution.undated:
        yield from reported("lock-undated-index", rules, as_of=str(options.as_of))
    torch, oldest = facts.version("torch"), floors()["torch"]
    if facts.machine.gpus and within(torch, f"<{oldest}"):
        yield from reported("lock-unknown-torch", rules, torch=torch, oldest=oldest)
    if name := next((name for name in ("vllm", "torch") if _held_by_glibc(name, stack)), None):
        yield from reported(
            "lock-held-by-glibc",
            rules,
            glibc=facts.machine.glibc,
            package=name,
            version=facts.version(name),
            newest=NEWEST_GLIBC,
        )
    yield from _least_driver(stack)
    yield from _left_out(stack)
    yield from of_own_code(options, stack.pins, stack.bounds)
    for name, version in stack.resolution.unread.items():
        yield from reported("lock-unread-source", rules, variant="passed-over", package=name, version=version)


def oldest_driver(cuda: str, target: Facts) -> str | None:
    """The oldest driver that runs this CUDA and knows the target's GPUs."""
    toolkits = (first_toolkit(gpu.capability or "") for gpu in target.machine.gpus or ())
    drivers = (minimum_driver(cuda), *(matching_driver(toolkit) for toolkit in toolkits if toolkit))
    return max(filter(None, drivers), key=major, default=None)


def _least_driver(stack: ResolvedStack) -> tuple[Finding, ...]:
    facts = stack.facts
    builds = {name: cuda for name in ("torch", "vllm") if (cuda := build_of(facts, name).cuda)}
    if facts.machine.driver or not (facts.machine.gpus and builds):
        return ()
    name = max(builds, key=lambda each: major(builds[each]))
    if (driver := oldest_driver(builds[name], facts)) is None:
        return ()
    return reported(
        "lock-least-driver",
        stack.options.rules,
        variant="widespread" if major(builds[name]) <= _WIDESPREAD_CUDA else None,
        driver=driver,
        package=name,
        version=facts.version(name),
        cuda=builds[name],
    )


def _left_out(stack: ResolvedStack) -> Iterator[Finding]:
    request = stack.options.request
    for name in left_out(request):
        entry = table("stacks")["placeholders"][name]
        if name in request.by_name or within(stack.facts.version(entry["required_by"]), entry["required_in"]):
            yield from reported(
                "lock-placeholder", stack.options.rules, package=name, cost=entry["cost"], real=entry["real"]
            )


def _held_by_glibc(name: str, stack: ResolvedStack) -> bool:
    facts, options = stack.facts, stack.options
    now = index.release(name, facts.version(name))
    after = next((one for one in index.releases(name) if now and one.date > now.date), None)
    return bool(
        after
        and after.date <= (options.as_of or after.date)
        and all(one.specifier.contains(after.version) for one in options.request.about(name))
        and all(within(after.version, one.specifier) for one in stack.bounds if one.package == name)
        and after.has_wheel(facts.python, facts.machine.arch, NEWEST_GLIBC)
        and not after.has_wheel(facts.python, facts.machine.arch, facts.machine.glibc)
    )
