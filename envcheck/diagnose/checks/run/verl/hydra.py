"""Hydra's overrides, against verl's config and the classes that are built from it."""

from collections.abc import Iterator

from envcheck.catalog.options import schema
from envcheck.catalog.vocabulary import Vocabulary, vocabulary
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, run_check
from envcheck.records.facts import Facts
from envcheck.records.run import Run

# The tables that every run turns into objects.
_BUILT = ("actor_rollout_ref.actor.", "actor_rollout_ref.rollout.", "actor_rollout_ref.model.")


@run_check
def added_twice(view: RunView) -> Iterator[Fault]:
    known = schema(view.facts)
    for name, setting in view.run.options.items():
        if known is None or setting.prefix != "+" or isinstance(setting.value, list | dict):
            continue
        default = known.options.get(name, {}).get("default")
        # Hydra lets + fill a key that is null or mandatory, and a reference may come to null.
        if default not in (None, "???") and "${" not in str(default):
            view.certain = setting.certain and known.exact
            yield view.fault(setting.location, key=name, name=name)


@run_check
def added_stranger(view: RunView) -> Iterator[Fault]:
    for name, setting in view.run.options.items():
        if setting.prefix.startswith("+") and name.startswith(_BUILT):
            parent, _, word = name.rpartition(".")
            fields = target_fields(view.facts, name)
            if fields and fields.has(word) is False and f"{parent}._target_" not in view.run.options:
                view.certain = setting.certain and fields.exact
                yield view.fault(setting.location, key=name, name=name, parent=parent, word=word)


def takes(run: Run, name: str, known: Vocabulary) -> bool:
    if name.startswith(("hydra.", "hydra/")) or "@" in name:
        return True
    if any(each.startswith(f"{name}.") for each in known.options):
        return True
    parents = [name[:end] for end, letter in enumerate(name) if letter == "."]
    # Under a list, a reference to another table, or a table that the command adds, we cannot tell.
    defaults = [known.options[parent].get("default", "${") for parent in parents if parent in known.options]
    opaque = any(isinstance(default, list) or "${" in str(default) for default in defaults)
    return opaque or any(parent in run.options for parent in parents)


def megatron_switch(facts: Facts, name: str) -> str | None:
    switches = {
        "ppo_trainer megatron": "model_engine=megatron",
        "ppo_megatron_trainer": "--config-name=ppo_megatron_trainer",
    }
    configs = {switch: vocabulary(facts, "verl", entry) for entry, switch in switches.items()}
    return next((switch for switch, config in configs.items() if config and config.has(name)), None)


def target_fields(facts: Facts, name: str) -> Vocabulary | None:
    """The fields of the class that verl builds from the table that holds this key."""
    known = schema(facts)
    target = known.options.get(f"{name.rpartition('.')[0]}._target_", {}).get("default") if known else None
    return vocabulary(facts, "verl", target) if target else None
