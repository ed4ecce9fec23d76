"""A run's options by the names that a framework's file gives them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from envcheck.catalog.frameworks import Framework, framework_named
from envcheck.catalog.options import first_option, option
from envcheck.records.facts import Facts
from envcheck.records.run import Run, Setting

Derived = dict[str, Setting | None]

# Hydra's mark for a value that has to be given.
_MANDATORY = "???"
# TRL's file names the options of transformers' Trainer, which any script may take.
_TRAINER_NAMES = "trl"


class Lookup:
    def __init__(self, facts: Facts, framework: Framework | None) -> None:
        self.facts = facts
        base = framework_named(framework.built_on if framework else _TRAINER_NAMES)
        self.names: dict[str, list[str]] = {}
        for each in filter(None, (base, framework)):
            for key, names in each.settings.items():
                self.names.setdefault(key, []).extend(names)

    def first(self, key: str) -> Setting | None:
        """The option behind a setting, whatever its value."""
        return first_option(self.facts, self.names.get(key, ()))

    def with_values(self) -> Derived:
        """Each setting whose option has a value, which is taken as it is."""
        found = {key: self.first(key) for key in self.names}
        return {key: each for key, each in found.items() if each and each.value not in (None, _MANDATORY, "")}

    def option(self, name: str) -> Setting | None:
        return option(self.facts, name)

    def any_on(self, names: Iterable[str]) -> Setting | None:
        """True if one of these options is on, unknown if one is unknown, and else false."""
        found = [each for name in names if (each := self.option(name))]
        return converted(max(found, key=lambda each: (bool(each.value), not each.known), default=None), bool)


def converted(setting: Setting | None, convert: Callable[[Any], Any]) -> Setting | None:
    if setting is None or setting.value == _MANDATORY:
        return None
    return replace(setting, value=convert(setting.value)) if setting.known else setting


def product(per_node: Setting | None, nodes: Setting | None) -> Setting | None:
    if per_node and nodes and all(each.known and type(each.value) is int for each in (per_node, nodes)):
        return replace(
            per_node, value=per_node.value * nodes.value, certain=per_node.certain and nodes.certain
        )
    return None


def built_in(run: Run, value: Any) -> Setting | None:
    """What the framework's code does when no option says otherwise."""
    return Setting("", value, certain=run.options_whole) if run.options_whole or run.open_ended else None
