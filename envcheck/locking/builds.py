"""Finish the pins: what each source is built with, and for each file a hash that installers accept."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement

from envcheck.errors import InputError
from envcheck.locking.archives import hashed_file
from envcheck.locking.lines import applies
from envcheck.locking.options import LockOptions
from envcheck.locking.pins import Pin
from envcheck.locking.request import Request
from envcheck.locking.resolver import NoResolutionError, Resolution, resolve
from envcheck.locking.search import ResolvedStack
from envcheck.versions import canonical


def with_builds(stack: ResolvedStack) -> ResolvedStack:
    """Raises InputError if the build requirements of a package cannot be met."""
    if absent := sorted(stack.options.request.build - stack.pins.keys()):
        raise InputError(f"--build names {absent[0]}, which the lock does not hold")
    pins = _hashed(stack.resolution, stack.options)
    needs = {name: _needs(pin, stack) for name, pin in pins.items() if pin.kind != "wheel"}
    one_of_each = {requirements: name for name, requirements in needs.items()}
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda each: _pinned(each, one_of_each[each], stack), one_of_each)
        tools = dict(zip(one_of_each, found, strict=True))
    pins |= {name: replace(pins[name], build_requires=tools[each]) for name, each in needs.items()}
    return replace(stack, resolution=replace(stack.resolution, pins=pins))


def _needs(pin: Pin, stack: ResolvedStack) -> tuple[Requirement, ...]:
    try:
        listed = list(map(Requirement, stack.resolution.build_requires.get(pin.name, ())))
    except InvalidRequirement as error:
        raise InputError(f"{pin.name} has a build requirement that cannot be read") from error
    # What compiles against torch is built in the locked environment, whose packages stay as they are.
    present = stack.pins if pin.compiles_cuda else {}
    return tuple(one for one in listed if applies(one, stack.facts) and canonical(one.name) not in present)


def _pinned(requirements: tuple[Requirement, ...], name: str, stack: ResolvedStack) -> tuple[Pin, ...]:
    if not requirements:
        return ()
    options = replace(
        stack.options,
        request=Request(requirements, indexes=stack.options.request.indexes),
        kept={pin.name: pin.version for pin in stack.pins.values()},
    )
    try:
        try:
            resolution = resolve(options)
        except NoResolutionError:
            resolution = resolve(replace(options, as_of=None))  # a checkout may be younger than the cut-off
    except NoResolutionError as conflict:
        from envcheck.locking.refusal import shortened

        raise InputError(
            f"the build requirements of {name} cannot be met: {shortened(str(conflict))}"
        ) from None
    return tuple(_hashed(resolution, options).values())


def _hashed(resolution: Resolution, options: LockOptions) -> dict[str, Pin]:
    """Some indexes give only MD5, which pip and uv refuse. Such a file is fetched for its SHA-256."""

    def digests(name: str) -> Iterator[str]:
        for file in resolution.chosen[name].files if name in resolution.chosen else ():
            options.progress(f"Fetching {name} to hash it")
            yield f"sha256:{hashed_file(name, file.url, options).hashes['sha256']}"

    return {
        name: pin if pin.hashes else replace(pin, hashes=tuple(sorted(digests(name))))
        for name, pin in resolution.pins.items()
    }
