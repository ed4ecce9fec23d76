"""What a read or a call refers to, given the object whose method is running."""

from typing import NamedTuple

from envcheck.diagnose.import_proof.resolver import UNKNOWN, Found, Resolver
from envcheck.interfaces.python.record import split

ACCELERATOR = "accelerate.accelerator:Accelerator"
# The class of a trainer's `args`, which the source does not state. A subclass may have its own.
CONFIGS = {
    "trl.trainer.grpo_trainer.GRPOTrainer": "trl:GRPOConfig",
    "transformers.trainer.Trainer": "transformers:TrainingArguments",
}


class Body(NamedTuple):
    """A module's body, or a function's."""

    module: str  # "" for the steps of an entry point
    name: str = ""
    instance: str = ""  # a reference to the class of `self`

    def __str__(self) -> str:
        return f"{self.module}.{self.name}".rstrip(".")


def look_up(target: str, body: Body, resolver: Resolver) -> tuple[Found, Found]:
    """The class of the object that `target` is looked up on (or UNKNOWN), and the definition found."""
    module, name, path = split(target)
    if module not in ("self", "super"):
        # A missing name is reported at its import, which may be guarded, and not at each use.
        imported = resolver.resolve(f"{module}:{name}")
        found = UNKNOWN if imported.kind == "absent" else resolver.resolve(target)
        return UNKNOWN, found
    instance = resolver.resolve(body.instance) if body.instance else UNKNOWN
    lineage = resolver.lineage(instance)
    classes = list(map(str, lineage))
    if module == "super":
        here = f"{body.module}.{body.name.partition('.')[0]}"
        lineage = lineage[classes.index(here) + 1 :] if here in classes else []
    elif path[0] == "args" and not is_trainer(lineage):
        return UNKNOWN, UNKNOWN  # the reader takes any variable of that name for a trainer's
    elif len(path) == 2 and is_trainer(lineage):
        held = {"accelerator": ACCELERATOR, "args": CONFIGS.get(str(instance))}.get(path[0])
        if held:
            instance, path = resolver.resolve(held), path[1:]
            lineage = resolver.lineage(instance)
    return instance, resolver.attributes(resolver.member(lineage, path[0]), path[1:])


def is_trainer(lineage: list[Found]) -> bool:
    return any(str(owner) == "transformers.trainer.Trainer" for owner in lineage)
