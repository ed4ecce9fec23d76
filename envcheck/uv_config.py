"""Where the user gets packages from, by uv's settings or else pip's, as a configuration for uv.

Only these keys are passed on. A user's `resolution`, `override-dependencies` or `emit-index-url` would
change the lock, or write their index into it.
"""

import configparser
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envcheck.errors import InputError
from envcheck.text import read_text
from envcheck.toml import parse_toml

PYPI = "https://pypi.org/simple"
_INDEX_KEYS = ("index", "extra-index-url", "index-url")
_PLACES = (*_INDEX_KEYS, "find-links", "no-index")
_ACCESS = (
    *("index-strategy", "keyring-provider", "allow-insecure-host", "native-tls", "system-certs", "offline"),
    *("http-proxy", "https-proxy", "no-proxy", "cache-dir", "no-cache", "link-mode"),
    *("python-downloads", "python-preference", "python-install-mirror"),
)
# In uv's order of priority, each with whether it names the default index.
INDEX_VARIABLES = {
    "UV_INDEX": False,
    "UV_EXTRA_INDEX_URL": False,
    "UV_DEFAULT_INDEX": True,
    "UV_INDEX_URL": True,
}


@dataclass(frozen=True)
class Index:
    url: str  # may hold credentials
    origin: str  # the setting that names it, which a message shows in place of the URL
    default: bool = False  # it replaces PyPI
    keys: Mapping[str, Any] = field(default_factory=dict)  # the others of its [[index]] table

    @property
    def explicit(self) -> bool:
        return bool(self.keys.get("explicit"))

    @property
    def in_words(self) -> str:
        return f"the index {self.keys['name']}" if "name" in self.keys else f"the index of {self.origin}"


@dataclass(frozen=True)
class IndexSettings:
    """Any part may hold credentials."""

    indexes: tuple[Index, ...]  # in order of priority; of several defaults the first counts
    keys: Mapping[str, Any]  # the other keys of a uv.toml
    variables: Mapping[str, str]  # to set beside it
    has_pips_extra: bool = False  # pip's extra-index-url gives no index priority over another

    @property
    def searched(self) -> list[Index]:
        """The indexes that any package may come from, the default one last."""
        if self.keys.get("no-index"):
            return []
        default = next((one for one in self.indexes if one.default), Index(PYPI, "PyPI", default=True))
        others = [one for one in self.indexes if not one.default and one.url != default.url]
        return [one for one in (*others, default) if not one.explicit]

    @property
    def takes_best_of_all(self) -> bool:
        """Whether the newest release on any index wins, as with pip, where the user has not said which."""
        chosen = "index-strategy" in self.keys or os.environ.get("UV_INDEX_STRATEGY")
        return self.has_pips_extra and not chosen and len(self.searched) > 1

    def as_uv_toml(self) -> dict[str, Any]:
        order, keys = self.searched, dict(self.keys)
        if self.takes_best_of_all:
            order.insert(0, order.pop())  # of equal versions uv takes the first
            keys["index-strategy"] = "unsafe-best-match"
        tables = [{**one.keys, "url": one.url, "default": one is order[-1]} for one in order]
        explicit = (one for one in self.indexes if one.explicit)
        tables += ({**one.keys, "url": one.url, "default": one.default} for one in explicit)
        by_name = {table.get("name", number): table for number, table in reversed(list(enumerate(tables)))}
        return keys | {"index": list(reversed(by_name.values()))}


def index_settings(*, replaced: bool = False) -> IndexSettings:
    """The user's settings.

    `replaced`: a requirements file has an --index-url, for which pip drops its extra indexes too
    (handle_option_line in pip/_internal/req/req_file.py).
    """
    keys, pip = _uv_settings(), _pip_settings()
    indexes = [*_variables_indexes(), *_files_indexes(keys)]
    keys = {key: value for key, value in keys.items() if key not in _INDEX_KEYS}
    has_places = keys.keys() & _PLACES or os.environ.get("UV_FIND_LINKS")
    pips = []
    if not has_places and all(one.explicit for one in indexes):
        # Beside an index, a folder of wheels serves this machine alone, and a lock is for any.
        if _is_on(pip.get("no-index")):
            keys |= {"no-index": True, "find-links": _anchored(pip.get("find-links", "").split(), Path.cwd())}
        elif not replaced:
            pips = list(_pips_indexes(pip))
    if hosts := pip.get("trusted-host", "").split():
        keys.setdefault("allow-insecure-host", hosts)
    return IndexSettings((*indexes, *pips), keys, _variables(pip), any(not one.default for one in pips))


def _variables(pip: Mapping[str, str]) -> dict[str, str]:
    # https://pip.pypa.io/en/stable/topics/https-certificates/
    bundle = pip.get("cert") or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    files = {"SSL_CERT_FILE": bundle, "SSL_CLIENT_CERT": pip.get("client-cert")}
    found = {name: os.path.abspath(os.path.expanduser(file)) for name, file in files.items() if file}  # noqa: PTH100, PTH111
    if pip.get("proxy"):
        found["ALL_PROXY"] = pip["proxy"]
    return {name: value for name, value in found.items() if name not in os.environ}


def _variables_indexes() -> Iterator[Index]:
    for variable, default in INDEX_VARIABLES.items():
        for word in os.environ.get(variable, "").split():
            named = re.fullmatch(r"([\w.-]+)=(.+)", word)
            url = _anchored(named[2] if named else word, Path.cwd())
            yield Index(url, variable, default, {"name": named[1]} if named else {})


def _files_indexes(settings: Mapping[str, Any]) -> Iterator[Index]:
    for key in _INDEX_KEYS:
        value = settings.get(key, [])
        for entry in value if isinstance(value, list) else [value]:
            table = dict(entry) if isinstance(entry, dict) else {"url": entry}
            if not isinstance(url := table.pop("url", None), str):
                raise InputError(f"{key} in your uv settings has no URL")
            yield Index(url, f"uv's {key} setting", table.pop("default", key == "index-url") is True, table)


def _pips_indexes(pip: Mapping[str, str]) -> Iterator[Index]:
    for key in ("extra-index-url", "index-url"):
        variable = f"PIP_{key.upper().replace('-', '_')}"
        origin = variable if os.environ.get(variable) else f"pip's {key} setting"
        for url in pip.get(key, "").split():
            yield Index(_anchored(url, Path.cwd()), origin, default=key == "index-url")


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
