"""The script gets placeholders for the user's credentials."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from envcheck.errors import InputError
from envcheck.secrets import HIDDEN, is_secret, redact
from envcheck.text import read_named_file

PLACEHOLDER = "placeholder"
_IN_HOME = (
    ".aws", ".azure", ".config/gcloud", ".config/gh", ".docker", ".git-credentials", ".gnupg", ".kaggle",
    ".kube", ".modelscope/credentials", ".netrc", ".pypirc", ".ssh", ".swanlab",
)  # fmt: skip


def without_credentials(variables: Mapping[str, str]) -> dict[str, str]:
    safe = {
        name: PLACEHOLDER if is_secret(name, value) else _with_placeholders(value)
        for name, value in variables.items()
    }
    if os.path.exists(_hub_home() / "token"):  # noqa: PTH110 - never raises
        safe.setdefault("HF_TOKEN", PLACEHOLDER)  # token=True refuses to go on without one
    return safe


def credential_files() -> list[str]:
    hub = [_hub_home() / "token", _hub_home() / "stored_tokens"]
    named = [os.environ.get(name) for name in ("HF_TOKEN_PATH", "GOOGLE_APPLICATION_CREDENTIALS", "NETRC")]
    return [*map(str, hub), *(str(Path.home() / name) for name in _IN_HOME), *filter(None, named)]


def dotenv_files(folder: Path) -> dict[str, str]:
    """The project's .env files as the script is to see them. They hold settings too, so they stay."""
    files = {}
    for path in folder.glob(".env*"):
        with suppress(InputError):
            text = read_named_file(path)
            if _with_placeholders(text) != text:
                files[str(path)] = _with_placeholders(text)
    return files


def _with_placeholders(text: str) -> str:
    hidden = redact(text)
    return text if hidden == text else hidden.replace(HIDDEN, PLACEHOLDER)


def _hub_home() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("HF_HOME") or Path(cache, "huggingface"))
