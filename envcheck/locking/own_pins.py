"""A repository's pin that cannot hold: its release is gone, or the repository's own code needs another."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envcheck.diagnose.fixes import fixes_for
from envcheck.diagnose.judge import Hit, hits
from envcheck.interfaces.files import Folder
from envcheck.interfaces.python.package import PackageSource
from envcheck.interfaces.python.record import ABSENT
from envcheck.locking.archives import unpacked_wheel
from envcheck.locking.options import LockOptions
from envcheck.locking.resolver import NoResolutionError
from envcheck.locking.search import ResolvedStack
from envcheck.python_syntax import parse_python
from envcheck.requirements import read_spec
from envcheck.versions import canonical

_GONE = re.compile(r"there is no version of ([\w.-]+)==(\d[\d.]*\d)")


@dataclass(frozen=True)
class MovedPin:
    pin: Requirement
    instead: str  # a range
    why: str  # a sentence


@dataclass(frozen=True)
class Contradiction:
    """The code imports one name that only older releases have, and one that only newer ones have."""

    why: str


def for_a_conflict(options: LockOptions, conflict: NoResolutionError) -> MovedPin | None:
    gone = _GONE.search(" ".join(str(conflict).split()))
    pin = _pin_of(options, canonical(gone[1])) if gone else None
    if not (gone and pin):
        return None
    release = Version(gone[2]).release
    series = ".".join(map(str, release[:1] if release[0] else release[:2]))
    return MovedPin(pin, f"<{gone[2]},=={series}.*", "The index does not have that release.")


def for_own_code(stack: ResolvedStack) -> MovedPin | Contradiction | None:
    options = stack.options
    for hit in filter(lambda hit: _is_in_own_code(hit, options), stack.faults):
        for name in sorted(hit.fault.packages):
            pin = _pin_of(options, name)
            now, version = stack.facts.version(name), pin and _release_for_the_line(name, hit, stack)
            if not (pin and version):
                continue
            why = f"{hit.fault.location} imports a name that {name} {now} lacks."
            if lost := next(_lacking_in_wheel(name, version, options), None):
                return Contradiction(f"{why} The nearest release that has it is {version}, and {lost}.")
            return MovedPin(pin, f"=={version}", why)
    return None


def with_pin_moved(options: LockOptions, move: MovedPin) -> LockOptions:
    def moved(line: Requirement) -> Requirement:
        if canonical(line.name) != canonical(move.pin.name) or line.specifier != move.pin.specifier:
            return line
        other = copy(line)
        other.specifier = SpecifierSet(move.instead)
        return other

    request = options.request
    return replace(options, request=replace(request, requirements=tuple(map(moved, request.requirements))))


def _pin_of(options: LockOptions, name: str) -> Requirement | None:
    """Only of a folder's files. A file or a spec that the user names is taken at its word."""
    request = options.request
    typed = {read_spec(word, None).name for word in (*request.given.wanted, *request.given.added)}
    if not request.names_a_folder or name in typed:
        return None
    lines = (one for one in request.requirements if canonical(one.name) == name)
    return next((one for one in lines if re.fullmatch(r"==[\w.]+", str(one.specifier))), None)


def _is_in_own_code(hit: Hit, options: LockOptions) -> bool:
    place = hit.fault.location
    is_own = place is not None and place.file in options.request.run.scripts
    return is_own and hit.severity == "error" and hit.rule.id == "import-missing-name"


def _release_for_the_line(name: str, hit: Hit, stack: ResolvedStack) -> str | None:
    """The nearest one that suits the import which fails, whatever the rest of the code needs."""
    run, place = stack.options.request.run, hit.fault.location
    assert place
    nodes = ast.walk(parse_python(run.scripts[place.file]))
    lines = (
        ast.unparse(one) for one in nodes if isinstance(one, ast.ImportFrom) and one.lineno == place.line
    )
    # Twice, so that its names do not count as unused.
    facts = replace(stack.facts, run=replace(run, scripts={place.file: "\n".join([*lines] * 2)}))
    found = hits(stack.options.rules, facts)
    for again in filter(lambda one: _is_in_own_code(one, stack.options), found):
        for fix in fixes_for(again, facts, stack.options.rules, found):
            if fix.after.version(name) != facts.version(name):
                return fix.after.version(name)
    return None


def _lacking_in_wheel(name: str, version: str, options: LockOptions) -> Iterator[str]:
    """The index has only a package's common modules, and a pin gives way only on a whole proof."""
    package = name.replace("-", "_")
    with unpacked_wheel(name, version, options) as root:
        source = PackageSource(Folder(root), package)
        for file, text in options.request.run.scripts.items():
            with suppress(SyntaxError):
                for node in parse_python(text).body:
                    module = node.module or "" if isinstance(node, ast.ImportFrom) and not node.level else ""
                    if isinstance(node, ast.ImportFrom) and module.partition(".")[0] == package:
                        yield from (
                            f"that lacks {alias.name}, which {file}:{node.lineno} imports"
                            for alias in node.names
                            if alias.name != "*" and source.definition(module, alias.name) is ABSENT
                        )
