"""Hide the secrets in every text of a record, so that no check or reader has to remember to."""

from collections.abc import Callable, Mapping
from dataclasses import is_dataclass, replace
from functools import lru_cache
from typing import Any

from envcheck.secrets import redact

# Programs and annotations open these paths, so they must stay as the user gave them.
_PATH_FIELDS = ("file", "folder", "log")

_redact_text = lru_cache(maxsize=4096)(redact)


def redacted(value: Any) -> Any:
    """`value` with `redact` applied to each string in it, through dataclasses, tuples and mappings."""
    if isinstance(value, str):
        return _redact_text(value)
    if type(value) in (tuple, list):
        return type(value)(map(redacted, value))
    if isinstance(value, Mapping):
        return {redacted(key): redacted(item) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        texts = {name: item for name, item in vars(value).items() if name not in _PATH_FIELDS}
        hidden = {name: redacted(item) for name, item in texts.items()}
        return value if hidden == texts else replace(value, **hidden)
    return value


def redacting(progress: Callable[[str], None]) -> Callable[[str], None]:
    """A `progress` callback that is handed no secret."""
    return lambda line: progress(redact(line))
