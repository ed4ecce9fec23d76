"""The models that transformers, vLLM and SGLang know, from the tables in their source."""

import ast
import re
from collections.abc import Iterable, Iterator

from envcheck.interfaces.files import PackageFiles
from envcheck.interfaces.options.option import Table, parse

# vLLM also lists models that it has dropped, or that need a plugin.
_VLLM_TABLE = re.compile(r"_(?!PREVIOUSLY|OOT|ROCM)\w*MODELS?")
_SGLANG_ENTRIES = re.compile(rb"^ *EntryClass(?:: .*)? = (\[[^\]]*\]|\([^)]*\)|\w+)", re.MULTILINE)


def model_types(files: PackageFiles) -> Table:
    names = [f"transformers/models/auto/{name}.py" for name in ("configuration_auto", "auto_mappings")]
    return _keys(files, names, re.compile("CONFIG_MAPPING_NAMES"))


def architectures(files: PackageFiles) -> Table:
    names = [f"vllm/model_executor/models/{name}.py" for name in ("registry", "__init__")]
    return _keys(files, names, _VLLM_TABLE)


def sglang_architectures(files: PackageFiles) -> Table:
    """SGLang imports each file in its folder of models, and registers the classes that `EntryClass` names."""
    sources = (files.read(name) for name in files.names("sglang/srt/models") if name.endswith(".py"))
    entries = (re.sub(rb"#.*", b"", entry) for source in sources for entry in _SGLANG_ENTRIES.findall(source))
    return {name.decode(): {} for entry in entries for name in re.findall(rb"\w+", entry)}


def _keys(files: PackageFiles, names: Iterable[str], variable: re.Pattern[str]) -> Table:
    return {
        key.value: {}
        for name in names
        for statement in parse(files, name).body
        if variable.fullmatch(_subject(statement))
        for key in _key_nodes(statement)
        if isinstance(key, ast.Constant) and isinstance(key.value, str)
    }


def _subject(statement: ast.stmt) -> str:
    """The variable that a statement assigns or updates."""
    match statement:
        case (
            ast.Assign(targets=[ast.Name(id=name)])
            | ast.AnnAssign(target=ast.Name(id=name))
            | ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="update")))
        ):
            return name
    return ""


def _key_nodes(statement: ast.stmt) -> Iterator[ast.expr | None]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Dict):
            yield from node.keys
        elif isinstance(node, ast.List):
            yield from (pair.elts[0] for pair in node.elts if isinstance(pair, ast.Tuple) and pair.elts)
