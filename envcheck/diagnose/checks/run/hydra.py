"""Hydra's `+key=value`, against verl's config and the classes that are built from it."""

from collections.abc import Iterator

from envcheck.catalog.options import schema
from envcheck.diagnose.checks.run.options import target_fields
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, run_check

# The tables that every run turns into objects.
_BUILT = ("actor_rollout_ref.actor.", "actor_rollout_ref.rollout.", "actor_rollout_ref.model.")


@run_check
def added_twice(settings: RunView) -> Iterator[Fault]:
    known = schema(settings.facts)
    for name, setting in settings.run.options.items():
        if known is None or setting.prefix != "+" or isinstance(setting.value, list | dict):
            continue
        default = known.options.get(name, {}).get("default")
        # Hydra lets + fill a key that is null or mandatory, and a reference may come to null.
        if default not in (None, "???") and "${" not in str(default):
            settings.certain = setting.certain and known.exact
            yield settings.fault(setting.location, key=name, name=name)


@run_check
def added_stranger(settings: RunView) -> Iterator[Fault]:
    for name, setting in settings.run.options.items():
        if setting.prefix.startswith("+") and name.startswith(_BUILT):
            parent, _, word = name.rpartition(".")
            fields = target_fields(settings.facts, name)
            if fields and fields.has(word) is False and f"{parent}._target_" not in settings.run.options:
                settings.certain = setting.certain and fields.exact
                yield settings.fault(setting.location, key=name, name=name, parent=parent, word=word)
