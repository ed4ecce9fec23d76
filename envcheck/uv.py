"""Run the uv that is installed with envcheck, with the user's index settings and none of their others."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w
from uv import find_uv_bin

from envcheck.errors import InputError
from envcheck.secrets import hide_private_urls
from envcheck.uv_config import index_settings

# They would add to the request or redirect the install. Index, cache and certificate settings are honoured.
_REDIRECTING = re.compile(
    r"VIRTUAL_ENV|CONDA_PREFIX|UV_(PYTHON|SYSTEM_PYTHON|CONSTRAINT|OVERRIDE|EXCLUDE|EXCLUDE_NEWER|RESOLUTION"
    r"|PRERELEASE|TORCH_BACKEND|NO_BUILD|NO_BINARY|NO_VERIFY_HASHES|NO_CONFIG|CONFIG_FILE|WORKING_DIR|PROJECT)"
)


def run_uv(
    arguments: Sequence[str], folder: Path, settings: Mapping[str, Any] | None = None
) -> subprocess.CompletedProcess[str]:
    """`settings` are further keys of a uv.toml. Its stderr comes back with no private URL in it."""
    users, variables = index_settings(replaced=any(one.startswith("--default-index=") for one in arguments))
    inherited = {name: value for name, value in os.environ.items() if not _REDIRECTING.fullmatch(name)}
    try:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="envcheck-", suffix=".toml") as config:
            config.write(tomli_w.dumps({**users, **(settings or {})}))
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
        raise InputError(f"uv rejects your index settings: {hide_private_urls(done.stderr.splitlines()[-1])}")
    done.stderr = hide_private_urls(done.stderr).strip()
    return done


@contextlib.contextmanager
def uv_variables() -> Iterator[dict[str, str]]:
    """The environment in which a lock's install.sh runs this uv, with the settings that `run_uv` gives it."""
    users, variables = index_settings()
    inherited = {name: value for name, value in os.environ.items() if not _REDIRECTING.fullmatch(name)}
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="envcheck-", suffix=".toml") as config:
        config.write(tomli_w.dumps(users))
        config.flush()
        own = {"UV": find_uv_bin(), "UV_CONFIG_FILE": config.name, "UV_NO_WRAP": "1", "NO_COLOR": "1"}
        yield inherited | variables | own
