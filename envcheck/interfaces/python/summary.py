"""Read one module's source into what it defines, and what its bodies do."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field

from envcheck.interfaces.python import dynamic, outline, signatures
from envcheck.interfaces.python import expressions as ex
from envcheck.interfaces.python.expressions import RUNTIME, UNDECIDED
from envcheck.interfaces.python.flow import Flow, last_name
from envcheck.interfaces.python.record import ANY, OPAQUE, Definition, Expression, Step
from envcheck.interfaces.python.scope import SCRIPTS, is_feature, is_probe, is_read_whole
from envcheck.interfaces.python.signatures import Function


@dataclass
class Summary:
    definitions: dict[str, Definition] = field(default_factory=dict)
    steps: dict[str, list[Step]] = field(default_factory=dict)
    stars: list[str] = field(default_factory=list)  # modules that it imports * from
    registers: list[str] = field(default_factory=list)  # submodules that it may make up as it runs
    scans: bool = False  # it offers whatever the `__all__` lists of the files below it name


def summarise(source: str, module: str, *, is_package: bool = False) -> Summary:
    tree = outline.parse(source) if is_read_whole(module) else outline.parse_outline(source)
    try:
        if tree:
            return _module(tree, source, module, module if is_package else module.rpartition(".")[0])
    except RecursionError:
        pass
    return Summary({ANY: OPAQUE})


def _module(tree: ast.Module, source: str, module: str, package: str) -> Summary:
    flow = Flow(package, {"__name__": SCRIPTS if package == SCRIPTS else module}, f"{module}:")
    flow.run(tree.body)
    scans = "define_import_structure(" in source and package == module
    summary = Summary(steps={"": list(flow.steps)}, stars=[] if scans else flow.stars, scans=scans)
    summary.registers = dynamic.registered_modules(source)
    found = summary.definitions

    unbound, served = dynamic.unbound_names(source), dynamic.served_names(tree, source)
    if "_LazyModule(" in source:  # the module replaces itself, and then gains only submodules
        unbound = unbound or set()
    names = flow.names | dict.fromkeys(unbound or (), UNDECIDED)
    if unbound is None or served is None:
        found[ANY] = OPAQUE
    else:
        found.update(dict.fromkeys(served, OPAQUE))
    for name, value in names.items():
        found[name] = OPAQUE if value in (UNDECIDED, RUNTIME) else Definition("value", value)
    if package == module:
        for name, target in dynamic.lazy_names(tree, source, package).items():
            found[name] = Definition("lazy", target) if target else OPAQUE

    reader = _Reader(summary, package, names, is_read_whole(module))
    defined = [node.name for node, _ in flow.defined]
    for node, bases in flow.defined:
        if names.get(node.name) != ("ref", f"{module}:{node.name}"):
            continue  # rebound, or one of several fallbacks
        if defined.count(node.name) > 1:
            found[node.name] = OPAQUE
        elif isinstance(node, ast.ClassDef):
            reader.read_class(node, bases)
        else:
            reader.read_function(node, node.name)
    return summary


@dataclass
class _Reader:
    summary: Summary
    package: str
    names: Mapping[str, Expression]  # the module's variables, once its body has run
    whole: bool

    def read_function(self, node: Function, name: str) -> set[str]:
        """Returns the attributes that it gives to `self`."""
        method = "." in name
        result = self._result(node) if not method and is_probe(name) else UNDECIDED
        signature = signatures.of_function(node, method=method)
        self.summary.definitions[name] = Definition("function", result, signature)
        if not self.whole:
            return set()
        flow = Flow(self.package, self.names)
        for parameter in parameters(node):
            flow.names[parameter] = ("feature", parameter) if is_feature(parameter) else RUNTIME
        if method and "self" in flow.names:
            flow.names["self"] = ("ref", "self:")
        flow.run(node.body)
        self.summary.steps[name] = list(flow.steps)
        return flow.assigned_to_self

    def read_class(self, node: ast.ClassDef, bases: list[Expression]) -> None:
        found = self.summary.definitions
        body = Flow(self.package, self.names)
        body.run(node.body)
        members = set(body.names)
        methods = [each for each, _ in body.defined if not isinstance(each, ast.ClassDef)]
        for method in methods:
            members |= self.read_function(method, f"{node.name}.{method.name}")
        rebound = members - {method.name for method in methods if method in node.body}
        decorated = any(
            last_name(decorator) not in ("dataclass", "requires") for decorator in node.decorator_list
        )
        if not self.whole or decorated or node.keywords or "__getattr__" in members:
            rebound.add(ANY)
        found.update({f"{node.name}.{member}": OPAQUE for member in rebound})
        followed = [
            ex.reference(base)
            for base, written in zip(bases, node.bases, strict=True)
            if last_name(written) != "object"
        ]
        found[node.name] = Definition("class", followed, signatures.of_fields(node))

    def _result(self, node: Function) -> Expression:
        """A probe as the expression ("function", [(parameter, default), ...], what it returns)."""
        flow = Flow(self.package, self.names)
        positional = [argument.arg for argument in (*node.args.posonlyargs, *node.args.args)]
        defaults = [flow.value(default, False) for default in node.args.defaults]
        defaults = [UNDECIDED] * (len(positional) - len(defaults)) + defaults
        flow.names.update({name: ("arg", name) for name in parameters(node)})
        flow.run(node.body)
        if not flow.returns:
            return UNDECIDED
        return "function", tuple(zip(positional, defaults, strict=True)), flow.result()


def parameters(node: Function) -> list[str]:
    spec = node.args
    every = (*spec.posonlyargs, *spec.args, *spec.kwonlyargs, spec.vararg, spec.kwarg)
    return [argument.arg for argument in every if argument]
