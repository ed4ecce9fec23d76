"""What a call returns, and the record of those that go into a library."""

import ast
from abc import abstractmethod
from dataclasses import replace
from typing import Any

from envcheck.launch.documents import Document
from envcheck.launch.files import Files
from envcheck.launch.python import operators, unfollowed
from envcheck.launch.python.expressions import ENVIRON, Expressions, as_dict, attributes_of
from envcheck.launch.python.objects import (
    ANY_ITEMS,
    Class,
    Function,
    Record,
    Scope,
    Symbol,
    is_constant,
    is_dict,
    nested,
    truth,
)
from envcheck.launch.python.parsers import Invocation, Parser, call_parser
from envcheck.records.run import Location, Unread
from envcheck.shell.values import HOLE, MAX_TEXT

_BUILT_INS = ("int", "float", "str", "bool", "min", "max", "len", "list", "tuple")
# Functions, not classes, whose calls tell something about the run.
_RECORDED = ("from_pretrained", "get_peft_model", "prepare_model_for_kbit_training")
_TRL_HELPERS = {
    "get_peft_config": (("use_peft",), "peft.LoraConfig"),
    "get_quantization_config": (("load_in_4bit", "load_in_8bit"), "transformers.BitsAndBytesConfig"),
}


class Calls(Expressions):
    def __init__(self, files: Files, invocation: Invocation) -> None:
        super().__init__(invocation)
        self.files = files
        self.calls: list[Record] = []  # in the order that they are made
        self.parsers: list[Parser] = []
        self.starts: dict[Record, Record] = {}  # a trainer, and the call to its train()
        self.unread: dict[Unread, None] = {}

    @abstractmethod
    def enter(self, function: Function, call: Record) -> Any: ...

    def call(self, node: ast.Call, scope: Scope) -> Any:
        if not isinstance(node.func, ast.Attribute):
            return self._call(self.value(node.func, scope), self._arguments(node, scope))
        owner, name = self.value(node.func.value, scope), node.func.attr
        call = self._arguments(node, scope)
        if isinstance(owner, Parser):
            result = call_parser(owner, name, call, self.invocation)
            if isinstance(result, list):
                self.calls += [self._initialized(each) for each in result if isinstance(each, Record)]
            return result
        if owner == ENVIRON:
            if name == "get" and call.arguments:
                return self.variable(*[*call.arguments, None][:2])
            if name == "setdefault" and call.arguments[:1] in ([each] for each in self.invocation.variables):
                return HOLE
            owner = self.environ
        if is_dict(owner):
            return self._dict_method(owner, name, call)
        if owner == Symbol("sys.argv"):
            self.change_arguments(call.at)
        if owner == HOLE and name == "from_pretrained":
            owner = Symbol("unknown")  # a class that is picked as the script runs
        if isinstance(owner, str):
            return operators.call_string_method(owner, name, call.arguments)
        if isinstance(owner, list):
            if name == "append" and self.certain and len(owner) < MAX_TEXT:
                owner += call.arguments
            elif name in ("append", "extend", "insert", "remove", "pop", "clear", "sort", "reverse"):
                owner[:] = [ANY_ITEMS]
            return HOLE
        if isinstance(owner, Record) and name in ("add_adapter", "load_adapter"):
            owner.put("adapter", HOLE, call.at, "attribute")
        if isinstance(owner, Record) and name == "train":
            self.starts[owner] = call
        if isinstance(owner, Record) and name in ("to", "cuda", "half", "eval"):
            return owner
        return self._call(self.attribute(owner, name), call)

    def change_arguments(self, at: Location) -> None:
        """The script edits sys.argv, so its parser may get other options than the command gives."""
        self.invocation = self.invocation.doubted()
        self.unread[Unread(at, "The script changes its own arguments.")] = None

    def _arguments(self, node: ast.Call, scope: Scope) -> Record:
        call = Record(Location(scope.file, node.lineno), certain=self.certain)
        call.arguments = [self.value(argument, scope) for argument in node.args]
        call.whole = not any(isinstance(argument, ast.Starred) for argument in node.args)
        for keyword in node.keywords:
            value = self.value(keyword.value, scope)
            if keyword.arg:
                call.put(keyword.arg, value, Location(scope.file, keyword.lineno), "keyword")
                continue
            # A repeated keyword is a TypeError, so what `**` hides cannot replace the others.
            call.whole = call.whole and is_dict(value) and value.whole
            for name, item in value.fields.items() if is_dict(value) else ():
                call.put(name, item.value, item.location or call.at, "keyword", item.certain)
        return call

    def _call(self, callee: Any, call: Record) -> Any:
        match callee:
            case Function():
                return self.enter(callee, call)
            case Class():
                return self._instantiate(callee, call)
            case Symbol():
                return self._call_library(callee, call)
        return HOLE

    def _instantiate(self, own: Class, call: Record) -> Record:
        call.own_class, call.made_by = own, own.base
        if own.base:
            self.calls.append(call)
        elif "__init__" in own.members and isinstance(initializer := own.members["__init__"].value, Function):
            instance = Record(call.at, own_class=own)
            self.enter(replace(initializer, bound=(instance,)), call)
            return instance
        else:
            for name, value in zip(own.members, call.arguments, strict=False):
                call.put(name, value, call.at, "keyword")
        return self._initialized(call)

    def _initialized(self, instance: Record) -> Record:
        """What a class of the user's does to the values that it is given."""
        own = instance.own_class
        if own is None:
            return instance
        if "__init__" in own.members and own.base and own.base.name.endswith(("Config", "Arguments")):
            instance.doubt()
            what = f"{own.name}'s own __init__ may change any option."
            self.unread[Unread(own.members["__init__"].location or instance.at, what)] = None
        elif isinstance(hook := self.attribute(instance, "__post_init__"), Function):
            self.enter(hook, Record(instance.at))
        return instance

    def _call_library(self, callee: Symbol, call: Record) -> Any:
        match callee.path, call.arguments:
            case name, arguments if name in _BUILT_INS:
                return operators.call_builtin(name, arguments)
            case "dict", arguments:
                table = Record(call.at)
                for source in (*arguments, replace(call, arguments=[])):
                    table.update(source)
                return table
            case "vars", [value]:
                return attributes_of(value)
            case "dataclasses.asdict", [value]:
                return as_dict(value)
            case "getattr", [owner, str(name), *_] if is_constant(name):
                return self.attribute(owner, name)
            case "setattr", [Record() as owner, name, value]:
                self.store(owner, name, value, call.at)
            case "os.getenv", [name, *rest]:
                return self.variable(name, rest[0] if rest else call.get("default"))
            case "os.path.join", parts:
                return "/".join(part if isinstance(part, str) else HOLE for part in parts)[:MAX_TEXT]
            case "open", [str(path), *_]:
                return self.files.find(path, call.at.file) or HOLE
            case (
                ("json.load" | "yaml.load" | "yaml.safe_load" | "yaml.full_load"),
                [Document(keys=keys), *_],
            ) if keys:
                return nested(keys, call.at)
            case "dataclasses.field", _:
                return call.get("default", HOLE)
            case (("dataclasses.replace" | "copy.copy" | "copy.deepcopy"), [Record() as original]):
                copy = replace(original, fields=original.fields | call.fields)
                self.calls += [copy] if original in self.calls else []
                return copy
            case _ if callee.name in ("ArgumentParser", "HfArgumentParser", "TrlParser"):
                return self._parser(callee, call)
            case _ if callee.root == "trl" and callee.name in (*_TRL_HELPERS, "get_kbit_device_map"):
                return self._trl_helper(callee.name, call)
            case _ if callee.name in _RECORDED or callee.name[:1].isupper():
                return self._record(callee, call)
            case _:
                self.unread.update(dict.fromkeys(unfollowed.of_call(callee, call)))
        return HOLE

    def _record(self, callee: Symbol, call: Record) -> Any:
        call.made_by = callee
        self.calls.append(call)
        if callee.root == "unsloth" and callee.name == "from_pretrained":
            return [call, HOLE]  # the model and its tokenizer
        return call

    def _trl_helper(self, name: str, call: Record) -> Any:
        """The functions of trl/trainer/utils.py that turn a ModelConfig into from_pretrained's keywords."""
        if name == "get_kbit_device_map":
            call.put("", HOLE, call.at, "keyword")
            return call
        config = call.arguments[0] if call.arguments else HOLE
        switches, made = _TRL_HELPERS[name]
        values = {switch: self.attribute(config, switch) for switch in switches}
        if not any(map(truth, values.values())):
            return HOLE if None in map(truth, values.values()) else None
        result = Record(call.at, Symbol(made))
        values["r"] = self.attribute(config, "lora_r")
        values["target_modules"] = self.attribute(config, "lora_target_modules")
        for key, value in values.items():
            result.put(key, value, call.at, "keyword")
        return result

    def _parser(self, callee: Symbol, call: Record) -> Parser:
        classes = call.arguments[0] if call.arguments else call.get("dataclass_types", [])
        listed = classes if isinstance(classes, list) else [classes]
        self.parsers.append(Parser(None if callee.name == "ArgumentParser" else listed))
        return self.parsers[-1]

    def _dict_method(self, table: Record, name: str, call: Record) -> Any:
        match name, call.arguments:
            case "copy", []:
                return as_dict(table)
            case "update", sources:
                for source in (*sources, replace(call, arguments=[])):
                    table.update(source, self.certain)
            case (("get" | "pop" | "setdefault"), [str(key), *rest]) if is_constant(key):
                value = table.get(key, rest[0] if rest else None)
                if name == "pop":
                    self.remove(table, key)
                elif name == "setdefault" and rest and key not in table.fields:
                    self.store(table, key, rest[0] if table is self.environ else value, call.at)
                return value
            case (("pop" | "setdefault" | "clear"), _):
                table.forget()
        return HOLE

    def store(self, record: Record, key: Any, value: Any, at: Location) -> None:
        self._keep_for_trainers(record)
        if isinstance(key, str) and is_constant(key):
            # What is done to an object made on the same doubtful branch is as certain as the object.
            record.put(key, value, at, "attribute", self.certain or not record.certain)
        else:
            record.forget()

    def _keep_for_trainers(self, config: Record) -> None:
        """A sweep may change one config between runs. A trainer that has run keeps it as it was."""
        for trainer in self.starts:
            if trainer.get("args") is config:
                as_it_was = replace(config, fields=dict(config.fields))
                trainer.fields["args"] = replace(trainer.fields["args"], value=as_it_was)

    def remove(self, table: Record, key: Any) -> None:
        if not (isinstance(key, str) and is_constant(key)):
            table.forget()
        elif table is self.environ:
            table.put(key, None, None, "attribute", self.certain)
        elif self.certain:
            table.fields.pop(key, None)
        elif key in table.fields:
            table.fields[key] = replace(table.fields[key], certain=False)
