"""A user's scripts as a Source, so that their classes and functions are followed like any others."""

from collections.abc import Mapping, Sequence
from functools import cache

from envcheck.interfaces.python.expressions import RUNTIME
from envcheck.interfaces.python.record import (
    ABSENT,
    ANY,
    MODULE,
    OPAQUE,
    Arguments,
    Definition,
    Step,
    split,
    top,
)
from envcheck.interfaces.python.scope import COVERED, SCRIPTS
from envcheck.interfaces.python.summary import Summary, summarise


class ScriptSource:
    """The first script is the module `__main__.0`, and so on."""

    def __init__(self, scripts: Mapping[str, str]) -> None:
        modules = (f"{SCRIPTS}.{number}" for number in range(len(scripts)))
        self._texts = dict(zip(modules, scripts.values(), strict=True))

    def definition(self, module: str, name: str) -> Definition:
        found = self._summary(module).definitions
        owner, is_member, _ = name.partition(".")
        if name in found or not name:
            return found.get(name, MODULE)
        return found.get(f"{owner}.{ANY}", ABSENT) if is_member else OPAQUE

    def steps(self, module: str, name: str) -> Sequence[Step]:
        summary = self._summary(module)
        steps = list(filter(_is_judged, summary.steps.get(name, ())))
        if not name:  # a trainer may call what the script defines and never calls itself
            for defined, definition in summary.definitions.items():
                if "." not in defined and definition.kind in ("function", "class"):
                    steps.append(Step("call", f"{module}:{defined}", RUNTIME, Arguments(0, (), whole=False)))
        return steps

    def _summary(self, module: str) -> Summary:
        return _summarised(self._texts.get(module, ""), module)


_summarised = cache(summarise)


def _is_judged(step: Step) -> bool:
    """False for two kinds of step that the proof leaves alone.

    An import of a package that is not covered may find a file beside the script. The arguments of a
    config class are judged by the checks on options.
    """
    _, name, attributes = split(step.target)
    if top(step.target) in ("trl", "transformers") and step.action == "call":
        return not [name, *attributes][-1].endswith(("Config", "Arguments"))
    return step.action != "import" or top(step.target) in COVERED
