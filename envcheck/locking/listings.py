"""The files that one index lists for a package. uv shows only those that it chose."""

import html
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from envcheck.locking.uv_compile import UnreachableError, refused_credentials
from envcheck.urls import file_name
from envcheck.uv_config import Index, IndexSettings
from envcheck.versions import canonical

if TYPE_CHECKING:
    import requests

_JSON = "application/vnd.pypi.simple.v1+json"
_SECONDS = 60


@dataclass(frozen=True)
class Listed:
    file: str
    version: Version
    hashes: frozenset[str]  # "sha256=..."
    uploaded: date | None = None
    yanked: bool = False

    @property
    def is_compiled_wheel(self) -> bool:
        return self.file.endswith(".whl") and not self.file.endswith("-any.whl")


def listing(name: str, index: Index, settings: IndexSettings) -> list[Listed]:
    """Empty if the index lacks the package. Raises UnreachableError if it does not answer."""
    url = index.url if index.keys.get("format") == "flat" else f"{index.url.rstrip('/')}/{name}/"
    entries = _fetched(url, index, settings) if url.startswith(("http:", "https:")) else _on_disk(url)
    return [one for entry in entries if (one := _listed(name, entry))]


def first_listing(name: str, settings: IndexSettings) -> list[Listed]:
    """What the indexes that a package may come from list for it. One that does not answer lists nothing."""
    found: list[Listed] = []
    for index in settings.searched:
        try:
            found += listing(name, index, settings)
        except UnreachableError:
            continue  # uv reached it just now, by credentials that only uv knows
        if found and not settings.takes_best_of_all:
            break
    return found


def _listed(name: str, entry: dict[str, Any]) -> Listed | None:
    try:
        file = entry["filename"]
        package, version, *_ = (parse_wheel_filename if file.endswith(".whl") else parse_sdist_filename)(file)
        day = date.fromisoformat(entry["upload-time"][:10]) if entry.get("upload-time") else None
        hashes = frozenset(f"{kind}={digest}" for kind, digest in entry.get("hashes", {}).items())
    except (ValueError, LookupError, TypeError, AttributeError):
        return None  # an egg or an installer, which uv passes over too
    return (
        Listed(file, version, hashes, day, bool(entry.get("yanked"))) if canonical(package) == name else None
    )


def _on_disk(url: str) -> list[dict[str, Any]]:
    folder = Path(unquote(urlsplit(url).path) if url.startswith("file:") else url)
    try:
        if (folder / "index.html").is_file():
            return list(_links((folder / "index.html").read_text(encoding="utf-8", errors="replace")))
        return [{"filename": path.name} for path in folder.iterdir()]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _links(page: str) -> Iterator[dict[str, Any]]:
    for link in re.findall(r"""href\s*=\s*["']?([^"'\s>]+)""", page, re.IGNORECASE):
        url = html.unescape(link)
        yield {"filename": file_name(url), "hashes": dict(re.findall(r"#(\w+)=(\w+)", url))}


def _fetched(url: str, index: Index, settings: IndexSettings) -> list[dict[str, Any]]:
    import requests

    try:
        response = _get(url, index, settings)
        if response.status_code == 404:
            return []
        if response.status_code in (401, 403):
            raise refused_credentials(index.in_words, f"{response.status_code} {response.reason}")
        if not response.ok:
            raise UnreachableError(f"{index.in_words} is down ({response.status_code} {response.reason})")
        is_json = "json" in response.headers.get("Content-Type", "")
        return list(response.json()["files"] if is_json else _links(response.text))
    except UnreachableError:
        raise
    except (requests.RequestException, OSError, ValueError, LookupError, TypeError) as error:
        # The error's own text holds the URL.
        raise UnreachableError(f"{index.in_words} does not answer ({type(error).__name__})") from None


def _get(url: str, index: Index, settings: IndexSettings) -> "requests.Response":
    """With the credentials, certificates and proxy that uv is given."""
    import requests
    from requests.adapters import HTTPAdapter, Retry
    from urllib3.exceptions import InsecureRequestWarning

    variables, place = {**os.environ, **settings.variables}, urlsplit(url)
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", str(index.keys.get("name", ""))).upper()
    user, password = (variables.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    trusted = {*settings.keys.get("allow-insecure-host", ()), *variables.get("UV_INSECURE_HOST", "").split()}
    is_trusted = bool(trusted & {place.hostname, place.netloc.rpartition("@")[2]})
    if is_trusted:
        warnings.simplefilter("ignore", InsecureRequestWarning)
    proxy = settings.keys.get(f"{place.scheme}-proxy") or settings.variables.get("ALL_PROXY")
    with requests.Session() as session:
        retry = Retry(2, backoff_factor=0.2, status_forcelist=(429, 502, 503, 504), raise_on_status=False)
        session.mount(url, HTTPAdapter(max_retries=retry))
        return session.get(
            url,
            headers={"Accept": f"{_JSON}, text/html;q=0.1"},
            auth=(user, password) if user or password else None,
            verify=False if is_trusted else variables.get("SSL_CERT_FILE", True),
            cert=variables.get("SSL_CLIENT_CERT"),
            proxies={place.scheme: proxy} if proxy else None,
            timeout=_SECONDS,
        )
