"""Parse a module without the bodies of its functions, which are nine tenths of the work."""

import ast
import re

from envcheck.interfaces.python.scope import is_probe
from envcheck.python_syntax import parse_python

_TEXT = re.compile(
    r'''"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""'''
    r"""|'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''"""
    r'''|"[^"\\\n]*(?:\\.[^"\\\n]*)*"'''
    r"""|'[^'\\\n]*(?:\\.[^'\\\n]*)*'"""
    r"|#[^\n]*",
    re.DOTALL,
)
# The head runs over deeper lines and closing brackets to the first that ends in a colon.
_FUNCTION = re.compile(
    r"^(?P<head>(?P<indent> *)(?:async )?def (?P<name>\w+)(?:.*\n(?=(?P=indent)[ )\]]| *\n))*?.*:) *\n"
    r"(?:(?P=indent) .*\n| *\n)+",
    re.MULTILINE,
)
_TAKES_SELF = re.compile(r"^ +[\w ]+\(\s*self\b")


def parse(source: str) -> ast.Module | None:
    """None if this Python cannot parse it, as happens with newer syntax."""
    try:
        return parse_python(source)
    except SyntaxError:
        return None


def parse_outline(source: str) -> ast.Module | None:
    """Only probes and `__getattr__` keep their bodies, and most methods lose their names."""
    code = _TEXT.sub(_without_prose, source + "\n")
    return parse(_FUNCTION.sub(_head_only, code)) or parse(source)


def _without_prose(match: re.Match[str]) -> str:
    text = match[0]
    if text.startswith("#"):
        return ""
    return '""' if "\n" in text else text


def _head_only(match: re.Match[str]) -> str:
    indent, name = match["indent"], match["name"]
    if name == "__getattr__" or (not indent and is_probe(name)):
        return match[0]
    # Without the type of its receiver, no call to an instance's method could be matched to it.
    if name not in ("__init__", "__new__") and _TAKES_SELF.search(match["head"]):
        return f"{indent}def _(): ...\n"
    return f"{match['head']} ...\n"
