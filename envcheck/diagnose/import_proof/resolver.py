"""Find the definition that a reference ends at, across aliases, lazy names and base classes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from envcheck.interfaces.python.expressions import reference
from envcheck.interfaces.python.record import OPAQUE, Definition, Signature, Source, split, top

_STRUCTS = ("msgspec:.Struct", "msgspec:Struct")


class Found(NamedTuple):
    definition: Definition
    module: str
    name: str = ""

    @property
    def kind(self) -> str:
        return self.definition.kind

    @property
    def package(self) -> str:
        return top(self.module)

    def __str__(self) -> str:
        return f"{self.module}.{self.name}".rstrip(".")


UNKNOWN = Found(OPAQUE, "")


class Resolver:
    def __init__(self, source: Callable[[str], Source | None]) -> None:
        self._source = source
        self._resolved: dict[str, Found] = {}
        self._lineages: dict[tuple[str, str], list[Found]] = {}

    def own(self, module: str, name: str = "") -> Found:
        """What the module itself says of the name, with no alias followed."""
        source = self._source(top(module))
        return Found(source.definition(module, name) if source else OPAQUE, module, name)

    def resolve(self, target: str) -> Found:
        """The definition that `target` names. If a part of its path is absent, the result is that part."""
        if target not in self._resolved:
            self._resolved[target] = UNKNOWN  # aliases can form a cycle
            module, name, attributes = split(target)
            self._resolved[target] = self.attributes(self.own(module), [name, *attributes])
        return self._resolved[target]

    def attributes(self, found: Found, path: Sequence[str]) -> Found:
        for name in filter(None, path):
            if found.kind == "absent":
                break
            if found.kind == "module":
                found = self._followed(self.own(found.module, name))
            else:
                found = self.member(self.lineage(found), name) if found.kind == "class" else UNKNOWN
        return found

    def lineage(self, found: Found) -> list[Found]:
        """A class and its bases, in the order in which they are searched. A base may be opaque."""
        key = found.module, found.name
        if key not in self._lineages:
            self._lineages[key] = [UNKNOWN]
            bases = (found.definition.value or ()) if found.kind == "class" else ()
            known = [self.resolve(base) if base else UNKNOWN for base in bases if base not in _STRUCTS]
            every = [found, *(each for base in known for each in self.lineage(base))]
            # A base that several classes share is searched after the last of them.
            self._lineages[key] = [each for at, each in enumerate(every) if each not in every[at + 1 :]]
        return self._lineages[key]

    def member(self, lineage: Sequence[Found], name: str) -> Found:
        """The member from the first class that has it. An absent one is attributed to the last base."""
        found = UNKNOWN
        for owner in lineage:
            found = self.own(owner.module, f"{owner.name}.{name}") if owner.kind == "class" else UNKNOWN
            if found.kind != "absent":
                break
        return UNKNOWN if found.kind == "absent" and name.startswith("__") else found

    def constructor(self, found: Found) -> Found:
        """What takes the arguments of a call to this class: its `__init__`, or its fields."""
        lineage = self.lineage(found)
        if self.member(lineage, "__new__").kind == "function":
            return UNKNOWN
        if not found.definition.signature or self.member(lineage[:1], "__init__").kind == "function":
            return self.member(lineage, "__init__")
        if any(each.kind != "class" for each in lineage):
            return UNKNOWN
        parts = [Signature(*each.definition.signature) for each in lineage if each.definition.signature]
        fields = parts[0]._replace(keyword_only=[name for part in parts for name in part.keyword_only])
        return found._replace(definition=Definition("function", None, fields))

    def _followed(self, found: Found) -> Found:
        """A broken alias is the fault of the module that makes it, and is reported there."""
        target = None
        if found.kind == "lazy":
            target = found.definition.value
        elif found.kind == "value":
            target = reference(found.definition.value)
        if target is None:
            return found
        return UNKNOWN if (followed := self.resolve(target)).kind == "absent" else followed
