"""The nearest indexed release, above or below the installed one, in which a failure may not occur."""

from collections.abc import Callable
from typing import Literal

from packaging.version import Version

from envcheck.catalog import names
from envcheck.diagnose.import_proof.walk import FailedStep
from envcheck.interfaces.python.record import Source
from envcheck.versions import parse_version

Side = Literal[">=", "<="]
SIDES: tuple[Side, ...] = (">=", "<=")


def of_dependent(failure: FailedStep, name: str, version: str | None, side: Side) -> str | None:
    """The nearest release of the dependent that does not take the failing step."""
    body, step = failure.body, _plain(failure.step)
    return _nearest(
        name, version, side, lambda source: step not in _plain(source.steps(body.module, body.name))
    )


def of_dependency(failure: FailedStep, name: str, version: str | None, side: Side) -> str | None:
    """The nearest release of the dependency that has the name, or another signature for it."""
    found = failure.found

    def differs(source: Source) -> bool:
        if found.name and source.definition(found.module, "").kind == "absent":
            return False
        there = source.definition(found.module, found.name)
        if failure.kind == "call":
            return there.kind != "absent" and _plain(there.signature) != _plain(found.definition.signature)
        return there.kind != "absent"

    return _nearest(name, version, side, differs)


def _nearest(name: str, version: str | None, side: Side, test: Callable[[Source], bool]) -> str | None:
    installed = parse_version(version and version.partition("+")[0])
    if installed is None:
        return None
    if side == ">=":
        candidates = [each for each in names.versions(name) if Version(each) > installed]
    else:
        candidates = [each for each in reversed(names.versions(name)) if Version(each) < installed]
    for candidate in candidates:
        source = names.source(name, candidate)
        if source and test(source):
            return candidate
    return None


def _plain(value: object) -> list[object]:
    """Records hold tuples when just parsed, and lists when they come from JSON."""
    parts = value if isinstance(value, tuple | list) else ()
    return [_plain(part) if isinstance(part, tuple | list) else part for part in parts]
