"""Keep tokens in URLs out of a lock, which people commit and build into images."""

import re
from urllib.parse import urlsplit

from envcheck.errors import InputError
from envcheck.secrets import PUBLIC_HOSTS, holds_secret

_VARIABLE = r"\$\{[A-Z0-9_]+\}"  # as pip and uv expand it
_LONG_WORD_OR_UUID = r"[A-Za-z0-9]{16,}|[0-9a-fA-F-]{36}"


def may_hold_token(url: str) -> bool:
    """Stricter than `holds_secret`: on a private host, any long word that names a folder may be a token.

    A git host takes a token only as a password, and its folders are the names of teams.
    """
    literal = re.sub(_VARIABLE, "", re.sub(rf"(?<=://)[\w.-]*:{_VARIABLE}@", "", url))
    parts = urlsplit(literal)
    folders = parts.path.rpartition("/")[0]
    is_private = parts.hostname not in PUBLIC_HOSTS and not url.startswith("git+")
    return holds_secret(literal) or (is_private and bool(re.search(_LONG_WORD_OR_UUID, folders)))


def refuse_token(package: str, url: str | None) -> None:
    """Raise InputError, without quoting the URL, if it cannot be written into a lock."""
    if url and may_hold_token(url):
        raise InputError(
            f"the URL of {package} may hold a token, which would be written into the lock. "
            "Put ${WHEEL_TOKEN} in place of that part, in single quotes on a command line, and set "
            "that variable wherever you lock or install"
        )
