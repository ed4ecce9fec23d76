"""The words of a log that may be shown: few, and with no secret in them."""

import re

from envcheck.logs.failures import Error

_WIDTH = 400
_NAME = (
    r"(?:(?<![a-z])(?<!eos_)(?<!pad_)(?<!bos_)(?:hf)?token(?![a-z]|_id)|secret|passw(?:or)?d|pwd|credential"
    r"|(?:api|access|private|wandb|auth)[_ -]?key|signature|authorization|cookie|use_wandb)"
)
_VALUE = r"""(?:"[^"]*"|'[^']*'|(?:(?:Bearer|Basic|token) )?[^\s,;&'"]+)"""
_SECRETS = re.compile(
    rf"""(?P<kept>{_NAME}[\w-]{{0,30}}\\?['"]?\s{{0,3}}[:=]\s{{0,3}}"""
    rf"""|--[\w-]{{0,30}}?{_NAME}[\w-]{{0,30}}['",]{{0,2}}\s+"""
    rf"|\bBearer\s+){_VALUE}"
    r"|(?P<scheme>://)[^\s/]+(?=@)"
    r"|(?P<query>[?&](?:sig|key|code)=)[^\s&]+"
    r"|(?-i:\b(?:hf_(?=[a-z]*[A-Z\d]|[a-z]{20})|gh[pousr]_|github_pat_|glpat-|sk-|xox[a-z]-|pypi-"
    r"|wandb_v1_|AKIA|ASIA|eyJ))"
    r"[\w.-]{12,}|\b[0-9a-f]{40}\b",
    re.IGNORECASE,
)
_INSTALLATION = re.compile(r"[^\s\"'(]{1,300}[/\\](?:site|dist)-packages[/\\]")


def redacted(text: str) -> str:
    return _SECRETS.sub(lambda found: f"{found['kept'] or found['scheme'] or found['query'] or ''}***", text)


def excerpt(error: Error, matched: str = "") -> str:
    """The innermost frame, the error's own line, and the line that a signature matched."""
    frame = [line.strip() for line in error.trace if error.frames and error.frames[-1].path in line][-1:]
    message = error.message[:3] if error.headline.endswith(":") or not error.type else error.message[:1]
    if not error.type and not error.headline.startswith("Could not"):
        message = message[:1]
    last = matched.strip().rpartition("\n")[2]
    telling = next((line for line in (*error.message, *error.trace) if last in line), None)
    return "\n".join(map(quoted, dict.fromkeys([*frame, *message, *([telling] if telling else [])])))


def quoted(line: str) -> str:
    line = _INSTALLATION.sub("…/", redacted(line.strip()))
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH - 1]}…"
