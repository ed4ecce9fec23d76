"""Wheels that the default index lacks. Each is fetched and hashed before its URL goes into a lock."""

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envcheck import toml
from envcheck.catalog import index
from envcheck.catalog.cuda import driver_ceiling, driver_runs, major, runs_on
from envcheck.catalog.torch_builds import cuda_builds, local_tag
from envcheck.diagnose.findings import reported
from envcheck.errors import InputError
from envcheck.locking.mirrors import TORCH_FAMILY, is_plain, torch_listing
from envcheck.locking.options import LockOptions
from envcheck.locking.pins import Pin, read_pins, wheel_pin
from envcheck.locking.resolver import NoResolutionError, UnreachableError, compile_alone
from envcheck.locking.search import ResolvedStack, best_stack
from envcheck.locking.unrunnable import unrunnable_releases
from envcheck.records.facts import Facts
from envcheck.urls import file_name
from envcheck.versions import within

_BACKENDS_TRIED = 2


def fetch_pin(name: str, url: str, options: LockOptions) -> Pin | None:
    """The wheel with its hash, or None if the server lacks it. uv keeps the download for the install."""
    options.progress(f"Fetching {file_name(url)} to hash it")
    try:
        return read_pins(compile_alone([wheel_pin(name, url).spec], [], options.target, "pins.txt"))[name]
    except (UnreachableError, NoResolutionError) as error:
        if re.search(r"client error \(4(04|10)", str(error)):
            return None
        raise UnreachableError(f"cannot fetch {url}: {cause_of(error)}") from error


def cause_of(error: Exception) -> str:
    """The last link of uv's chain of causes."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith("hint")]
    return re.sub(r"^\W*(cause|Caused by|error):\s*", "", lines[-1])


def with_any_torch(options: LockOptions) -> ResolvedStack:
    """The best stack, with one of PyTorch's own builds of torch if no stack from the default index works.

    The default index is preferred, since such a lock installs anywhere.
    """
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
    try:
        text = compile_alone(
            [pin.spec], ["--no-index", f"--find-links={listing}"], options.target, "pylock.toml"
        )
    except NoResolutionError:
        return None  # it has no such file, so the resolution took the default index's
    [package] = toml.loads(text)["packages"]
    for wheel in package.get("wheels", ()):
        url = wheel.get("url", "").partition("#")[0]
        if (
            _installs_on(url, options.target)
            and is_plain(url)
            and (file := fetch_pin(pin.name, url, options))
        ):
            listed = wheel.get("hashes", {}).get("sha256")
            if listed and f"sha256:{listed}" not in file.hashes:
                raise InputError(f"{url} does not have the hash that {listing} lists for it")
            return file
    raise UnreachableError(f"{listing} lists {pin.spec}, but no file of it can be fetched by a plain URL")


def _installs_on(url: str, target: Facts) -> bool:
    try:
        *_, tags = parse_wheel_filename(file_name(url))
    except InvalidWheelFilename:
        return False
    abis = ("none", "abi3", "cp" + str(target.python).replace(".", ""))
    return any(
        tag.abi in abis and re.search(rf"linux.*{target.machine.arch}|^any", tag.platform) for tag in tags
    )
