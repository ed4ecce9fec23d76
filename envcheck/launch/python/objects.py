"""What stands in for a script's objects. Constants and lists are themselves, and HOLE is anything."""

import ast
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from envcheck.records.run import Location, Setting, Via
from envcheck.shell.values import HOLE, hole_for, is_blank, is_known, setting

_MAX_ITEMS = 2_000
ANY_ITEMS = hole_for("*")  # all that is left of a list after a change that we cannot follow


@dataclass(frozen=True)
class Symbol:
    """A name from a library, or from a file that is out of sight: "trl.GRPOConfig"."""

    path: str

    @property
    def root(self) -> str:
        return self.path.partition(".")[0]

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]


@dataclass(eq=False)
class Scope:
    """A function's variables, or one of the user's modules."""

    file: str
    names: MutableMapping[str, Any] = field(default_factory=dict)
    parent: "Scope | None" = None
    returns: list[Any] = field(default_factory=list)


@dataclass(eq=False)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef
    scope: Scope
    bound: tuple[Any, ...] = ()


@dataclass(eq=False)
class Class:
    name: str
    members: dict[str, Setting]  # inherited ones too, as far as they are the user's
    base: Symbol | None  # the library class that it extends


@dataclass(eq=False)
class Record:
    """A dict, an instance, or the result of a call into a library with its keywords as fields."""

    at: Location
    made_by: Symbol | None = None
    fields: dict[str, Setting] = field(default_factory=dict)
    whole: bool = True  # False: it may have fields that we cannot see
    arguments: list[Any] = field(default_factory=list)
    own_class: Class | None = None
    certain: bool = True
    owner: "Record | None" = None  # for vars(owner), to which its changes are passed on

    def get(self, name: str, default: Any = None) -> Any:
        if name in self.fields:
            return self.fields[name].value if self.fields[name].certain else HOLE
        return default if self.whole else HOLE

    def put(self, name: str, value: Any, at: Location | None, via: Via, certain: bool = True) -> None:
        if self.owner:
            self.owner.put(name, value, at, "attribute", certain)
        earlier = self.fields.get(name)
        if certain or earlier is None or not same(earlier.value, value):
            self.fields[name] = Setting(name, value, at, via=via, certain=certain)

    def update(self, other: Any, certain: bool = True) -> None:
        if not (is_dict(other) and other.whole):
            self.forget()
        if is_dict(other):
            for name, item in list(other.fields.items()):
                self.put(name, item.value, item.location, item.via or "keyword", certain and item.certain)

    def forget(self) -> None:
        """Something that we cannot see may have set any field."""
        if self.owner:
            self.owner.forget()
        self.whole = False
        self.fields = {name: replace(item, value=HOLE) for name, item in self.fields.items()}

    def doubt(self) -> None:
        """Something that we cannot see may have changed a field, though most will have stayed."""
        self.whole = False
        self.fields = {name: replace(item, certain=False) for name, item in self.fields.items()}

    def settings(self) -> dict[str, Setting]:
        return {
            name: replace(
                setting(name, plain(item.value), item.location, item.via, item.certain), name=item.name
            )
            for name, item in self.fields.items()
        }


def nested(keys: Mapping[str, Setting], at: Location) -> Record:
    """A config file's dotted keys as the dicts that loading it gives."""
    root = Record(at)
    for key, leaf in keys.items():
        *parents, name = key.split(".")
        table = root
        for parent in parents:
            if not is_dict(table.get(parent)):
                table.put(parent, Record(leaf.location or at), leaf.location, "keyword")
            table = table.get(parent)
        value = Record(at) if leaf.value == {} else leaf.value
        table.put(name, value if leaf.known else HOLE, leaf.location, "keyword")
    return root


def is_dict(value: Any) -> bool:
    return isinstance(value, Record) and value.made_by is None and value.own_class is None


def is_constant(value: Any) -> bool:
    return value is None or (isinstance(value, bool | int | float | str) and is_known(value))


def truth(value: Any) -> bool | None:
    if is_dict(value):
        return True if any(item.certain for item in value.fields.values()) else _empty(value)
    if value == [ANY_ITEMS] or is_blank(value) or (isinstance(value, Symbol) and value.root != "torch"):
        return None
    return bool(value)


def _empty(table: Record) -> bool | None:
    return False if table.whole and not table.fields else None


def same(one: Any, other: Any) -> bool:
    if isinstance(one, list):
        return one is other
    return type(one) is type(other) and bool(one == other)


def either(one: Any, other: Any) -> Any:
    """What is known of a value that is one or the other."""
    if same(one, other):
        return one
    if not (isinstance(one, Record) and isinstance(other, Record) and one.made_by == other.made_by):
        return HOLE
    merged = replace(one, fields={}, whole=one.whole and other.whole, certain=True)
    for name, item in (other.fields | one.fields).items():
        if name not in one.fields or name not in other.fields:
            merged.fields[name] = replace(item, certain=False)
        else:
            merged.fields[name] = item if same(item.value, other.get(name)) else replace(item, value=HOLE)
    return merged


def plain(value: Any, seen: Iterator[int] | None = None, depth: int = 0) -> Any:
    """As a Setting holds it. An object that a library made is the dict of its keywords."""
    seen = seen or count()
    if next(seen) > _MAX_ITEMS or depth > 8:
        return HOLE
    if isinstance(value, list):
        return [plain(item, seen, depth + 1) for item in value]
    if isinstance(value, Record):
        fields = {name: plain(value.get(name), seen, depth + 1) for name in value.fields}
        return fields if value.whole else {**fields, "**": HOLE}
    if isinstance(value, Symbol):
        return value.name if value.path == f"torch.{value.name}" else HOLE
    return value if value is None or isinstance(value, bool | int | float | str) else HOLE
