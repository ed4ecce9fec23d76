"""The proof for one environment. It is walked once, however many rules ask, until a file changes."""

import hashlib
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
_OWN_CODE = ("diagnose/import_proof/*.py", "interfaces/python/*.py", "probe/sources.py", "catalog/*.py")


class Proof(NamedTuple):
    failures: Sequence["FailedStep"]
    unread: Sequence[str]  # distributions that will be imported, and could not be read
    torch_disabled: bool  # transformers finds the installed torch too old, and goes without
    rests_on: Collection[str]  # the distributions that were asked about


_recent: deque[tuple[Facts, Proof]] = deque(maxlen=16)


def prove(facts: Facts) -> Proof:
    for earlier, known in _recent:
        if _same_to(known, earlier, facts):
            return known
    stored = cache.load("proofs", _key(facts, facts.site)) if facts.site else None
    proof = Proof((), *stored) if stored else _walked(facts)
    _recent.appendleft((facts, proof))
    return proof


def _same_to(proof: Proof, earlier: Facts, facts: Facts) -> bool:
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
    from envcheck.diagnose.import_proof.stack import Packages

    stack = Packages(facts)
    proof = Proof(*find_failures(stack), sorted(stack.asked))
    stack.save()
    if facts.site and not proof.failures and (paths := stack.consulted()):
        code = [path for pattern in _OWN_CODE for path in Path(cache.__file__).parent.glob(pattern)]
        data = [bundled.INDEX / section for section in ("names", "options")]
        cache.store("proofs", _key(facts, facts.site), proof[1:], [*paths, *code, *data])
    return proof


def _key(facts: Facts, site: Site) -> str:
    """A digest, since the run holds the user's scripts and variables."""
    versions = [(each.name, each.version, each.origin) for each in facts.packages.values()]
    run = facts.run and replace(facts.run, own_options=None)  # a set, whose order changes from run to run
    described = repr((__file__, sys.version, site.sys_path, site.metadata, versions, run, facts.model))
    return hashlib.sha256(described.encode(errors="backslashreplace")).hexdigest()
