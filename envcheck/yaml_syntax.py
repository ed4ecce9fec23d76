"""A user's YAML as a tree."""

import re

import yaml

from envcheck.errors import InputError

# PyYAML's scanner takes quadratic time to reach the end of Python's stack.
_DEEP = re.compile(r"(?:[\[{] ?){100}")
# An alias or a tag in PyYAML's message may be a password that starts with * or !.
_QUOTED_TEXT = re.compile(r""" (?:'[^' <]{3,}'|"[^" ]{3,}")""")


def parse_yaml(text: str, name: str, *, expected: str = "YAML") -> yaml.Node | None:
    """Nodes keep their lines, and an alias stays one node however often it is used.

    The InputError gives the line but none of its text, which may hold a secret.
    """
    if _DEEP.search(text):
        raise InputError(f"{name} is nested too deeply")
    try:
        root: yaml.Node | None = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        # A quote that is left open is only noticed at the end of the file.
        mark = error.context_mark if "quoted scalar" in (error.context or "") else error.problem_mark
        place = f"{name}:{mark.line + 1}" if mark else name
        problem = _QUOTED_TEXT.sub("", error.problem or "")
        raise InputError(f"{place} is not valid {expected}: {problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{name} is not valid {expected}: it holds a control character") from None
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply") from error
    return root
