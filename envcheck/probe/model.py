"""Find the config.json of the model that a run trains."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from envcheck.catalog.models import from_config, from_name
from envcheck.errors import InputError
from envcheck.probe.hub import cached_configs, download_config, text_of
from envcheck.records.facts import Facts, Model
from envcheck.records.run import GAP, Run, Setting

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


def find_model(facts: Facts, *, online: bool = False) -> Model | None:
    """From a folder, the Hugging Face cache, the Hub if `online`, or the bundled table, in that order."""
    setting = facts.run.settings.get("model") if facts.run else None
    if facts.run is None or setting is None or not (setting.certain and isinstance(setting.value, str)):
        return None
    name = setting.value
    if not setting.known:  # $HOME/models/Qwen2-7B still names a model, and $HOME/Qwen2-$SIZE does not
        return None if GAP in name.rstrip("/").rpartition("/")[2] else from_name(name)
    revision = _revision(facts.run)
    exported = {key: each.value for key, each in facts.run.variables.items() if isinstance(each.value, str)}
    for path in _config_files(setting, revision, {**os.environ, **exported} if facts.site else None):
        if model := _parse(name, text_of(path)):
            return model
    known = from_name(name)
    if online and _HUB_NAME.fullmatch(name):
        try:
            # The script's own variables are left out: it must not choose where the user's token goes.
            return _parse(name, download_config(name, revision, os.environ)) or known
        except InputError:
            if known is None:
                raise
    return known


def _revision(run: Run) -> str:
    given = (
        run.options.get("model_revision"),
        *(load.keywords.get("revision") for load in run.policy_loads[:1]),
    )
    return next((one.value for one in given if one and one.known and isinstance(one.value, str)), "main")


def _config_files(model: Setting, revision: str, variables: Mapping[str, str] | None) -> Iterator[Path]:
    """With no variables the facts are another machine's, and only what lies by the launch files counts."""
    name = model.value
    if variables is not None or not name.startswith(("/", "~")):
        folder = Path(os.path.expanduser(name))  # noqa: PTH111 - Path.expanduser raises for an unknown user
        yield folder / "config.json"
        if model.location:
            yield Path(model.location.file).parent / folder / "config.json"
    if variables is not None and _HUB_NAME.fullmatch(name):
        yield from cached_configs(name, revision, variables)


def _parse(name: str, text: str) -> Model | None:
    try:
        config = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return from_config(name, config) if isinstance(config, dict) and "model_type" in config else None
