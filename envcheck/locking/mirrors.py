"""Where the files are that the default index lacks. A variable can name a mirror of each place."""

import os
from urllib.parse import urlsplit

from envcheck.catalog.tables import table
from envcheck.errors import InputError
from envcheck.locking.url_tokens import may_hold_token

# Each is compiled for one release and one CUDA of torch, so all three come from the same place.
TORCH_FAMILY = ("torch", "torchvision", "torchaudio")


def torch_listing(tag: str, name: str) -> str:
    return f"{_mirror('ENVCHECK_TORCH_INDEX') or table('torch')['index']}/{tag}/{name}/"


def flash_attn_file(url: str) -> str:
    releases = table("flash_attn")["url"].partition("/v{version}")[0]
    return url.replace(releases, _mirror("ENVCHECK_FLASH_ATTN_RELEASES") or releases)


def is_plain(url: str) -> bool:
    """Whether a URL can stand in a lock: on the web, with no credentials."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    if parts.scheme not in ("http", "https") or len(url.split()) > 1:
        return False
    return not ("@" in parts.netloc or parts.query or may_hold_token(url))


def _mirror(variable: str) -> str:
    url = os.environ.get(variable, "").strip().rstrip("/")
    if url and not is_plain(f"{url}/"):
        raise InputError(
            f"{variable} goes into the lock, so it must be an http(s) URL with no credentials, "
            "nor a folder name that looks like a token"
        )
    return url
