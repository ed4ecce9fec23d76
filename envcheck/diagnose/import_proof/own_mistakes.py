"""Calls in the user's own script that are mended there, and not by another release."""

import difflib
import re
from collections.abc import Iterator

from envcheck.catalog import names
from envcheck.catalog.tables import table
from envcheck.diagnose.import_proof.walk import FailedStep
from envcheck.interfaces.python.record import Arguments, Signature, top
from envcheck.interfaces.python.scope import SCRIPTS


def edit_for(failure: FailedStep, dependency: str) -> str | None:
    """None if the script may rather have been written for another release of `dependency`."""
    found, step = failure.found, failure.step
    if failure.kind != "call" or not found.definition.signature:
        return None
    function = found.name.removesuffix(".__init__").rpartition(".")[2]
    quoted = re.search(r"`(\w+)`", failure.argument_error)
    name = quoted[1] if quoted else None
    is_missing = failure.argument_error.startswith("requires")
    if top(found.module) == SCRIPTS:
        # A private method changes in more than its parameters, so its override is tied to a release.
        takes_it = name and not is_missing and not function.startswith("_")
        return f"Add the parameter {name}=None to your {function}." if takes_it else None
    if top(failure.body.module) != SCRIPTS:
        return None
    if is_missing:
        return f"Pass {name} to {function}."  # a release that asks for less would run without it
    signature = Signature(*found.definition.signature)
    if name is None:
        given = Arguments(*step.arguments).positional if step.arguments else 0
        fits = any(len(each.positional) >= given for each in _signatures(failure, dependency))
        return None if fits else f"Pass {function} at most {len(signature.positional)} arguments by position."
    if (new := table("renames")["keywords"].get(name)) in _keywords(signature):
        return f"Write {new} in place of {name}."
    if any(name in _keywords(each) for each in _signatures(failure, dependency)):
        return None
    near = difflib.get_close_matches(name, _keywords(signature), n=1, cutoff=0.8)
    return f"Write {near[0]} in place of {name}." if near else f"Remove {name} from the call of {function}."


def _keywords(signature: Signature) -> list[str]:
    return [*signature.positional, *signature.keyword_only]


def _signatures(failure: FailedStep, dependency: str) -> Iterator[Signature]:
    """Of the function that is called, in each indexed release."""
    for version in names.versions(dependency):
        source = names.source(dependency, version)
        if source and (signature := source.definition(failure.found.module, failure.found.name).signature):
            yield Signature(*signature)
