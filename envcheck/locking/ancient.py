"""uv meets a conflict by going back, and may end at a release so old that it requires nothing."""

from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta

from packaging.version import Version

from envcheck.diagnose.findings import reported
from envcheck.locking.listings import Listed, first_listing
from envcheck.locking.options import Bound
from envcheck.locking.resolver import NoResolutionError, resolve
from envcheck.locking.search import ResolvedStack, best_stack
from envcheck.versions import canonical, within

_AGE = timedelta(days=548)  # a year and a half
_ONLY_A_NAME = "<=0.0.1"


def without_ancient_releases(stack: ResolvedStack) -> ResolvedStack:
    """Each requested package that fell far behind is brought forward, or else reported."""
    for name in stack.options.request.by_name:
        if not (current := _current_release(name, stack)) or _others_require(name, stack):
            continue
        version, options = stack.pins[name].version, stack.options
        options.progress(f"Resolving again, as {name} fell back to {version}")
        reason = "Every stack with a later one has an error."
        try:
            floor = Bound(name, f">={current.version}", f"{version} is far older than the rest")
            later = best_stack(options, [*stack.given, floor])
            if later.works:
                stack = later.with_remarks(stack.remarks)
                continue
        except NoResolutionError as conflict:
            from envcheck.locking.refusal import shortened

            reason = shortened(str(conflict))
        variant = "placeholder" if within(version, _ONLY_A_NAME) else None
        stack = stack.with_remarks(
            reported(
                "lock-ancient-release",
                options.rules,
                variant=variant,
                package=name,
                version=version,
                reason=reason,
            )
        )
    return stack


def _current_release(name: str, stack: ResolvedStack) -> Listed | None:
    """If the pin is ancient, the oldest release that the request allows and that is not."""
    options, pin = stack.options, stack.pins.get(name)
    if pin is None or pin.url or pin.path or name in options.tied or options.kept.get(name) == pin.version:
        return None
    asked = options.request.about(name)
    if any(bound.operator in ("==", "===") for one in asked for bound in one.specifier):
        return None
    # A stack is as old as its torch.
    today = _uploaded("torch", stack) or options.as_of or date.today()
    uploaded, is_placeholder = _uploaded(name, stack), within(pin.version, _ONLY_A_NAME)
    if not (is_placeholder or _is_old(uploaded, today)):
        return None
    ranges = [str(bound.specifier) for bound in stack.bounds if bound.package == name]
    later = [
        one
        for one in first_listing(name, options.request.indexes.settings())
        if one.version > Version(pin.version)
        and not (one.yanked or one.version.is_prerelease)
        and all(each.specifier.contains(one.version) for each in asked)
        and all(within(str(one.version), each) for each in ranges)
        and not (one.uploaded and options.as_of and one.uploaded > options.as_of)
        and (is_placeholder or (one.uploaded and _is_old(uploaded, one.uploaded)))
    ]
    return min(later, key=lambda one: one.version, default=None)


def _is_old(day: date | None, beside: date) -> bool:
    return day is not None and day < beside - _AGE


def _uploaded(name: str, stack: ResolvedStack) -> date | None:
    chosen = stack.resolution.chosen.get(name)
    return chosen.files[0].uploaded if chosen and chosen.files else None


def _others_require(name: str, stack: ResolvedStack) -> bool:
    """If so it is at a version that they chose, and did not fall back."""
    request = stack.options.request
    rest = tuple(one for one in request.requirements if canonical(one.name) != name)
    kept = {each: pin.version for each, pin in stack.pins.items() if each != name}
    options = replace(stack.options, request=replace(request, requirements=rest), kept=kept)
    with suppress(NoResolutionError):
        pin = resolve(options, stack.bounds).pins.get(name) if rest else None
        return pin is not None and pin.version == stack.pins[name].version
    return False
