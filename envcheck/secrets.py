"""What counts as a secret, and how it is kept out of all that is shown or stored."""

from __future__ import annotations

import re
from typing import Iterator  # noqa: UP035 - as the other parts of verify.py import it

# This module is also part of verify.py, so it keeps to the standard library of Python 3.8.
# The patterns are strings, which `re` compiles on first use: most runs never need most of them.

HIDDEN = "***"

# Hosts whose paths are public, so that a long run of letters and digits there is a commit or a hash.
PUBLIC_HOSTS = (
    "download.pytorch.org",
    "files.pythonhosted.org",
    "github.com",
    "huggingface.co",
    "pypi.org",
    "raw.githubusercontent.com",
    "wheels.vllm.ai",
)

# Names are compared in snake_case. OpenRLHF's --use_wandb takes the key itself.
_SECRET_NAME = (
    r"secret|passw(?:or)?d|passphrase|credential|authorization|cookie|use_wandb"
    r"|(?:api|access|private|wandb|auth|account|license)_?key|(?:hf|hub|api|auth|access)_?token(?!s|iz|_id)"
    r"|(?:^|_)(?:token|key|pat|auth|pass|signature|sig)(?:_\d+)?$|_pwd$|^(?:token|key)_(?:value|str)$"
)
_SECRET_HINT = r"key|token(?!s|izer)|secret|pass|pwd|cred|auth|cookie|signature|_pat$"
# A tokenizer's tokens and a data set's columns go by the same words.
_HARMLESS_NAME = (
    r"(?:^|_)(?:pad|eos|bos|eot|unk|sep|cls|mask|image|video|audio|vision|special|stop|start|end|per|first"
    r"|last|next|new|max|think|seq|mean|sum)_token$"
    r"|(?:^|_)(?:prompt|response|input|output|label|answer|question|text|messages?|images?|videos?|tools"
    r"|chosen|rejected|thinking|template|reward|fn|source|sort|cache|triton|full|dict|metric)_key$"
    r"|(?:^|_)(?:forward|backward)_pass$|_(?:file|path|dir|error|exception|warning)$|implicit_token$"
)
# In a sentence these are ordinary words, as in "Missing key: lora_rank".
_ORDINARY_WORDS = ("key", "token", "pass", "auth", "signature", "sig", "pat", "secret", "secrets")
# A switch, a small number, a version, or something that stands for a value.
_HARMLESS_VALUE = (
    r"(?i:none|null|true|false|yes|no|str)[.)\]}`]*|\d{0,3}[.)\]}`]*|\$[A-Z_][A-Z\d_]*|\$[{(].*|<[^>]*>?"
    r"|[.*…]+[)\]}`]*|id=[\w.]+|\d{1,4}(?:\.\d{1,4}){1,3}[.)]?"
)

_TOKEN_SHAPE = (
    r"(?<![A-Za-z0-9])(?:"
    r"(?:hf_|api_org_|gh[pousr]_|gsk_|r8_|npm_|dapi|xai-|tgp_v1_)[A-Za-z0-9]{20,}"
    r"|hf_(?=[a-z]*[A-Z\d])[A-Za-z0-9]{12,}"
    r"|(?:github_pat_|gl(?:pat|dt|rt|ptt|cbt)-|xox[a-z]-|wandb_v1_|dckr_pat_|nvapi-|pypi-Ag|AIza|ya29\.)[\w-]{12,}"
    r"|sk-(?=[\w-]{0,40}[A-Za-z0-9]{12})[\w-]{16,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{12,}"
    r"|eyJ[\w-]{12,}(?:\.[\w-]+){0,2}"
    r")"
)
# Weights & Biases' older keys look just like a git commit.
_BARE_HEX_KEY = r"\b[0-9a-f]{40}\b"

# NAME=, "name": and env["NAME"] =, or an option before its value: --name value and '--name', 'value'.
_NAME_BEFORE_VALUE = (
    r"""(?<![\w.-])(?:(?P<name>[\w.-]{1,200})\\?['"]?\]?[ \t]{0,40}(?P<sign>:(?!:)|=(?!=))[ \t]{0,40}"""
    r"""|(?P<option>--[\w.-]{1,200})['",]{0,2}[ \t]+(?!-)"""
    r"""|(?:ENV|ARG)[ \t]+(?P<variable>\w{1,200})[ \t]+)"""
)
_NAMED_VALUE = r"""\\?"([^"\n]*?)\\?"|b?'([^'\n]*)'|['"]?(?:(?:Bearer|Basic|[Tt]oken) )?([^\s,;&'"`]+)"""
# Commands and headers that take a secret with no name before it.
_UNNAMED_VALUE = (
    r"""(?:\bBearer|\b(?:wandb|swanlab|clearml|comet|hf|huggingface-cli)['", ]{1,4}"""
    r"""(?:auth['", ]{1,4})?login"""
    r"""(?:['", ]{1,4}--?[a-z-]{1,30}){0,4}|\bdocker['", ]{1,4}login\b[^\n]{0,200}?['" ]-p)['", ]{1,4}"""
    r"""(?![-$<]|[a-z]{1,12}\b)([^\s,;&'"`]{8,})"""
    r"""|(?<!\S)(?:-u|--user) +['"]?[^\s:]{1,100}:(?![$/])([^\s'"]{6,})"""
)
# A URL that was taken for a file's path has lost one of its slashes.
_URL_PARTS = (
    r"(?:://|\bhttps?:/(?!/))"
    r"""(?:(?P<user>[^\s/"]*|[^\s/:@"]*:(?!\d+/)[^\s@"]{1,200})@)?"""
    r"""(?P<host>[^\s/?#"'`]*)(?P<path>[^\s?#"'`]*)(?:\?(?P<query>[^\s#"'`)]+))?"""
)
# A private index may keep its token in the path: after /t/, or as a folder of random characters.
_PATH_TOKEN = (
    r"(?<=/t/)[\w-]*\d[\w-]*[A-Za-z][\w-]*(?=/)"
    r"|(?<=/)(?=[\w-]{0,60}?(?:\d[A-Za-z]+\d+[A-Za-z]|[a-z][A-Z]+[a-z]{1,2}[A-Z]|[A-Za-z]{8}\d{4}))"
    r"(?=[\w-]{0,60}?[A-Za-z0-9]{10})[\w-]{12,}(?![^/,)])"
)


def names_secret(name: str) -> bool:
    """Whether a variable, an option or a key of this name holds a secret."""
    snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]+", "_", name).lower()
    return bool(re.search(_SECRET_NAME, snake_case)) and not re.search(_HARMLESS_NAME, snake_case)


def may_name_secret(name: str) -> bool:
    """A wider test than `names_secret`, for a variable that can be left out at no cost."""
    return bool(re.search(_SECRET_HINT, name.lower()))


def is_secret(name: str, value: object) -> bool:
    """Whether `value` is a secret by its name. A switch such as `use_wandb=true` is not."""
    return isinstance(value, str) and names_secret(name) and not re.fullmatch(_HARMLESS_VALUE, value)


def holds_secret(text: str) -> bool:
    """Whether `redact` would hide any part of `text`."""
    return redact(text) != text


def redact(text: str) -> str:
    """Hide known tokens, values under telling names, and a URL's credentials, query and path token.

    Commits, hashes and public URLs stay, so a command in a fix can still be pasted.
    """
    pieces, shown_to = [], 0
    for start, end in sorted([*_shaped_spans(text), *_named_spans(text), *_url_spans(text)]):
        if start >= shown_to:
            pieces += [text[shown_to:start], HIDDEN]
        shown_to = max(shown_to, end)
    return "".join([*pieces, text[shown_to:]])


def redact_output(text: str) -> str:
    """`redact` for what another program printed, where 40 hex digits may be a key and not a commit."""
    return re.sub(_BARE_HEX_KEY, HIDDEN, redact(text))


def hide_private_urls(text: str) -> str:
    """`redact` for an installer's output. A private index may keep its token in any part of its URL."""

    def shown(url: re.Match[str]) -> str:
        return re.sub(r"://[^/]*@", "://", url[0]).partition("?")[0] if url[1] in PUBLIC_HOSTS else "<URL>"

    return redact(re.sub(r"""\b(?:https?|file)://(?:[^/\s"]*@)?([^/\s`"')]*)[^\s`"')]*""", shown, text))


def _shaped_spans(text: str) -> Iterator[tuple[int, int]]:
    for token in re.finditer(_TOKEN_SHAPE, text):
        yield token.span()
    for value in re.finditer(_UNNAMED_VALUE, text):
        yield value.span(value.lastindex or 0)


def _named_spans(text: str) -> Iterator[tuple[int, int]]:
    hidden_to = 0
    for label in re.finditer(_NAME_BEFORE_VALUE, text):
        name = label["name"] or label["option"] or label["variable"]
        if label.end() < hidden_to or not names_secret(name):
            continue
        found = re.compile(_NAMED_VALUE).match(text, label.end())
        if found is None:
            continue
        group = found.lastindex or 0
        if not _is_harmless(name, label["sign"], found[group]):
            hidden_to = found.end(group)
            yield found.span(group)


def _is_harmless(name: str, sign: str | None, value: str) -> bool:
    if re.fullmatch(_HARMLESS_VALUE, value):
        return True
    if name == "key" and not re.match(r"[\w+/-]{8}", value):  # as in Hydra's `+key=value`
        return True
    is_word = re.fullmatch(r"[A-Z]?[a-z_.]+(?:\d+\.[a-z_.]*)*\W*", value)
    return sign == ":" and name.lower() in _ORDINARY_WORDS and bool(is_word)


def _url_spans(text: str) -> Iterator[tuple[int, int]]:
    if ":/" not in text:
        return
    for url in re.finditer(_URL_PARTS, text):
        if url["user"] and url["user"] != "git":  # git@ is every SSH remote's user
            yield url.span("user")
        if url["query"]:
            yield url.span("query")
        if url["host"] and url["host"] not in PUBLIC_HOSTS:
            for token in re.compile(_PATH_TOKEN).finditer(text, *url.span("path")):
                yield token.span()
        # One URL may follow another with only a comma between, as in a list of indexes.
        for user in re.compile(r"://([^\s/]+)@").finditer(text, *url.span("path")):
            yield user.span(1)
