"""The nearest indexed release, above or below the installed one, in which a failure may not occur."""

from collections.abc import Callable
from typing import Literal

from envcheck.catalog import names
from envcheck.diagnose.import_proof.walk import FailedStep
from envcheck.interfaces.python.record import Source
from envcheck.versions import parse_version

Side = Literal[">=", "<="]
SIDES: tuple[Side, ...] = (">=", "<=")


def of_taker(failure: FailedStep, name: str, version: str | None, side: Side) -> str | None:
    """One that does not take the step."""
    body, step = failure.body, _plain(failure.step)
    return _nearest(
        name, version, side, lambda source: step not in _plain(source.steps(body.module, body.name))
    )


def of_giver(failure: FailedStep, name: str, version: str | None, side: Side) -> str | None:
    """One that has the name, or another signature for it."""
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
    here = parse_version(version and version.partition("+")[0])
    for candidate in names.versions(name)[:: 1 if side == ">=" else -1]:
        there = parse_version(candidate)
        if here and there and (there > here if side == ">=" else there < here):
            source = names.source(name, candidate)
            if source and test(source):
                return candidate
    return None


def _plain(value: object) -> list[object]:
    """Records hold tuples when just parsed, and lists when they come from JSON."""
    parts = value if isinstance(value, tuple | list) else ()
    return [_plain(part) if isinstance(part, tuple | list) else part for part in parts]
