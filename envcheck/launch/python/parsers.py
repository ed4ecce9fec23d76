"""What argparse, HfArgumentParser and TrlParser would hand to the script."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from envcheck.launch.flags import Arguments, key_of
from envcheck.launch.python.objects import Class, Record, Symbol, is_constant
from envcheck.records.run import Location, Setting
from envcheck.shell.values import HOLE, Word


@dataclass(frozen=True)
class Invocation:
    """How a script is started."""

    options: Mapping[str, Setting] = field(default_factory=dict)  # flags over the recipe
    whole: bool = False  # False if there may be more options
    flags: Arguments | None = None  # None if no command was given: argparse's defaults are then all there is
    variables: Mapping[str, Setting] = field(default_factory=dict)
    # A library class's default for a field, HOLE if it is not known.
    default: Callable[[Symbol, str], Any] = lambda _class, _name: HOLE

    def doubted(self) -> "Invocation":
        """With other options in force, for all that we know."""
        options = {name: replace(each, certain=False) for name, each in self.options.items()}
        flags = Arguments(unseen=[Word(HOLE, Location(""))])
        return replace(self, options=options, whole=False, flags=flags)


@dataclass(eq=False)
class Parser:
    classes: list[Any] | None  # None for plain argparse
    added: list[Record] = field(default_factory=list)  # the calls to add_argument
    parsed: bool = False
    sets_defaults: bool = False
    tolerant: bool = False  # it lets flags pass that it does not know

    def takes_trl_classes(self) -> bool:
        bases = (each.base if isinstance(each, Class) else each for each in self.classes or ())
        return any(isinstance(base, Symbol) and base.root == "trl" for base in bases)

    def own_options(self) -> frozenset[str] | None:
        """The flags that the script declares beside its libraries'. None if we cannot list them."""
        names = {name for call in self.added for name in _flags_of(call)}
        for each in self.classes or ():
            if isinstance(each, Class) and (each.base is None or is_library_class(each.base)):
                names.update(each.members)
            elif not is_library_class(each):
                return None
        return None if self.tolerant else frozenset(names)


def is_library_class(value: Any) -> bool:
    return isinstance(value, Symbol) and value.root in ("trl", "transformers")


def call_parser(parser: Parser, method: str, call: Record, invocation: Invocation) -> Any:
    if method == "add_argument":
        parser.added.append(call)
    elif method in ("add_argument_group", "add_mutually_exclusive_group"):
        return parser
    elif method == "set_defaults":
        parser.sets_defaults = True
        for name, default in call.fields.items():
            parser.added.append(Record(call.at, fields={"default": default}, arguments=[f"--{name}"]))
    elif method.startswith("parse_"):
        leftovers = method == "parse_known_args" or call.get("return_remaining_strings") is True
        parser.parsed = True
        parser.tolerant = leftovers or call.get("fail_with_unknown_args") is False
        from_file = method in ("parse_dict", "parse_json_file", "parse_yaml_file")
        if (from_file and not invocation.options) or (parser.classes and parser.sets_defaults):
            invocation = replace(invocation, whole=False)
        if not from_file and isinstance([*call.arguments, call.get("args")][0], list) and parser.classes:
            invocation = invocation.doubted()  # it parses a list of the script's own
        if parser.classes is None or method in ("parse_args", "parse_known_args"):
            namespace = _namespace(parser, call, invocation)
            return [namespace, HOLE] if leftovers else namespace
        parsed = [_instance(each, parser, call.at, invocation) for each in parser.classes]
        parsed += [_namespace(parser, call, invocation)] if parser.added else []
        return [*parsed, HOLE] if leftovers else parsed
    return HOLE


def _namespace(parser: Parser, parse: Record, invocation: Invocation) -> Record:
    namespace = Record(parse.at, Symbol("argparse.Namespace"), whole=False)
    command = invocation.flags or Arguments()
    options = _unabbreviated(command.options, [flag for call in parser.added for flag in _flags_of(call)])
    defaults_hold = command.whole and parse.arguments in ([], [[]])
    for call in parser.added:
        flags = _flags_of(call)
        name = call.get("dest") or next(
            (key_of(flag) for flag in call.arguments if isinstance(flag, str) and flag.startswith("--")),
            next(iter(flags), None),
        )
        if not isinstance(name, str):
            continue
        action = call.get("action")
        given = next((options[flag] for flag in flags if flag in options), None)
        negated = next((options[f"no_{flag}"] for flag in flags if f"no_{flag}" in options), None)
        if action == Symbol("argparse.BooleanOptionalAction") and (said := negated or given):
            value = HOLE if negated and given else said is given
            namespace.put(name, value, said.location, "keyword")
        elif given:
            namespace.put(name, _converted(given, call), given.location, "keyword")
        elif name not in namespace.fields or namespace.fields[name].location is None:
            positional = not any(str(flag).startswith("-") for flag in call.arguments)
            implied = {"store_true": False, "store_false": True}.get(action) if is_constant(action) else None
            unknown = not defaults_hold or positional or call.get("required")
            default = call.get("default", implied)
            # argparse passes a default that is a string through `type` as well.
            if isinstance(default, str) and call.get("type") not in (None, Symbol("str")):
                default = HOLE
            namespace.put(name, HOLE if unknown else default, None, "keyword")
    return namespace


def _unabbreviated(given: Mapping[str, Setting], declared: list[str]) -> dict[str, Setting]:
    """argparse takes the start of a flag for the flag, if only one starts so."""
    options = {}
    for name, each in given.items():
        longer = {flag for flag in declared if flag.startswith(name)}
        options[longer.pop() if len(longer) == 1 else name] = each
    return options


def _flags_of(call: Record) -> list[str]:
    return [key_of(flag) for flag in call.arguments if isinstance(flag, str) and is_constant(flag)]


def _converted(given: Setting, call: Record) -> Any:
    if not given.known:
        return HOLE
    action, kind = call.get("action"), call.get("type")
    if action in ("store_true", "store_false"):
        return action == "store_true"
    if action is not None:
        return HOLE
    if call.get("nargs") in ("+", "*"):
        return given.value if isinstance(given.value, list) else [given.value]
    if kind == Symbol("bool"):
        return True  # bool("False")
    if kind in (None, Symbol("str")):
        return HOLE if isinstance(given.value, bool | float | dict) else str(given.value)
    return given.value if isinstance(given.value, bool | int | float) else HOLE


def _instance(kind: Any, parser: Parser, at: Location, invocation: Invocation) -> Any:
    own = kind if isinstance(kind, Class) else None
    base = own.base if own else kind
    if own is None and not isinstance(base, Symbol):
        return HOLE
    instance = Record(at, base, whole=invocation.whole, own_class=own, arguments=[parser])
    for name, given in invocation.options.items():
        if base or (own and name in own.members):
            instance.fields[name] = replace(given, value=given.value if given.known else HOLE)
    return instance
