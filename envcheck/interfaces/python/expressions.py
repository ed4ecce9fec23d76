"""Guards, and the values that they rest on, kept as data until the environment is known.

An expression is None, a bool, a number, a string, or a sequence that starts with its operator:

    ref R               the object that a reference names
    offers R            whether that name is there
    imports R           whether importing it would succeed
    call R ARGS PAIRS   a call, with its keywords as pairs
    arg NAME            a parameter of the probe that is being worked out
    feature NAME        whether the run uses the feature, such as use_vllm
    model TYPE...       whether the run's model is of one of these types
    not E, and E..., or E..., if E E E, compare SIGN E E, tuple E..., item E NUMBER, attr E NAME

UNDECIDED depends on the environment in a way that is not understood, and RUNTIME on the run's data.
"""

from collections.abc import Iterator

from envcheck.interfaces.python.record import Expression

UNDECIDED = ("?",)
RUNTIME = ("runtime",)
OF_THE_RUN = ("runtime", "feature", "model")

# Substitution can double an expression at every branch; no real guard comes near this.
_LONGEST = 2500


def operator(expression: Expression) -> str | None:
    return expression[0] if isinstance(expression, tuple | list) and expression else None


def reference(expression: Expression) -> str | None:
    return expression[1] if operator(expression) == "ref" else None


def negation(expression: Expression) -> Expression:
    if operator(expression) is None:
        return not expression
    if expression in (UNDECIDED, RUNTIME):
        return expression
    return expression[1] if operator(expression) == "not" else ("not", expression)


def all_of(*parts: Expression) -> Expression:
    return _joined("and", parts, neutral=True)


def any_of(*parts: Expression) -> Expression:
    return _joined("or", parts, neutral=False)


def can_hold(guard: Expression) -> bool:
    """Whether some environment could show the guard to hold."""
    return guard is not False and UNDECIDED not in (guard if operator(guard) == "and" else [guard])


def choice(test: Expression, then: Expression, otherwise: Expression) -> Expression:
    if then == otherwise or operator(test) is None:
        return then if test else otherwise
    return test if test in (UNDECIDED, RUNTIME) else bounded(("if", test, then, otherwise))


def derived(expression: Expression, *operands: Expression) -> Expression:
    """`expression`, unless one of its operands already says that it cannot be worked out."""
    if UNDECIDED in operands:
        return UNDECIDED
    if any(operator(operand) in OF_THE_RUN for operand in operands):
        return RUNTIME
    return expression


def bounded(expression: Expression) -> Expression:
    return expression if operator(expression) is None or len(str(expression)) < _LONGEST else UNDECIDED


def references(expression: Expression) -> Iterator[str]:
    if isinstance(expression, tuple | list) and expression:
        if expression[0] in ("ref", "call", "imports", "offers") and ":" in str(expression[1]):
            yield expression[1]
        for part in expression:
            yield from references(part)


def _joined(word: str, parts: tuple[Expression, ...], *, neutral: bool) -> Expression:
    kept: list[Expression] = []
    for part in parts:
        if operator(part) is None:
            if bool(part) is not neutral:
                return not neutral
        else:
            kept += [each for each in (part[1:] if part[0] == word else [part]) if each not in kept]
    if not kept:
        return neutral
    return kept[0] if len(kept) == 1 else bounded((word, *kept))
