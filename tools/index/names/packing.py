"""The answers of a package's releases, in the layout that envcheck/catalog/names.py reads."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from envcheck.interfaces.python.record import OPAQUE, Definition
from tools.index.names.closure import Closure


def packed(releases: Mapping[str, Closure]) -> dict[str, Any]:
    """`releases` is by version, ascending."""
    definitions: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    steps: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for position, closure in enumerate(releases.values()):
        for (module, name), definition in closure.definitions.items():
            # Opaque is the default, but for the members of a class that has no others.
            if definition != OPAQUE or "." in name:
                definitions[module, name, json.dumps(_trimmed(definition))].append(position)
        for (module, name), body in closure.bodies.items():
            for step in body:
                steps[module, name, json.dumps(step)].append(position)

    spans: dict[tuple[int, ...], int] = {}
    guards = {"true": 0}
    tables: dict[str, Any] = {"definitions": {}, "steps": {}}
    for table, rows in (("definitions", definitions), ("steps", steps)):
        for (module, name, text), positions in sorted(rows.items()):
            row = json.loads(text)
            if table == "steps":
                action, target, guard, arguments = row
                number = guards.setdefault(json.dumps(guard), len(guards))
                row = [action, target]
                if number or arguments:
                    row.append(number)
                if arguments:
                    row.append(arguments)
            span = spans.setdefault(_runs(positions), len(spans))
            tables[table].setdefault(module, {}).setdefault(name, []).append([span, *row])
    return {
        "versions": list(releases),
        "fingerprints": list(map(_fingerprint, releases.values())),
        "spans": list(spans),
        "guards": list(map(json.loads, guards)),
        **tables,
    }


def _fingerprint(closure: Closure) -> str:
    return closure.source.fingerprint({module for (module, _), body in closure.bodies.items() if body})


def _trimmed(definition: Definition) -> Sequence[Any]:
    """Without the trailing fields that have their default."""
    if definition.signature:
        return definition
    return definition[:1] if definition.value is None else definition[:2]


def _runs(positions: Sequence[int]) -> tuple[int, ...]:
    """The first and last of each run of consecutive numbers."""
    runs = [list(run) for _, run in groupby(enumerate(positions), key=lambda pair: pair[1] - pair[0])]
    return tuple(end for run in runs for end in (run[0][1], run[-1][1]))
