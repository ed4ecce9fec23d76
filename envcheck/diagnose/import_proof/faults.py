"""Group failed steps into one fault for each root cause, with the changes that may fix it."""

import re
from collections.abc import Iterable, Iterator, Sequence

from envcheck.catalog.providers import distribution
from envcheck.catalog.rules import Remedy
from envcheck.diagnose.import_proof import history, own_mistakes
from envcheck.diagnose.import_proof.guards import Truth
from envcheck.diagnose.import_proof.walk import FailedStep
from envcheck.diagnose.outcome import Fault
from envcheck.interfaces.python.record import split, top
from envcheck.interfaces.python.scope import SCRIPTS
from envcheck.records.facts import Facts
from envcheck.records.run import Location


def of_kind(kind: str, failures: Iterable[FailedStep], facts: Facts) -> Iterator[Fault]:
    return (_fault(cause, facts) for cause in _root_causes(failures) if cause[0].kind == kind)


def _root_causes(failures: Iterable[FailedStep]) -> list[list[FailedStep]]:
    """Failures share a cause if they are between the same two packages, or are about the same name.

    The packages that one dependent imports and that are not installed are also one cause.
    """
    causes: list[list[FailedStep]] = []
    by_key: dict[object, list[FailedStep]] = {}
    for failure in sorted(failures, key=_precedence):
        other = "" if failure.kind == "package" else failure.found.package
        keys = frozenset((top(failure.body.module), other)), str(failure.found)
        cause = next((by_key[key] for key in keys if key in by_key), [])
        if not cause:
            causes.append(cause)
        cause.append(failure)
        by_key.update(dict.fromkeys(keys, cause))
    return causes


def _precedence(failure: FailedStep) -> tuple[int, bool, bool, str, str]:
    """The surest first, and then as a run would meet them: imports before calls."""
    return (
        -failure.certainty,
        bool(failure.body.name),
        failure.kind == "call",
        str(failure.found),
        str(failure.body),
    )


def _fault(cause: Sequence[FailedStep], facts: Facts) -> Fault:
    first = cause[0]
    body, found, sure = first.body, first.found, first.certainty is Truth.YES
    others = sorted({str(each.found) for each in cause if each.certainty is first.certainty} - {str(found)})
    location = _location(first, facts)
    return Fault(
        values={
            "taker": _label(body.module, facts),
            "giver": _label(found.module, facts),
            "name": found.name.removesuffix(".__init__").rpartition(".")[2] or found.module,
            "place": _dotted(body.module, body.name, facts),
            "target": _dotted(found.module, found.name, facts),
            "verb": "imports" if first.step.action == "import" else "uses",
            "misfit": first.argument_error,
            "when": _when(first),
            "others": f" The same goes for {_first_and_count(others)}." if others else "",
        },
        packages=frozenset(
            distribution(top(each)) for each in (body.module, found.module) if top(each) != SCRIPTS
        ),
        key=location.file if location else "",
        remedies=tuple(_remedies(cause, facts)),
        severity="error" if sure else "warning",
        location=location,
    )


def _when(failure: FailedStep) -> str:
    if failure.certainty is Truth.YES:
        return f"Every run of {failure.start} gets there."
    if failure.doubt:
        return f"A run of {failure.start} can get there. {failure.doubt}"
    return f"A run of {failure.start} can get there; nothing given shows whether yours does."


def _remedies(cause: Sequence[FailedStep], facts: Facts) -> Iterator[Remedy]:
    """Upgrades come before downgrades. In each direction, moving the dependency is tried first."""
    failure = cause[0]
    dependent, dependency = distribution(top(failure.body.module)), distribution(failure.found.package)
    edits = [
        own_mistakes.edit_for(each, dependency) or _if_unused(each, facts)
        for each in cause
        if each.certainty is failure.certainty
    ]
    if all(edits):
        yield Remedy(" ".join(dict.fromkeys(map(str, edits))))
        return
    if failure.kind == "package":
        yield Remedy(install=tuple(dict.fromkeys(distribution(each.found.package) for each in cause)))
    for side in history.SIDES:
        for name, nearest in ((dependency, history.of_dependency), (dependent, history.of_dependent)):
            if version := nearest(failure, name, facts.version(name), side):
                yield Remedy(install=(f"{name}{side}{version}",))
    if location := _location(failure, facts):
        yield Remedy(f"Change {location} to suit the installed version.")


def _if_unused(failure: FailedStep, facts: Facts) -> str | None:
    """No package need move for a name that a script imports and never uses."""
    name, place = failure.found.name, _location(failure, facts)
    if not (facts.run and place and name and failure.step.action == "import" and failure.kind == "name"):
        return None
    code = "\n".join(facts.run.scripts.values())
    is_unused = len(re.findall(rf"\b{re.escape(name)}\b", code)) == 1 and not re.search(
        rf"{re.escape(name)}\s+as\b", code
    )
    return f"Take {name} out of the import, since nothing uses it." if is_unused else None


def _script(module: str, facts: Facts) -> str | None:
    package, _, number = module.partition(".")
    return list(facts.run.scripts)[int(number)] if facts.run and package == SCRIPTS else None


def _label(module: str, facts: Facts) -> str:
    """The script's path, or the name and version of the module's distribution."""
    name = distribution(top(module))
    return _script(module, facts) or f"{name} {facts.version(name) or ''}".strip()


def _dotted(module: str, name: str, facts: Facts) -> str:
    if script := _script(module, facts):
        return name or script
    return f"{module}.{name}".rstrip(".")


def _location(failure: FailedStep, facts: Facts) -> Location | None:
    """In a script, the first line outside a comment that has the name. Steps keep no line numbers."""
    path = _script(failure.body.module, facts) or _script(failure.found.module, facts)
    if path is None or facts.run is None:
        return None
    module, name, attributes = split(failure.step.target)
    word = [module, name, *attributes][-1] if failure.found.name else module
    use = r"\(" if failure.kind == "call" else r"\b"
    lines = enumerate(facts.run.scripts[path].split("\n"), 1)
    pattern = re.compile(rf"[^#]*\b{re.escape(word)}{use}")
    return Location(path, next((number for number, line in lines if pattern.match(line)), None))


def _first_and_count(items: Sequence[str]) -> str:
    return items[0] + (f" and {len(items) - 1} more" if len(items) > 1 else "")
