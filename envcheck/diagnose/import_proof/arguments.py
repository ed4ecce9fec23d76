"""Whether a call fits the function that it reaches."""

from envcheck.diagnose.import_proof.members import Body
from envcheck.diagnose.import_proof.resolver import UNKNOWN, Found, Resolver
from envcheck.interfaces.python.record import Arguments, Signature, Step


def argument_error(
    step: Step, body: Body, function: Found, instance: Found, resolver: Resolver
) -> str | None:
    """What is wrong, worded to follow the function's name; None if nothing provably is."""
    given = _given(step, body, function, resolver)
    if given is None or not function.definition.signature:
        return None
    if "." in function.name and instance is UNKNOWN:  # called through its class, perhaps with `self`
        given = given._replace(positional=0, whole=False)
    signature = Signature(*function.definition.signature)

    unknown = [
        name for name in given.keywords if name not in (*signature.positional, *signature.keyword_only)
    ]
    if unknown and not signature.more_keywords:
        return f"takes no `{unknown[0]}`"
    most = len(signature.positional)
    if given.positional > most and not signature.more_positional:
        return f"takes {most} positional argument{'' if most == 1 else 's'}, not {given.positional}"
    named = (*signature.positional[: given.positional], *given.keywords)
    missing = [name for name in signature.required if name not in named]
    return f"requires `{missing[0]}`" if missing and given.whole else None


def _given(step: Step, body: Body, function: Found, resolver: Resolver) -> Arguments | None:
    if step.arguments:
        return Arguments(*step.arguments)
    if not step.target.startswith("self:"):
        return None
    # A method that is handed on as a callback will be called as its own class defines it.
    owner, method = body.name.partition(".")[0], function.name.partition(".")[2]
    own = resolver.own(body.module, f"{owner}.{method}").definition.signature
    return Arguments(len(Signature(*own).positional), (), whole=False) if own else None
