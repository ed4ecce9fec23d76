"""The flags of `vllm serve`, read from the files that build its parser."""

import ast
import re

from envcheck.interfaces.files import PackageFiles
from envcheck.interfaces.options.flags import flags
from envcheck.interfaces.options.option import Table, parse

# The server's own parser has moved between folders. `api_server` is what `python -m` starts.
_PARSERS = re.compile(r"vllm/(engine/arg_utils|entrypoints/(cli/serve|(\w+/)?(cli_args|api_server)))\.py")
_SWITCH = re.compile(r"(enable|disable)_(.+)")


def serve_flags(files: PackageFiles) -> Table | None:
    """By name, as `flags` gives them, with no defaults. None if the engine's flags cannot be read."""
    names: set[str] = set()
    for name in filter(_PARSERS.fullmatch, files.names("vllm")):
        module = parse(files, name)
        if not module.body:
            return None
        names.update(flags(module), _frontend_fields(module))
    if "tensor_parallel_size" not in names:
        return None
    if _pairs_switches(files):
        switches = filter(None, map(_SWITCH.fullmatch, list(names)))
        names.update(f"{word}_{each[2]}" for each in switches for word in ("enable", "disable"))
    # Older releases add --config in vllm/scripts.py, among the flags of other commands.
    return {name: {} for name in sorted({*names, "config", "help"}) if name}


def _frontend_fields(module: ast.Module) -> list[str]:
    """Each field of these classes becomes a flag."""
    return [
        ast.unparse(field.target)
        for node in module.body
        if isinstance(node, ast.ClassDef) and node.name.endswith("FrontendArgs")
        for field in node.body
        if isinstance(field, ast.AnnAssign)
    ]


def _pairs_switches(files: PackageFiles) -> bool:
    """Whether the parser takes --disable-x wherever it has --enable-x, and the reverse."""
    name = "vllm/utils/argparse_utils.py"
    return files.exists(name) and b"class EnableDisableAction" in files.read(name)
