"""The words of a log that may be shown: few, and with no secret in them."""

import re

from envcheck.logs.failures import Error
from envcheck.secrets import redact_output

_WIDTH = 400
_INSTALLATION = re.compile(r"[^\s\"'(]{1,300}[/\\](?:site|dist)-packages[/\\]")


def excerpt(error: Error, matched: str = "") -> str:
    """The innermost frame, the error's own line, and the line that a signature matched."""
    frame = [line.strip() for line in error.trace if error.frames and error.frames[-1].path in line][-1:]
    if error.frames and error.headline.rstrip(":") == error.type:  # a bare assertion says only its code
        frame += filter(None, [error.source_at(error.frames[-1])])
    message = error.message[:3] if error.headline.endswith(":") or not error.type else error.message[:1]
    if not error.type and not error.headline.startswith("Could not"):
        message = message[:1]
    last = matched.strip().rpartition("\n")[2]
    telling = next((line for line in (*error.message, *error.trace) if last in line), None)
    return "\n".join(map(quoted, dict.fromkeys([*frame, *message, *([telling] if telling else [])])))


def quoted(line: str) -> str:
    line = _INSTALLATION.sub("…/", redact_output(line.strip()))
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH - 1]}…"
