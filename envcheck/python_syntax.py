"""A user's Python as a tree."""

import ast
import re
import warnings

# A tree takes about a kilobyte for each item of a literal, however short. A long string costs nothing.
_MAX_ITEMS = 50_000
TOO_LONG = f"it has over {_MAX_ITEMS:,} lines and commas. Keep data in a file of its own"

_F_STRING = re.compile(r"""\b[rR]?[fF][rR]?(["'])(?:\{[^{}\n]{0,200}\}|\\.|(?!\1)[^{\\\n]){1,1000}\1""")
_QUOTING_FIELD = re.compile(r"""\{[^{}"'\\]*["'\\][^{}]*\}""")
# From 3.12: `type Name = ...`, and type parameters after the name of a function or a class.
_TYPE_ALIAS = re.compile(r"^([ \t]*)type (\w+)(?:\[[^=\n]{0,200}\])?(?= *=)", re.MULTILINE)
_TYPE_PARAMETERS = re.compile(r"^([ \t]*(?:(?:async )?def|class) \w+)\[[^\n]{1,200}?\](?=[(:])", re.MULTILINE)


def parse_python(text: str) -> ast.Module:
    """Raises SyntaxError, and nothing else."""
    if is_too_long(text):
        raise SyntaxError(TOO_LONG)
    try:
        return _parse(text)
    except SyntaxError:
        # From 3.12 an f-string's field may hold its own quotes, and envcheck may run on an older Python.
        plainer = _F_STRING.sub(lambda found: _QUOTING_FIELD.sub("{...}", found[0]), text)
        plainer = _TYPE_PARAMETERS.sub(r"\1", _TYPE_ALIAS.sub(r"\1\2", plainer))
        if plainer == text:
            raise
        return _parse(plainer)


def is_too_long(code: str) -> bool:
    return code.count("\n") + code.count(",") > _MAX_ITEMS


def unreadable(name: object, error: SyntaxError) -> str:
    if error.lineno:
        return f"{name}:{error.lineno} is not valid Python: {error.msg}"
    return f"{name} cannot be read as Python: {error.msg}"


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # invalid escapes in the user's strings
        try:
            return ast.parse(text)
        except (RecursionError, MemoryError) as error:
            raise SyntaxError("it is nested too deeply") from error
        except ValueError as error:
            raise SyntaxError(str(error)) from error
