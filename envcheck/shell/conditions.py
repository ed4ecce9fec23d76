"""`test`, `[` and `[[`: true, false, or None if only running would tell."""

import operator
from collections.abc import Sequence

from envcheck.shell.expansion import matches
from envcheck.shell.values import is_blank, is_known, is_unset, number

_NUMERIC = {
    "-eq": operator.eq,
    "-ne": operator.ne,
    "-lt": operator.lt,
    "-le": operator.le,
    "-gt": operator.gt,
    "-ge": operator.ge,
}


def holds(tokens: Sequence[str], *, patterns: bool) -> bool | None:
    """With `patterns`, as in `[[`, the right side of == is a glob."""
    if "(" in tokens:
        return None
    for connectives, decisive in ((("||", "-o"), True), (("&&", "-a"), False)):
        for index, token in enumerate(tokens[1:-1], 1):
            if token in connectives:
                sides = [holds(side, patterns=patterns) for side in (tokens[:index], tokens[index + 1 :])]
                if decisive in sides:
                    return decisive
                return None if None in sides else not decisive
    match tokens:
        case ["!", *rest] if rest:
            return negated(holds(rest, patterns=patterns))
        case ["-z", text]:
            return _is_empty(text)
        case ["-n", text] | [text]:
            return negated(_is_empty(text))
        case [left, ("=" | "==" | "!=") as relation, right] if is_known(left + right):
            equal = matches(left, right) if patterns else left == right
            return negated(equal) if relation == "!=" else equal
        case [left, relation, right] if relation in _NUMERIC:
            if isinstance(number(left), int) and isinstance(number(right), int):
                return bool(_NUMERIC[relation](int(left), int(right)))
    return None


def negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def _is_empty(text: str) -> bool | None:
    if not text or is_unset(text):
        return True
    return None if is_blank(text) else False
