"""Where the user gets packages from, by uv's settings or else pip's, as a configuration for uv.

Only these keys are passed on. A user's `resolution`, `override-dependencies` or `emit-index-url` would
change the lock, or write their index into it.
"""

import configparser
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from envcheck.errors import InputError
from envcheck.text import read_text
from envcheck.toml import parse_toml

_PYPI = "https://pypi.org/simple"
_PLACES = ("index", "index-url", "extra-index-url", "find-links", "no-index")
_ACCESS = (
    *("index-strategy", "keyring-provider", "allow-insecure-host", "native-tls", "system-certs", "offline"),
    *("http-proxy", "https-proxy", "no-proxy", "cache-dir", "no-cache", "link-mode"),
    *("python-downloads", "python-preference", "python-install-mirror"),
)
_PIP_INDEXES = ("index-url", "extra-index-url")
_PLACE_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")


def index_settings(*, replaced: bool = False) -> tuple[dict[str, Any], dict[str, str]]:
    """The keys of a uv.toml, and the variables to set beside it. Either may hold credentials.

    `replaced`: a requirements file has an --index-url, for which pip drops its extra indexes too
    (handle_option_line in pip/_internal/req/req_file.py).
    """
    settings = _uv_settings()
    pip = {key: value for key, value in _pip_settings().items() if not (replaced and key in _PIP_INDEXES)}
    if not (any(key in settings for key in _PLACES) or any(map(os.environ.get, _PLACE_VARIABLES))):
        settings = _pip_places(pip) | settings
    if hosts := pip.get("trusted-host", "").split():
        settings.setdefault("allow-insecure-host", hosts)
    from_pip = {"SSL_CERT_FILE": "cert", "SSL_CLIENT_CERT": "client-cert", "ALL_PROXY": "proxy"}
    variables = {
        name: os.path.expanduser(pip[key])  # noqa: PTH111 - one of them is a URL
        for name, key in from_pip.items()
        if pip.get(key) and name not in os.environ
    }
    return settings, variables


def _uv_settings() -> dict[str, Any]:
    """As uv merges its files: lists are joined, and of other values the nearest file's counts."""
    merged: dict[str, Any] = {}
    for file, table in _uv_tables():
        pip = table.get("pip")
        for key, value in {**table, **(pip if isinstance(pip, dict) else {})}.items():
            if key not in (*_PLACES, *_ACCESS):
                continue
            value = _anchored(value, file.parent) if key in (*_PLACES, "cache-dir") else value
            if isinstance(value, list) and isinstance(merged.get(key), list):
                merged[key] += value
            else:
                merged.setdefault(key, value)
    return merged


def _uv_tables() -> Iterator[tuple[Path, Mapping[str, Any]]]:
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        yield Path(chosen).absolute(), _toml(Path(chosen))
        return
    if _is_on(os.environ.get("UV_NO_CONFIG")):
        return
    for folder in (Path.cwd(), *Path.cwd().parents):
        if _is_file(file := folder / "uv.toml"):
            yield file, _toml(file)
            break
        if _is_file(file := folder / "pyproject.toml") and "tool.uv" in read_text(file):
            tool = _toml(file).get("tool")
            if isinstance(tool, dict) and isinstance(tool.get("uv"), dict):
                yield file, tool["uv"]
                break
    system = [folder / "uv/uv.toml" for folder in (*_system_folders(), Path("/etc"))]
    for file in (_user_folder() / "uv/uv.toml", *list(filter(_is_file, system))[:1]):
        if _is_file(file):
            yield file, _toml(file)


def _anchored(value: Any, folder: Path) -> Any:
    """A relative path is relative to the file that names it."""
    if isinstance(value, list):
        return [_anchored(each, folder) for each in value]
    if isinstance(value, dict) and "url" in value:
        return value | {"url": _anchored(value["url"], folder)}
    return str(folder / value) if isinstance(value, str) and "://" not in value else value


def _pip_settings() -> dict[str, str]:
    """https://pip.pypa.io/en/stable/topics/configuration/: later files win, and variables over them all."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    files = [*(folder / "pip/pip.conf" for folder in _system_folders()), Path("/etc/pip.conf")]
    if not _is_file(Path(chosen)):
        files += [_home() / ".pip/pip.conf", _user_folder() / "pip/pip.conf"]
    files += [Path(root, "pip.conf") for name in ("CONDA_PREFIX", "VIRTUAL_ENV") if (root := os.getenv(name))]
    parser = configparser.RawConfigParser(strict=False)
    for file in filter(_is_file, [*files, Path(chosen)] if chosen != os.devnull else ()):
        try:
            parser.read_string(read_text(file))
        except configparser.Error as error:  # its message quotes the line, which may hold a password
            raise InputError(f"{file} is not a pip configuration that can be read") from error
    pairs = [pair for name in ("global", "install") if name in parser for pair in parser.items(name)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_") and value]
    return {key.lower().replace("_", "-"): value for key, value in pairs}


def _pip_places(pip: Mapping[str, str]) -> dict[str, Any]:
    # Beside an index, a folder of wheels serves this machine alone, and a lock is for any.
    if _is_on(pip.get("no-index")):
        return {"no-index": True, "find-links": _anchored(pip.get("find-links", "").split(), Path.cwd())}
    urls = dict.fromkeys([pip.get("index-url") or _PYPI, *pip.get("extra-index-url", "").split()])
    if list(urls) == [_PYPI]:
        return {}
    # Of equal versions uv takes the first, and it looks at its default last.
    *first, last = _anchored(list(urls), Path.cwd())
    indexes = [*({"url": url} for url in first), {"url": last, "default": True}]
    return {"index": indexes, "index-strategy": "unsafe-best-match"}  # pip's way: the best of them all


def _toml(file: Path) -> dict[str, Any]:
    return parse_toml(read_text(file), file)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - Path's version raises where it may not look


def _is_on(value: str | None) -> bool:
    return (value or "").lower() in ("1", "true", "yes", "on")


def _home() -> Path:
    return Path(os.path.expanduser("~"))  # noqa: PTH111 - Path's version raises for a user with no home


def _user_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or _home() / ".config")


def _system_folders() -> list[Path]:
    return [Path(name) for name in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":") if name]
