"""The steps that an entry point is written in.

References and guards are those of interfaces/python. Two more guards serve only here: ("has", FEATURE), for
a feature of the catalog, and ("set", OPTION, VALUE), for an option of the run.
"""

from envcheck.interfaces.python.record import Arguments, Expression, Step

USES_VLLM = ("feature", "use_vllm")


def imports(*targets: str, guard: Expression = True) -> list[Step]:
    """Import each target, in the releases that have it."""
    return [Step("import", target, ("and", ("offers", target), guard)) for target in targets]


def calls(*targets: str, guard: Expression = True) -> list[Step]:
    """Import each class or function, and call it with arguments that are not known."""
    unknown = Arguments(0, (), whole=False)
    return [*imports(*targets, guard=guard), *(Step("call", target, guard, unknown) for target in targets)]
