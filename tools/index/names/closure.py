"""Everything that a walk could ask of one release, whichever releases stand beside it."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from envcheck.diagnose.import_proof.resolver import Found, Resolver
from envcheck.interfaces.python.expressions import references
from envcheck.interfaces.python.package import PackageSource
from envcheck.interfaces.python.record import ANY, Definition, Step, split, top
from envcheck.interfaces.python.scope import COVERED, FOLLOWED, is_read_whole


class Need(NamedTuple):
    purpose: Literal["body", "import", "read", "call", "value"]
    target: str


def needs_of(steps: Iterable[Step]) -> set[Need]:
    needs = set()
    for step in steps:
        needs.add(Need(step.action, step.target))
        needs.update(Need("value", target) for target in references(step.guard))
    return {need for need in needs if top(need.target) in COVERED}


class Closure:
    """A Source that keeps each answer that it gives."""

    def __init__(self, source: PackageSource) -> None:
        self.source = source
        self.definitions: dict[tuple[str, str], Definition] = {}
        self.bodies: dict[tuple[str, str], Sequence[Step]] = {}
        self._met: set[Need] = set()
        self._resolver = Resolver(lambda package: self if package == source.package else None)

    def definition(self, module: str, name: str) -> Definition:
        self.definitions[module, name] = self.source.definition(module, name)
        return self.definitions[module, name]

    def steps(self, module: str, name: str) -> Sequence[Step]:
        if (module, name) not in self.bodies:
            self.bodies[module, name] = self.source.steps(module, name)
        return self.bodies[module, name]

    def meet(self, needs: Iterable[Need]) -> set[Need]:
        """Returns what this release then needs of other packages."""
        waiting, outward = set(needs) - self._met, set()
        for need in waiting:
            self._resolver.resolve(need.target)
        while waiting:
            need = waiting.pop()
            self._met.add(need)
            if top(need.target) == self.source.package:
                waiting |= self._further(need) - self._met
            elif top(need.target) in COVERED:
                outward.add(need)
        return outward

    def _further(self, need: Need) -> set[Need]:
        module, name, _ = split(need.target)
        if need.purpose == "body":
            return needs_of(self.steps(module, ""))
        if need.purpose == "import":
            return self._loaded(module, name) if self.source.package in FOLLOWED else set()
        found = self._resolver.resolve(need.target)
        if need.purpose == "value" and found.kind in ("value", "function"):
            return {Need("value", target) for target in references(found.definition.value)}
        if need.purpose == "call" and found.kind == "function":
            return needs_of(self.steps(found.module, found.name))
        return self._instance(found) if need.purpose == "call" and found.kind == "class" else set()

    def _loaded(self, module: str, name: str) -> set[Need]:
        parts = module.split(".")
        needs = {Need("body", ".".join(parts[: depth + 1]) + ":") for depth in range(len(parts))}
        if name and (lazy := self.definition(module, name)).kind == "lazy":
            needs.add(Need("import", lazy.value))
        return needs

    def _instance(self, found: Found) -> set[Need]:
        """Another package's subclass or base may call any method, so all of them are kept."""
        self._resolver.constructor(found)
        needs = {Need("call", base) for base in found.definition.value if base}
        if is_read_whole(found.module):
            members = self.source.summary(found.module).definitions
            for member in [
                *(name for name in members if name.startswith(f"{found.name}.")),
                f"{found.name}.{ANY}",
            ]:
                if self.definition(found.module, member).kind == "function":
                    needs |= needs_of(self.steps(found.module, member))
        return needs
