"""The value of a guard in one environment: `is_vllm_available()`, `Version(torch.__version__) >= ...`.

A guard is the condition under which a step runs. A probe is a package's own function that tests the
environment, such as `is_vllm_available`.
"""

import operator
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

from packaging.version import Version

from envcheck.catalog.options import option
from envcheck.diagnose.import_proof.resolver import Resolver
from envcheck.diagnose.import_proof.stack import PythonStack
from envcheck.interfaces.python import expressions
from envcheck.interfaces.python.record import Expression, split, top
from envcheck.records.run import Run
from envcheck.versions import parse_version


class Truth(IntEnum):
    """Ordered so that the `and` of two values is their `min`."""

    NO = 0
    UNDECIDED = 1
    SOME_RUNS = 2
    YES = 3


_SIGNS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# The variables that stand for a key of `Run.settings`. Any other is looked for among the run's options.
_SETTINGS = {
    "use_vllm": "vllm",
    "use_liger": "liger",
    "is_deepspeed_enabled": "zero_stage",
    "is_fsdp_enabled": "fsdp",
    "peft_config": "lora",
}
_VERSION_PARTS = ("base_version", "major", "minor", "micro", "public", "release")
_DEEPEST = 12  # probes can call each other in a cycle


class Guards:
    """A value is an ordinary one, or else Truth.UNDECIDED or Truth.SOME_RUNS."""

    def __init__(self, stack: PythonStack, resolver: Resolver) -> None:
        self._stack, self._resolver = stack, resolver
        self._calls: dict[str, Any] = {}
        self._depth = 0

    def holds(self, guard: Expression) -> Truth:
        return _truth(self._value(guard, {}))

    def _value(self, expression: Expression, given: Mapping[str, Any]) -> Any:
        if expressions.operator(expression) is None:
            return expression
        word, *parts = expression
        match word:
            case "runtime":
                return Truth.SOME_RUNS
            case "feature":
                return self._uses(parts[0])
            case "model":
                model = self._stack.facts.model
                return model.type in parts if model and model.type else Truth.SOME_RUNS
            case "set":
                setting = option(self._stack.facts, parts[0])
                return setting is not None and setting.value == parts[1]
            case "has":
                return _known(self._stack.has(parts[0]))
            case "arg":
                return given.get(parts[0], Truth.UNDECIDED)
            case "ref":
                return self._named(parts[0])
            case "imports":
                return self._imports(parts[0])
            case "offers":
                return self._resolver.resolve(parts[0]).kind != "absent"
            case "call":
                values = [self._value(part, given) for part in parts[1]]
                return self._call(
                    parts[0], values, {name: self._value(part, given) for name, part in parts[2]}
                )
            case "and" | "or":
                return self._joined(word == "or", parts, given)
            case "if":
                test = _truth(self._value(parts[0], given))
                return self._value(parts[1 if test else 2], given) if test in (Truth.NO, Truth.YES) else test
        return _applied(word, [self._value(part, given) for part in parts])

    def _uses(self, variable: str) -> Any:
        facts, run = self._stack.facts, self._stack.facts.run or Run()
        name = f"actor_rollout_ref.model.{variable}" if run.framework == "verl" else variable
        setting = run.get(_SETTINGS[variable]) if variable in _SETTINGS else option(facts, name)
        if setting is None or not setting.known or (setting.value and not setting.certain):
            return Truth.SOME_RUNS
        return bool(setting.value)

    def _joined(self, decisive: bool, parts: Sequence[Expression], given: Mapping[str, Any]) -> Any:
        """`or` if `decisive` is True, and else `and`: one part with that value decides the whole."""
        undecided = []
        for part in parts:
            truth = _truth(self._value(part, given))
            if truth not in (Truth.NO, Truth.YES):
                undecided.append(truth)
            elif bool(truth) is decisive:
                return decisive
        return min(undecided, default=not decisive)

    def _named(self, target: str) -> Any:
        if target.endswith((":__version__", ":.__version__")):
            return self._stack.version(top(target)) or Truth.UNDECIDED
        path, _, last = target.rpartition(".")
        if last in _VERSION_PARTS and ":" in path:
            return _applied("attr", [self._named(path), last])
        found = self._resolver.resolve(target)
        return self._nested(found.definition.value, {}) if found.kind == "value" else Truth.UNDECIDED

    def _imports(self, target: str) -> Any:
        installed, kind = self._stack.installed(top(target)), self._resolver.resolve(target).kind
        if installed is False or kind == "absent":
            return False
        # A package that is not read may lack the name, or fail as it loads.
        return True if installed and self._stack.source(top(target)) and kind != "opaque" else Truth.UNDECIDED

    def _call(self, target: str, values: list[Any], keywords: dict[str, Any]) -> Any:
        key = repr((target, values, keywords))
        if key not in self._calls:
            module, name, attributes = split(target)
            known = self._known_call(".".join(filter(None, [module, name, *attributes])), values)
            self._calls[key] = self._probe(target, values, keywords) if known is NotImplemented else known
        return self._calls[key]

    def _known_call(self, function: str, values: list[Any]) -> Any:
        """The standard library's probes, and those of the stack that are too tangled to follow."""
        match function.rpartition(".")[2], values:
            case "is_torch_available", [] if not (
                function.startswith("transformers") and self._tests_torch()
            ):
                return self._stack.installed("torch") is not False  # nobody trains without it
            case "is_sagemaker_mp_enabled" | "is_sagemaker_dp_enabled" | "is_torch_xla_available", _:
                return False  # envcheck does not judge those platforms
            case "is_torch_elastic_compatible", []:
                return True  # DeepSpeed's test for torch 1.11
            case "find_spec", [str(module)]:
                installed = self._stack.presumed(top(module))
                found = self._imports(f"{module}:") if "." in module else _known(installed)
                return found or None
            case "version", [str(name)] if function.startswith("importlib"):
                return self._stack.version(name) or Truth.UNDECIDED
            case "parse" | "Version", [str() | Version() as text] if function.startswith("packaging"):
                return parse_version(str(text)) or Truth.UNDECIDED
            case "is_torch_version", [sign, bound]:
                return self._known_call("compare_versions", ["torch", sign, bound])
            case "compare_versions", [str(name), str(sign), str(bound)] if sign in _SIGNS:
                left, right = parse_version(self._stack.version(name)), parse_version(bound)
                return _SIGNS[sign](left, right) if left and right else Truth.UNDECIDED
        return NotImplemented

    def _tests_torch(self) -> bool:
        """Whether `is_torch_available` of transformers can be read: it used to read USE_TF and USE_TORCH."""
        return bool(self._stack.version("torch") and self._stack.has("transformers.tests_only_torch_version"))

    def _probe(self, target: str, values: list[Any], keywords: dict[str, Any]) -> Any:
        found = self._resolver.resolve(target)
        if target.endswith(":_is_package_available") and values:
            with_version = any([*values[1:], *keywords.values()])
            # transformers 5 finds a version through packages_distributions(), which cannot be followed.
            of_torch = with_version and values[0] == "torch" and self._tests_torch()
            if found.kind == "opaque" or of_torch:
                return self._availability(str(values[0]), with_version)
        if found.kind != "function" or expressions.operator(found.definition.value) != "function":
            return Truth.UNDECIDED
        _, parameters, result = found.definition.value
        given = {name: self._nested(default, {}) for name, default in parameters}
        return self._nested(result, given | dict(zip(given, values, strict=False)) | keywords)

    def _availability(self, package: str, with_version: bool) -> Any:
        """transformers' `_is_package_available`, which TRL calls even if a listing omits transformers."""
        installed = _known(self._stack.installed(package))
        return (installed, self._stack.version(package) or Truth.UNDECIDED) if with_version else installed

    def _nested(self, expression: Expression, given: Mapping[str, Any]) -> Any:
        self._depth += 1
        value = self._value(expression, given) if self._depth < _DEEPEST else Truth.UNDECIDED
        self._depth -= 1
        # A probe tests the environment, so what it leaves open does not depend on the run.
        return Truth.UNDECIDED if value is Truth.SOME_RUNS else value


def _applied(word: str, operands: list[Any]) -> Any:
    if word == "tuple":
        return tuple(operands)
    if undecided := [operand for operand in operands if isinstance(operand, Truth)]:
        return min(undecided)
    match word, operands:
        case "not", [value]:
            return not value
        case "item", [tuple(items), int(position)] if position < len(items):
            return items[position]
        case "attr", [Version() as version, part] if part in _VERSION_PARTS:
            return getattr(version, part)
        case "compare", [sign, left, right] if _comparable(sign, left, right):
            return _SIGNS[sign](left, right)
    return Truth.UNDECIDED


def _comparable(sign: str, left: Any, right: Any) -> bool:
    if left is None or right is None or (isinstance(left, str) and isinstance(right, str)):
        return sign in ("==", "!=")
    if isinstance(left, tuple) and isinstance(right, tuple):
        return all(type(part) is int for part in (*left, *right))
    return type(left) is type(right)


def _known(answer: bool | None) -> Any:
    return Truth.UNDECIDED if answer is None else answer


def _truth(value: Any) -> Truth:
    # A probe that came to answer (False, None) lets every import through. That is one fault, which
    # trl-package-check-tuple reports, and not one for each optional package.
    if isinstance(value, tuple) and value[:1] != (True,):
        return Truth.UNDECIDED
    if isinstance(value, Truth):
        return value
    return Truth.YES if value else Truth.NO
