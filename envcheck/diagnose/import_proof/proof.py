"""The proof for one environment. It is walked once, however many rules ask, until a file changes."""

import hashlib
import os
import sys
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from envcheck import bundled, cache
from envcheck.records.facts import Facts, Site

if TYPE_CHECKING:
    from envcheck.diagnose.import_proof.walk import FailedStep

# The code that a stored proof came from, under envcheck/.
_OWN_CODE = (
    "diagnose/import_proof/**/*.py",
    "interfaces/python/*.py",
    "interfaces/files.py",
    "probe/sources.py",
    "catalog/*.py",
    "python_syntax.py",
    "versions.py",
)


class Proof(NamedTuple):
    failures: Sequence["FailedStep"]
    unread: Sequence[str]  # distributions that will be imported, and could not be read
    torch_disabled: bool  # transformers finds the installed torch too old, and goes without
    rests_on: Collection[str]  # the distributions that were asked about


_recent: deque[tuple[Facts, Proof]] = deque(maxlen=16)


def prove(facts: Facts) -> Proof:
    """Only a live environment's proof with no failures is kept on disk: a failure may quote a script."""
    for earlier, known in _recent:
        if _still_holds(known, earlier, facts):
            return known
    stored = cache.load("proofs", _key(facts, facts.site)) if facts.site else None
    proof = Proof((), *stored) if stored else _walked(facts)
    _recent.appendleft((facts, proof))
    return proof


def disables_torch(facts: Facts) -> bool:
    """As the proof says, but without a walk if there has been none: the search for a fix asks often."""
    for earlier, known in _recent:
        if _still_holds(known, earlier, facts):
            return known.torch_disabled
    from envcheck.diagnose.import_proof.guards import Truth
    from envcheck.diagnose.import_proof.stack import PythonStack
    from envcheck.diagnose.import_proof.starts import TORCH_ENABLED
    from envcheck.diagnose.import_proof.walk import Walk

    stack = PythonStack(facts)
    return bool(stack.installed("torch")) and Walk(stack).guards.holds(TORCH_ENABLED) is Truth.NO


def _still_holds(proof: Proof, earlier: Facts, facts: Facts) -> bool:
    """Whether `facts` agree with `earlier` in all that the proof of `earlier` rests on."""
    if facts is earlier:
        return True
    if facts.site is not earlier.site or facts.run != earlier.run or facts.model != earlier.model:
        return False
    return all(
        facts.packages.get(name) == earlier.packages.get(name) and facts.has(name) == earlier.has(name)
        for name in proof.rests_on
    )


def _walked(facts: Facts) -> Proof:
    # Imported late: a healthy environment that was seen before needs none of it.
    from envcheck.diagnose.import_proof.failures import find_failures
    from envcheck.diagnose.import_proof.stack import PythonStack

    stack = PythonStack(facts)
    proof = Proof(*find_failures(stack), sorted(stack.asked))
    stack.save()
    if facts.site and not proof.failures:
        paths: list[str | Path] = [*set(map(_watched, stack.consulted())), *_own_files()]
        cache.store("proofs", _key(facts, facts.site), proof[1:], paths)
    return proof


def _watched(path: str) -> str:
    """What to watch for a change to `path`: itself, or if it is missing the folder that it would change.

    Modules are looked for in more places than they are found, so this spares a warm run many stat calls.
    """
    while not os.path.lexists(path) and (folder := path.rpartition("/")[0]):
        path = folder
    return path


def _own_files() -> list[Path]:
    """The code and data of envcheck's that a proof rests on."""
    code = [path for pattern in _OWN_CODE for path in Path(cache.__file__).parent.glob(pattern)]
    index = [bundled.INDEX / section for section in ("names", "options", "releases")]
    folders = (bundled.FRAMEWORKS, bundled.LIBRARIES)
    return [*code, *index, *folders, *(path for folder in folders for path in folder.glob("*.toml"))]


def _key(facts: Facts, site: Site) -> str:
    """A digest, since the run holds the user's scripts and variables.

    A fix that is being tried changes the packages, and so has a proof of its own.
    """
    packages = [(each.name, each.version, each.origin, each.requires) for each in facts.packages.values()]
    missing = facts.whole, sorted(facts.absent), sorted(facts.unlisted)
    platform = facts.python, facts.machine.system, facts.machine.arch
    run = facts.run and replace(facts.run, own_options=None)  # a set, whose order changes from run to run
    inputs = (
        __file__,
        sys.version,
        site.sys_path,
        site.metadata,
        packages,
        missing,
        platform,
        run,
        facts.model,
    )
    return hashlib.sha256(repr(inputs).encode(errors="backslashreplace")).hexdigest()
