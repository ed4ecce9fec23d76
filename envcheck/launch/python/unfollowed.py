"""What a script does that its interpreter does not follow, and that may change or start a run."""

import ast
import builtins
import re
import sys
from collections.abc import Container, Iterator

from envcheck.catalog.frameworks import frameworks
from envcheck.launch.python.objects import Record, Symbol, is_dict
from envcheck.records.run import Location, Unread
from envcheck.shell.command import LAUNCH_IN_TEXT

_LIBRARIES = {
    *("transformers", "peft", "vllm", "accelerate", "deepspeed", "torch", "datasets"),
    *(framework.import_name for framework in frameworks()),
    *sys.stdlib_module_names,
}
_STARTS_PROCESS = re.compile(r"subprocess\.\w+|os\.(?:system|popen|exec\w+|spawn\w+)")
# Going by its name, a function that is out of sight changes what it is given.
_CHANGES = re.compile(r"(?:^|_)(?:apply|update|override|merge|patch|adjust|modify|tweak|fix|scale|configure)")
_SETS_UP_GRPO = ("GRPOConfig", "GRPOTrainer")


def is_library(module: str) -> bool:
    """Such a module is never followed, even in a checkout of its own."""
    return module.partition(".")[0] in _LIBRARIES


def of_call(callee: Symbol, call: Record) -> Iterator[Unread]:
    """For a function that is out of sight. The settings that it may change are put in doubt."""
    if _STARTS_PROCESS.fullmatch(callee.path):
        command = [*call.arguments, call.get("args")][0]
        words = command if isinstance(command, list) else [command]
        text = " ".join(word if isinstance(word, str) else "python" for word in words)
        if LAUNCH_IN_TEXT.search(text):
            yield Unread(call.at, f"What {callee.path} starts was not read.", hides_a_run=True)
    elif callee.path == "exec":
        yield Unread(call.at, "The code that exec runs was not read.", hides_a_run=True)
    elif not (is_library(callee.path) or hasattr(builtins, callee.path)) and _CHANGES.search(callee.name):
        given = (*call.arguments, *(each.value for each in call.fields.values()))
        changed = [each for each in given if isinstance(each, Record) and _holds_settings(each)]
        for record in changed:
            record.doubt()
        if changed:
            yield Unread(
                call.at, f"{callee.name} was not found, and may change the settings that it is given."
            )


def of_script(tree: ast.Module, entered: Container[ast.AST], file: str) -> Iterator[Unread]:
    """A GRPO run that is set up in a function, a lambda or a comprehension that was never entered."""
    pending: list[tuple[ast.AST, bool]] = [(tree, True)]
    while pending:
        node, followed = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            followed = node in entered
        elif isinstance(node, ast.Lambda | ast.ListComp | ast.DictComp | ast.GeneratorExp):
            followed = False
        elif isinstance(node, ast.Call) and not followed and (name := _called(node)) in _SETS_UP_GRPO:
            what = f"Reading did not reach this {name}, which the script may use."
            yield Unread(Location(file, node.lineno), what, hides_a_run=True)
            return
        pending += ((child, followed) for child in reversed(list(ast.iter_child_nodes(node))))


def _holds_settings(record: Record) -> bool:
    if record.made_by is None:
        return bool(record.own_class or (is_dict(record) and record.fields))
    return record.made_by.name.endswith(("Config", "Arguments", "Namespace"))


def _called(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")
