"""Run the uv that is installed with envcheck, with the user's index settings and none of their others."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from envcheck.errors import InputError
from envcheck.uv_config import index_settings

# They would add to the request or redirect the install. Index, cache and certificate settings are honoured.
_REDIRECTING = re.compile(
    r"VIRTUAL_ENV|CONDA_PREFIX|UV_(PYTHON|SYSTEM_PYTHON|CONSTRAINT|OVERRIDE|EXCLUDE|EXCLUDE_NEWER|RESOLUTION"
    r"|PRERELEASE|TORCH_BACKEND|NO_BUILD|NO_BINARY|NO_VERIFY_HASHES|NO_CONFIG|CONFIG_FILE|WORKING_DIR|PROJECT)"
)
_URL = re.compile(r"\b(?:https?|file)://(?:[^/\s\"]*@)?([^/\s`\"')]*)[^\s`\"')]*")
_PUBLIC_HOSTS = {"pypi.org", "files.pythonhosted.org", "download.pytorch.org", "github.com"}


def run_uv(
    arguments: Sequence[str], folder: Path, settings: Mapping[str, Any] | None = None
) -> subprocess.CompletedProcess[str]:
    """`settings` are further keys of a uv.toml. Its stderr comes back with no private URL in it."""
    users, variables = index_settings(replaced=any(one.startswith("--default-index=") for one in arguments))
    inherited = {name: value for name, value in os.environ.items() if not _REDIRECTING.fullmatch(name)}
    try:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="envcheck-", suffix=".toml") as config:
            config.writelines(
                f"{key} = {_toml(value)}\n" for key, value in {**users, **(settings or {})}.items()
            )
            config.flush()
            done = subprocess.run(
                [find_uv_bin(), *arguments, f"--config-file={config.name}", "--color=never", "--quiet"],
                cwd=folder,
                env=inherited | variables | {"UV_NO_WRAP": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
    except OSError as error:
        raise InputError(f"cannot run uv: {error.strerror}") from error
    if config.name in done.stderr:  # it quotes the line, which may hold a password
        raise InputError(f"uv rejects your index settings: {_redacted(done.stderr.splitlines()[-1])}")
    done.stderr = _redacted(done.stderr).strip()
    return done


def source_of_packages() -> str:
    """A text that changes when the index settings do. It may hold credentials."""
    variables = sorted((name, value) for name, value in os.environ.items() if name.startswith("UV_"))
    return repr((index_settings(), variables, Path(find_uv_bin()).stat().st_size))


def _redacted(text: str) -> str:
    """A private index may keep its token in any part of the URL, so none of it is shown."""

    def shown(url: re.Match[str]) -> str:
        return re.sub(r"://[^/]*@", "://", url[0]).partition("?")[0] if url[1] in _PUBLIC_HOSTS else "<URL>"

    return _URL.sub(shown, text)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
