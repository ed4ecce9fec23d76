"""Wheels that the default index lacks. Each is fetched and hashed before its URL goes into a lock."""

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.requirements import Requirement

from envcheck.catalog import index
from envcheck.catalog.cuda import driver_ceiling, driver_runs, major, runs_on
from envcheck.catalog.torch_builds import cuda_builds, local_tag, pypi_build
from envcheck.diagnose.findings import reported
from envcheck.errors import InputError
from envcheck.locking.archives import hashed_file
from envcheck.locking.mirrors import TORCH_FAMILY, is_plain, torch_listing
from envcheck.locking.options import LockOptions
from envcheck.locking.pins import Pin, wheel_pin
from envcheck.locking.search import ResolvedStack, best_stack
from envcheck.locking.unrunnable import unrunnable_releases
from envcheck.locking.uv_compile import NoResolutionError, Question, UnreachableError, cause_of, compiled
from envcheck.records.facts import Facts
from envcheck.urls import file_name
from envcheck.versions import canonical, within

_BACKENDS_TRIED = 2


def fetch_pin(name: str, url: str, options: LockOptions) -> Pin | None:
    """The wheel with its hash, or None if the server lacks it. uv keeps the download for the install."""
    options.progress(f"Fetching {file_name(url)} to hash it")
    try:
        return wheel_pin(name, url, (f"sha256:{hashed_file(name, url, options).hashes['sha256']}",))
    except (UnreachableError, NoResolutionError) as error:
        if re.search(r"client error \(4(04|10)", str(error)):
            return None
        raise UnreachableError(f"cannot fetch {url}: {cause_of(error)}") from error


def with_any_torch(options: LockOptions) -> ResolvedStack:
    """The best stack, with one of PyTorch's own builds of torch if no stack from the default index works.

    The default index is preferred, since such a lock installs anywhere.
    """
    if same := _same_build_by_default(options):
        return same
    stack = best_stack(options)
    if stack.works or options.request.torch_backend or not options.target.machine.gpus:
        return stack
    if not any(hit.severity == "error" and hit.fault.packages == {"torch"} for hit in stack.faults):
        return stack
    if "vllm" in stack.pins and not _a_vllm_fits(options):
        return stack  # vLLM has only the default index's build
    for tag in list(_backends(stack.facts))[:_BACKENDS_TRIED]:
        options.progress(f"Resolving again with PyTorch's {tag} builds")
        try:
            other = best_stack(replace(options, request=replace(options.request, torch_backend=tag)))
        except NoResolutionError:
            continue
        except UnreachableError as error:
            url = torch_listing(tag, "torch")
            return stack.with_remarks(
                reported("lock-unreachable", options.rules, tag=tag, url=url, reason=cause_of(error))
            )
        if other.works:
            return other
    return stack


def with_torch_files(stack: ResolvedStack) -> ResolvedStack:
    """Each package from PyTorch's index, by URL, so that the lock needs no index but the default."""
    tag = stack.options.request.torch_backend
    if not tag:
        return stack
    wanted = [stack.pins[name] for name in TORCH_FAMILY if name in stack.pins]
    files = [pin for each in wanted if not each.url and (pin := _torch_file(each, tag, stack.options))]
    return stack.with_pins(*files) if files else stack


def _same_build_by_default(options: LockOptions) -> ResolvedStack | None:
    """The default index's stack, if its torch is the very build that a file takes from PyTorch's index."""
    request, tag = options.request, options.request.torch_backend
    if not request.backend_is_implied:
        return None

    def without_tag(one: Requirement) -> Requirement:
        is_torchs = canonical(one.name) in TORCH_FAMILY and not one.url
        return Requirement(str(one).replace(f"+{tag}", "")) if is_torchs else one

    def is_that_build(version: str | None) -> bool:
        cuda = version and pypi_build(version, "Linux", str(options.target.machine.arch)).cuda
        return bool(cuda) and local_tag(str(cuda)) == tag

    plain = replace(
        request,
        requirements=tuple(map(without_tag, request.requirements)),
        constraints=tuple(map(without_tag, request.constraints)),
        overrides=tuple(map(without_tag, request.overrides)),
        torch_backend=None,
    )
    versions = (release.version for release in index.releases("torch") if is_that_build(release.version))
    if not any(all(one.specifier.contains(each) for one in plain.about("torch")) for each in versions):
        return None
    try:
        stack = best_stack(replace(options, request=plain))
    except NoResolutionError:
        return None
    return stack if is_that_build(stack.facts.version("torch")) else None


def _a_vllm_fits(options: LockOptions) -> bool:
    ranges = [str(one.specifier) for one in options.request.about("vllm")]
    ranges += [bound.specifier for bound in unrunnable_releases(options) if bound.package == "vllm"]
    return any(all(within(release.version, each) for each in ranges) for release in index.releases("vllm"))


def _backends(facts: Facts) -> Iterator[str]:
    """The tags of PyTorch's builds that run on this machine, such as "cu126", best first."""
    machine, ceiling = facts.machine, driver_ceiling(facts.machine)
    capabilities = {gpu.capability for gpu in machine.gpus or () if gpu.capability}
    ranked = []
    for recency, release in enumerate(index.releases("torch")):
        is_resolved = release.version == facts.version("torch")
        for build in cuda_builds(release.version, str(machine.arch), advertised_only=True):
            if not build.cuda or driver_runs(machine, build.cuda) is False:
                continue
            if all(runs_on(build, capability) for capability in capabilities):
                driver_knows_it = not ceiling or bool(within(build.cuda, f"<={ceiling}"))
                ranked.append((is_resolved, major(build.cuda) >= 12, recency, driver_knows_it, build.cuda))
    yield from dict.fromkeys(local_tag(cuda) for *_, cuda in sorted(ranked, reverse=True))


def _torch_file(pin: Pin, tag: str, options: LockOptions) -> Pin | None:
    listing = torch_listing(tag, pin.name)
    question = Question([pin.spec], ["--no-deps", "--no-index", f"--find-links={listing}"])
    try:
        chosen = compiled(question, options)[pin.name]
    except NoResolutionError:
        return None  # it has no such file, so the resolution took the default index's
    for wheel in chosen.wheels:
        url = wheel.url.partition("#")[0]
        if is_plain(url) and (file := fetch_pin(pin.name, url, options)):
            listed = wheel.hashes.get("sha256")
            if listed and f"sha256:{listed}" not in file.hashes:
                raise InputError(f"{url} does not have the hash that {listing} lists for it")
            return file
    raise UnreachableError(f"{listing} lists {pin.spec}, but no file of it can be fetched by a plain URL")
