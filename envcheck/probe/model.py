"""Find the config.json of the model that a run trains."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from envcheck.catalog.models import from_config, from_name
from envcheck.errors import InputError
from envcheck.records.facts import Facts, Model
from envcheck.records.run import GAP, Setting
from envcheck.text import read_text

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_TIMEOUT_S = 15


def find_model(facts: Facts, *, online: bool = False) -> Model | None:
    """From a folder, the Hugging Face cache, the Hub if `online`, or the bundled table, in that order."""
    setting = facts.run.settings.get("model") if facts.run else None
    if facts.run is None or setting is None or not (setting.certain and isinstance(setting.value, str)):
        return None
    name = setting.value
    if not setting.known:  # $HOME/models/Qwen2-7B still names a model, and $HOME/Qwen2-$SIZE does not
        return None if GAP in name.rstrip("/").rpartition("/")[2] else from_name(name)
    exported = {key: each.value for key, each in facts.run.variables.items() if isinstance(each.value, str)}
    for path in _config_files(setting, {**os.environ, **exported} if facts.site else None):
        if model := _parse(name, _text(path)):
            return model
    known = from_name(name)
    if online and _HUB_NAME.fullmatch(name):
        try:
            # The script's own variables are left out: it must not choose where the user's token goes.
            return _parse(name, _download(name, os.environ)) or known
        except InputError:
            if known is None:
                raise
    return known


def _config_files(model: Setting, variables: Mapping[str, str] | None) -> Iterator[Path]:
    """With no variables the facts are another machine's, and only what lies by the launch files counts."""
    name = model.value
    if variables is not None or not name.startswith(("/", "~")):
        folder = Path(os.path.expanduser(name))  # noqa: PTH111 - Path.expanduser raises for an unknown user
        yield folder / "config.json"
        if model.location:
            yield Path(model.location.file).parent / folder / "config.json"
    if variables is not None and _HUB_NAME.fullmatch(name):
        hub = (
            variables.get("HF_HUB_CACHE")
            or variables.get("HUGGINGFACE_HUB_CACHE")
            or _home(variables) / "hub"
        )
        repository = Path(hub) / f"models--{name.replace('/', '--')}"
        yield repository / "snapshots" / _text(repository / "refs" / "main").strip() / "config.json"


def _home(variables: Mapping[str, str]) -> Path:
    caches = variables.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(variables.get("HF_HOME") or f"{caches}/huggingface"))  # noqa: PTH111


def _text(path: Path) -> str:
    try:
        return read_text(path) if path.is_file() else ""
    except (OSError, ValueError):
        return ""


def _parse(name: str, text: str) -> Model | None:
    try:
        config = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return from_config(name, config) if isinstance(config, dict) and "model_type" in config else None


def _download(name: str, variables: Mapping[str, str]) -> str:
    import requests  # slow to import, and needed only here

    endpoint = (variables.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    stored = Path(variables.get("HF_TOKEN_PATH") or _home(variables) / "token")
    token = (variables.get("HF_TOKEN") or variables.get("HUGGING_FACE_HUB_TOKEN") or _text(stored)).strip()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    failure = f"cannot get the config.json of {name} from the Hub"
    try:
        response = requests.get(
            f"{endpoint}/{name}/resolve/main/config.json", headers=headers, timeout=_TIMEOUT_S
        )
    except (requests.RequestException, ValueError) as error:
        # Only its kind is told: the text of an error may quote the header.
        raise InputError(f"{failure} ({type(error).__name__}); check HF_ENDPOINT, or drop --online") from None
    if not response.ok:
        raise InputError(f"{failure} (HTTP {response.status_code}); a gated or private model needs HF_TOKEN")
    return response.text
