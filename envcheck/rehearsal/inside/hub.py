"""The Hub is never reached. What is not in its cache is asked of envcheck, and uploads are only recorded."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of

from . import events
from .settings import settings

_UPLOADS = (
    "create_repo", "create_branch", "create_commit", "create_tag", "upload_file", "upload_folder",
    "upload_large_folder", "delete_file", "delete_repo", "update_repo_settings",
)  # fmt: skip
_TESTED = "huggingface_hub 0.36 to 2.8"


class _Accepted(str):
    """Stands for whatever an upload returns: a URL, a commit, or the future of one."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return {"done": lambda: True, "result": lambda *_: self}.get(name, self)


def note_upload(*_: Any, **named: Any) -> Any:
    events.stand_in("Nothing was uploaded to the Hub, and no login was tried.", topic="hub")
    return _Accepted(named.get("repo_id") or "user/model")


@after_import("huggingface_hub.hf_api", tested=_TESTED)
def _record_uploads(module: Any) -> None:
    answers = dict.fromkeys(_UPLOADS, note_upload)
    answers["whoami"] = lambda *_, **__: {"name": "user", "orgs": []}
    for name, answer in answers.items():
        instead_of(module.HfApi, name)(answer)
        instead_of(module, name)(answer)


@after_import("huggingface_hub._login", tested=_TESTED)
def _record_logins(module: Any) -> None:
    instead_of(module, "login", "notebook_login", "interpreter_login")(note_upload)


@after_import("transformers.utils.hub", tested="transformers 4.49 to 5.27")
def _record_pushes(module: Any) -> None:
    instead_of(module.PushToHubMixin, "push_to_hub")(note_upload)


@after_import("huggingface_hub.file_download", tested=_TESTED)
def _ask_for_missing_models(module: Any) -> None:
    @instead_of(module, "hf_hub_download")
    def download(original: Any, repo_id: str, *args: Any, **kwargs: Any) -> Any:
        kind = kwargs.get("repo_type") or "model"
        _link_fetched(kind, repo_id, Path(kwargs.get("cache_dir") or module.constants.HF_HUB_CACHE))
        try:
            return original(repo_id, *args, **kwargs)
        except FileNotFoundError:  # often an optional file, so it counts only if the run then fails
            events.send("wanted", name=f"{kind}/{repo_id}", revision=kwargs.get("revision"))
            raise


@after_import("huggingface_hub._snapshot_download", tested=_TESTED)
def _ask_for_missing_snapshots(module: Any) -> None:
    @instead_of(module, "snapshot_download")
    def download(original: Any, repo_id: str, *args: Any, **kwargs: Any) -> Any:
        name = f"{kwargs.get('repo_type') or 'model'}/{repo_id}"
        if name in settings().fetched:
            return settings().fetched[name]
        try:
            return original(repo_id, *args, **kwargs)
        except FileNotFoundError:
            events.send("wanted", name=name, revision=kwargs.get("revision"))
            raise


def _link_fetched(kind: str, name: str, cache: Path) -> None:
    """Show a fetched repository in the cache that the script has chosen."""
    if snapshot := settings().fetched.get(f"{kind}/{name}"):
        repository = Path(snapshot).parents[1]
        link = cache / repository.name
        with suppress(OSError):
            cache.mkdir(parents=True, exist_ok=True)
            link.symlink_to(repository)
