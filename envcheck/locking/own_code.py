"""Whether a lock has what the repository's training code imports, and what its extras would add."""

from collections.abc import Collection, Iterator

from envcheck.catalog.frameworks import frameworks
from envcheck.diagnose.findings import reported
from envcheck.locking.options import Bound, LockOptions
from envcheck.locking.request import Request
from envcheck.records.findings import Finding
from envcheck.records.repository import OwnCode
from envcheck.requirements.providers import distribution_of, unprovided
from envcheck.versions import canonical

_ENGINES = ("vllm", "sglang")


def unlisted_imports(request: Request, pinned: Collection[str]) -> tuple[Bound, ...]:
    """A requirement for each known package that the code imports, and neither the stack nor an extra has."""
    code = _code(request)
    packages = {module: distribution_of(module) for module in unprovided(code, pinned)}
    return tuple(
        Bound(package, "", _why(code, module), adds=True)
        for module, package in packages.items()
        if package and module not in code.maybe_own and not _extras_with(request, [package])
        if package not in request.excluded and (package, request.flash_attn) != ("flash-attn", "none")
    )


def of_own_code(
    options: LockOptions, pinned: Collection[str], bounds: Collection[Bound]
) -> Iterator[Finding]:
    request, rules = options.request, options.rules
    code = _code(request)
    reasons = {_why(code, module) for module in code.imports}
    if added := [one.package for one in bounds if one.why in reasons]:
        yield from reported("lock-adds-imports", rules, packages=", ".join(added))
    missing = {module: distribution_of(module) or canonical(module) for module in unprovided(code, pinned)}
    if lacking := _lacking(request, pinned):
        what, extras, is_needed = lacking
        variant = None if is_needed else "optional"
        yield from reported("lock-lacks-extra", rules, variant=variant, what=what, extras=" or ".join(extras))
        named = (one.extras.get(extra, ()) for one in request.repositories.values() for extra in extras)
        brought = set().union(*named)
        missing = {module: name for module, name in missing.items() if not is_needed or name not in brought}
    for module, package in missing.items():
        extras = _extras_with(request, [package])
        yield from reported(
            "import-not-provided",
            rules,
            variant="in-extra" if extras else "unlocked",
            location=code.imports[module],
            module=module,
            extra=" or ".join(extras),
        )


def imported_modules(request: Request, pinned: Collection[str]) -> tuple[str, ...]:
    """The modules that the training code imports, and a known package of the lock provides."""
    return tuple(sorted(module for module in _code(request).imports if distribution_of(module) in pinned))


def _code(request: Request) -> OwnCode:
    return request.repository.code if request.repository else OwnCode()


def _why(code: OwnCode, module: str) -> str:
    return f"{code.imports[module]} imports {module}"


def _lacking(request: Request, pinned: Collection[str]) -> tuple[str, list[str], bool] | None:
    """The part of a training stack that only an extra has, those extras, and whether every run needs it."""
    trainers = [each.distribution for each in frameworks()]
    if "torch" not in pinned and (extras := _extras_with(request, ["torch", *trainers, *_ENGINES])):
        return "torch", extras, True
    if not any(name in pinned for name in _ENGINES) and (extras := _extras_with(request, _ENGINES)):
        # The frameworks that run on Ray have no other way to generate.
        on_ray = "ray" in pinned or any(
            each.ray_entries and each.distribution in pinned for each in frameworks()
        )
        return "rollout engine", extras, on_ray
    return None


def _extras_with(request: Request, packages: Collection[str]) -> list[str]:
    listed = (pair for one in request.repositories.values() for pair in one.extras.items())
    return [extra for extra, names in listed if any(name in names for name in packages)][:4]
