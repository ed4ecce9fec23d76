"""Run the uv that is installed with envcheck, with the user's index settings and none of their others."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w
from uv import find_uv_bin

from envcheck.errors import InputError
from envcheck.secrets import PUBLIC_HOSTS, hide_private_urls
from envcheck.uv_config import INDEX_VARIABLES, IndexSettings, index_settings

# They would add to the request or redirect the install. Index, cache and certificate settings are honoured.
_REDIRECTING = re.compile(
    r"VIRTUAL_ENV|CONDA_PREFIX|UV_(PYTHON|SYSTEM_PYTHON|CONSTRAINT|OVERRIDE|EXCLUDE|EXCLUDE_NEWER|RESOLUTION"
    r"|PRERELEASE|TORCH_BACKEND|NO_BUILD|NO_BINARY|NO_VERIFY_HASHES|NO_CONFIG|CONFIG_FILE|WORKING_DIR|PROJECT)"
)
_SECONDS_BETWEEN_SIGNS = 10


def run_uv(
    arguments: Sequence[str],
    folder: Path,
    settings: Mapping[str, Any] | None = None,
    *,
    indexes: IndexSettings | None = None,
    progress: Callable[[str], None] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run uv in `folder`. Its stderr comes back with no private URL in it.

    :param settings: Further keys of a uv.toml.
    :param indexes: Where packages come from; by default, the user's settings.
    :param progress: Told every few seconds that uv is still at work.
    """
    indexes = indexes or index_settings()
    try:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="envcheck-", suffix=".toml") as config:
            config.write(tomli_w.dumps({**indexes.as_uv_toml(), **(settings or {})}))
            config.flush()
            done = run_patiently(
                [find_uv_bin(), *arguments, f"--config-file={config.name}", "--color=never", "--quiet"],
                folder,
                _variables(indexes),
                lambda seconds: (
                    progress(f"Still waiting for the index, after {seconds} s") if progress else None
                ),
            )
    except OSError as error:
        raise InputError(f"cannot run uv: {error.strerror}") from error
    if config.name in done.stderr:  # it quotes the line, which may hold a password
        raise InputError(f"uv rejects your index settings: {hide_private_urls(done.stderr.splitlines()[-1])}")
    done.stderr = hide_private_urls(_with_indexes_named(done.stderr, indexes)).strip()
    return done


@contextlib.contextmanager
def uv_variables() -> Iterator[dict[str, str]]:
    """The environment in which a lock's install.sh runs this uv, with the settings that `run_uv` gives it."""
    indexes = index_settings()
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="envcheck-", suffix=".toml") as config:
        config.write(tomli_w.dumps(indexes.as_uv_toml()))
        config.flush()
        yield _variables(indexes) | {"UV": find_uv_bin(), "UV_CONFIG_FILE": config.name, "NO_COLOR": "1"}


def _variables(indexes: IndexSettings) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not _REDIRECTING.fullmatch(name) and name not in INDEX_VARIABLES
    }
    return {**inherited, **indexes.variables, "UV_NO_WRAP": "1"}


def run_patiently(
    command: Sequence[str], folder: Path, variables: Mapping[str, str], waiting: Callable[[int], None]
) -> subprocess.CompletedProcess[str]:
    """Run a program that waits for a server. `waiting` is called now and then with the seconds so far."""
    with subprocess.Popen(
        command,
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            seconds = 0
            while True:
                try:
                    out, err = process.communicate(timeout=_SECONDS_BETWEEN_SIGNS)
                    return subprocess.CompletedProcess(command, process.returncode, out, err)
                except subprocess.TimeoutExpired:
                    seconds += _SECONDS_BETWEEN_SIGNS
                    waiting(seconds)
        finally:
            process.kill()  # only an interruption finds it running


def _with_indexes_named(text: str, settings: IndexSettings) -> str:
    """A private index's URL is about to be hidden, so the setting that names it stands in its place."""
    for index in sorted(settings.indexes, key=lambda one: -len(one.url)):
        place = index.url.partition("://")[2].rpartition("@")[2].rstrip("/")
        if place and place.partition("/")[0] not in PUBLIC_HOSTS:
            words = index.in_words.replace("\\", "")
            text = re.sub(rf"\w+://(?:[^/\s]*@)?{re.escape(place)}(?![\w-])[^\s`')]*", words, text)
    return text
