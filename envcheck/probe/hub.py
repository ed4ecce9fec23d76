"""A model's config.json from the Hub's cache or from the Hub, by huggingface_hub's conventions."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from string import Template
from urllib.parse import quote

from envcheck.errors import InputError
from envcheck.text import read_text

_TIMEOUT_S = 15
_TRUE = ("1", "ON", "YES", "TRUE")
# By the X-Error-Code header, else by the status.
_CAUSES = {
    "RevisionNotFound": "it has no such revision",
    "EntryNotFound": "it has no config.json",
    "GatedRepo": "it is gated: accept its terms on the Hub, and set HF_TOKEN",
    "RepoNotFound": "there is no such model, or it is private and needs HF_TOKEN",
    401: "a gated or private model needs a valid HF_TOKEN",
    403: "your HF_TOKEN has no access to it",
    404: "there is no such model or revision",
    429: "too many requests were made; try again later",
}


def cached_configs(name: str, revision: str, variables: Mapping[str, str]) -> list[Path]:
    own = variables.get("HF_HUB_CACHE") or variables.get("HUGGINGFACE_HUB_CACHE")
    caches = [_expanded(own, variables) if own else _home(variables) / "hub"]
    if older := variables.get("TRANSFORMERS_CACHE"):  # transformers 4 prefers it
        caches.insert(0, _expanded(older, variables))
    repositories = (cache / f"models--{name.replace('/', '--')}" for cache in caches)
    return [
        one / "snapshots" / (text_of(one / "refs" / revision).strip() or revision) / "config.json"
        for one in repositories
    ]


def download_config(name: str, revision: str, variables: Mapping[str, str]) -> str:
    """Raises InputError with the cause."""
    import requests  # slow to import, and needed only here
    from requests.adapters import HTTPAdapter, Retry

    failure = f"cannot get the config.json of {name} from the Hub"
    if (variables.get("HF_HUB_OFFLINE") or variables.get("TRANSFORMERS_OFFLINE") or "").upper() in _TRUE:
        raise InputError(
            f"{failure}: HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set; unset it, or drop --online"
        )
    endpoint = (variables.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    url = f"{endpoint}/{name}/resolve/{quote(revision, safe='')}/config.json"
    headers = {"Authorization": f"Bearer {token}"} if (token := _token(variables)) else {}
    statuses = (429, 500, 502, 503, 504)
    retry = Retry(
        2,
        backoff_factor=0.5,
        status_forcelist=statuses,
        raise_on_status=False,
        respect_retry_after_header=False,
    )
    try:
        with requests.Session() as session:
            session.mount(endpoint, HTTPAdapter(max_retries=retry))
            response = session.get(url, headers=headers, timeout=_TIMEOUT_S)
    except (requests.RequestException, ValueError) as error:
        # Only its kind is told: the text of an error may quote the header.
        raise InputError(f"{failure} ({type(error).__name__}); check HF_ENDPOINT, or drop --online") from None
    if not response.ok:
        by_status = _CAUSES.get(response.status_code, "the Hub has a fault; try again later")
        cause = _CAUSES.get(response.headers.get("X-Error-Code", ""), by_status)
        raise InputError(f"{failure} (HTTP {response.status_code}); {cause}")
    return response.text


def text_of(path: Path) -> str:
    """Empty if it cannot be read."""
    with suppress(OSError, ValueError):
        if path.is_file():
            return read_text(path)
    return ""


def _token(variables: Mapping[str, str]) -> str:
    if variables.get("HF_HUB_DISABLE_IMPLICIT_TOKEN", "").upper() in _TRUE:
        return ""
    named = variables.get("HF_TOKEN_PATH")
    stored = _expanded(named, variables) if named else _home(variables) / "token"
    return (variables.get("HF_TOKEN") or variables.get("HUGGING_FACE_HUB_TOKEN") or text_of(stored)).strip()


def _home(variables: Mapping[str, str]) -> Path:
    caches = variables.get("XDG_CACHE_HOME") or "~/.cache"
    return _expanded(variables.get("HF_HOME") or f"{caches}/huggingface", variables)


def _expanded(path: str, variables: Mapping[str, str]) -> Path:
    return Path(Template(os.path.expanduser(path)).safe_substitute(variables))  # noqa: PTH111 - never raises
