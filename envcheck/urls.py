"""What a package's URL says: the name of its file, and where pip or uv installed it from."""

import json
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

if TYPE_CHECKING:
    from packaging.direct_url import DirectUrl


def file_name(url: str) -> str:
    """The last part of the URL's path, unquoted."""
    # Not urlsplit, which raises on a host that a user has mistyped or masked as [redacted].
    path = url.partition("#")[0].partition("?")[0]
    return unquote(path.rstrip("/").rpartition("/")[2])


def read_direct_url(metadata: Path) -> "DirectUrl | None":
    """The direct_url.json in a .dist-info folder. None if it is missing or damaged."""
    from packaging.direct_url import DirectUrl, DirectUrlValidationError

    try:
        return DirectUrl.from_dict(json.loads((metadata / "direct_url.json").read_bytes()))
    except (OSError, ValueError, AttributeError, RecursionError, DirectUrlValidationError):
        return None


def editable_roots(metadata: str | None) -> list[Path]:
    """The folders that may hold an editable install's code. An import hook leads there, not sys.path."""
    direct = read_direct_url(Path(metadata)) if metadata else None
    if direct is None or direct.dir_info is None or not direct.dir_info.editable:
        return []
    project = Path(unquote(urlsplit(direct.url).path))
    return [project, project / "src"]
