"""The releases that a machine cannot run. uv knows nothing of drivers and GPUs."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

from envcheck import bundled, cache
from envcheck.catalog import index
from envcheck.catalog.builds import build_of
from envcheck.catalog.cuda import runs_on
from envcheck.catalog.rules import Rule
from envcheck.catalog.tables import table
from envcheck.catalog.torch_builds import cuda_builds, local_tag
from envcheck.diagnose.judge import Hit, hits
from envcheck.diagnose.wording import fill
from envcheck.locking.options import Bound, LockOptions
from envcheck.records.facts import Facts, Package
from envcheck.release import VERSION
from envcheck.versions import canonical, within

_FAMILIES = ("hardware", "binary")


def unrunnable_releases(options: LockOptions) -> tuple[Bound, ...]:
    """Bounds that exclude each torch and vLLM that the target cannot run.

    The search would find them too, but at the cost of one resolution each.
    """
    run = options.request.run
    target = replace(options.target, run=run)
    rules = [rule for rule in options.rules if rule.family in _FAMILIES]
    tag = options.request.torch_backend
    if not (target.machine.gpus or tag):
        return ()
    key = hashlib.sha256(repr((VERSION, target, rules, tag)).encode(errors="replace")).hexdigest()
    rows = cache.load("unrunnable", key)
    if rows is None:
        vllm = run.get("vllm")
        rows = [
            *_unrunnable("torch", tag, target, rules),
            *(_unrunnable("vllm", None, target, rules) if vllm and vllm.value else ()),
        ]
        cache.store(
            "unrunnable", key, rows, [*bundled.TABLES.iterdir(), bundled.INDEX / "releases/_index.json.gz"]
        )
    return tuple(Bound(*row) for row in rows)


def floors() -> dict[str, str]:
    """The oldest releases that a machine may be steered to. The index has no builds of an older torch."""
    measured = next(release.version for release in index.releases("torch") if release.build)
    return {**table("stacks")["floors"], "torch": measured}


def no_vllm_kernels(options: LockOptions) -> str | None:
    """The reason, if the index shows that no vLLM which the request allows has kernels for the GPUs."""
    request, gpus = options.request, options.target.machine.gpus or ()
    vllm, asked = request.run.get("vllm"), request.about("vllm")
    if not (gpus and vllm and vllm.value and any(rule.id == "extension-no-kernel" for rule in options.rules)):
        return None
    if any(one.url or one.marker or "+" in str(one.specifier) for one in asked) or any(
        canonical(one.name) == "vllm" for one in request.overrides
    ):
        return None  # only a resolution shows which build that gives, if any
    wheels = [release for release in index.releases("vllm") if release.wheels]
    floor = floors()["vllm"]
    useful = [release for release in wheels if within(release.version, f">={floor}")]

    def allowed(release: index.Release) -> bool:
        in_time = release.date <= (options.as_of or release.date)
        return in_time and all(one.specifier.contains(release.version) for one in asked)

    def lacks(release: index.Release) -> bool:
        alone = replace(options.target, packages={"vllm": Package("vllm", release.version)})
        build = build_of(alone, "vllm")
        return all(gpu.capability and runs_on(build, gpu.capability) is False for gpu in gpus)

    candidates = list(filter(allowed, useful)) or list(filter(allowed, wheels))
    if not (candidates and all(map(lacks, candidates))):
        return None
    limits = [f"meets {one}" for one in asked if one.specifier]
    if options.as_of and options.as_of < index.index_date():
        limits.append(f"was out by {options.as_of}")
    which = f" that {' and '.join(limits)}" if limits and not all(map(lacks, useful)) else ""
    cards = dict.fromkeys(f"sm_{str(gpu.capability).replace('.', '')} ({gpu.name or 'GPU'})" for gpu in gpus)
    return f"No vLLM wheel{which} has kernels for {' or '.join(cards)}."


def summary_of(hit: Hit, facts: Facts) -> str:
    return f"{fill(hit.rule.title, hit.fault.values, facts)} [{hit.rule.id}]"


def _unrunnable(
    name: str, tag: str | None, target: Facts, rules: list[Rule]
) -> Iterator[tuple[str, str, str]]:
    of_the_machine = {hit.identity for hit in hits(rules, target)}
    releases = index.releases(name)
    for release in releases:
        alone = replace(target, packages={name: Package(name, release.version + (f"+{tag}" if tag else ""))})
        built = (
            local_tag(str(build.cuda)) for build in cuda_builds(release.version, str(target.machine.arch))
        )
        if tag and tag != "cpu" and tag not in built:
            why = f"torch {release.version} has no {tag} build"
        else:
            errors = (hit for hit in hits(rules, alone) if hit.severity == "error")
            why = next((summary_of(hit, alone) for hit in errors if hit.identity not in of_the_machine), "")
        if why:
            # A release after the index's newest will hardly ask less of the machine.
            yield name, ("<" if release is releases[-1] else "!=") + release.version, why
