"""Hydra's overrides: https://hydra.cc/docs/advanced/override_grammar/basic/"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from envcheck.launch.configs import flatten
from envcheck.launch.flags import Arguments, read_flags
from envcheck.records.run import ScriptMistake
from envcheck.shell.values import HOLE, Word, is_known, number, setting

_OVERRIDE = re.compile(r"(~|\+{0,2})([A-Za-z_][\w.@/-]*)(?:=(.*))?", re.DOTALL)
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.""", re.DOTALL)
_CONSTANTS = {"true": True, "false": False, "null": None}
_VALUE_FLAGS = ("--config-name", "--config-path", "--config-dir", "-cn", "-cp", "-cd")
_MAX_DEPTH = 20


def read_overrides(words: Sequence[Word]) -> tuple[Arguments, Arguments]:
    """The overrides, and Hydra's own flags."""
    overrides = Arguments()
    flags: list[Word] = []
    for word in words:
        match = _OVERRIDE.fullmatch(word.text)
        if word.text.startswith("-") or (flags and flags[-1].text in _VALUE_FLAGS):
            flags.append(word)
        elif match and (match[3] is not None or match[1] == "~"):
            prefix, key, text = match[1], match[2], match[3] or ""
            override = replace(
                setting(key, parse_value(text), word.location, "override", word.certain), prefix=prefix
            )
            if key in overrides.options and overrides.options[key].prefix in ("+", "++") and not prefix:
                override = replace(override, prefix="++")  # an earlier override has added the key
            overrides.options[key] = override
            overrides.words[key] = replace(word, text=text)
            if isinstance(override.value, dict):
                # A dict is merged into the config, and may bring keys of its own.
                leaves = flatten(replace(override, value={key: override.value}, prefix="++"))
                overrides.options |= leaves | {key: override}
        elif not is_known(word.text.partition("=")[0]):
            overrides.unseen.append(word)
    return overrides, read_flags(flags)


def malformed(words: Sequence[Word]) -> Iterator[ScriptMistake]:
    """The first word that Hydra's parser refuses. The shell has taken its own quotes off by now."""
    if any(word.text.startswith("-") and not word.text.startswith(_VALUE_FLAGS) for word in words):
        return  # --multirun allows sweeps, and other flags take values of their own
    key = ""
    for before, word in zip([None, *words], words, strict=False):
        if word.text.startswith("-") or (before and before.text in _VALUE_FLAGS):
            continue
        match = _OVERRIDE.fullmatch(word.text)
        if not (word.certain and is_known(word.text)):
            if not match:
                return  # what follows may be its value
        elif not word.text:
            continue
        elif match and (match[3] is not None or match[1] == "~"):
            if not _is_value(match[3] or ""):
                yield ScriptMistake("override", word.location, option=match[2])
                return
        elif "=" not in word.text[1:]:
            yield ScriptMistake(
                "override", word.location, option=match[2] if match and "." in match[2] else key
            )
            return
        key = match[2] if match else key


def _is_value(text: str) -> bool:
    """False only where it is plain: a bracket left open, a list without one, a letter outside ASCII."""
    bare = "".join(token for token in _TOKEN.findall(text) if len(token) == 1)
    if "\\" in bare or "${" in bare:
        return True
    balanced = all(bare.count(opening) == bare.count(closing) for opening, closing in ("[]", "{}"))
    return balanced and bare.isascii() and ("," not in bare or bare.lstrip()[:1] in "[{")


def is_override(word: Word) -> bool:
    match = _OVERRIDE.fullmatch(word.text)
    return bool(match and match[3] is not None and "." in match[2])


def parse_value(text: str, depth: int = 0) -> Any:
    text = text.strip()
    if depth > _MAX_DEPTH:
        return HOLE
    if text[:1] in ("'", '"') and len(text) > 1 and _TOKEN.fullmatch(text):
        return text[1:-1].replace("\\" + text[0], text[0])
    if text.startswith("[") and text.endswith("]"):
        return [parse_value(item, depth + 1) for item in _items(text[1:-1])]
    if text.startswith("{") and text.endswith("}"):
        pairs = (item.partition(":") for item in _items(text[1:-1]))
        return {key.strip(): parse_value(value, depth + 1) for key, _, value in pairs}
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    parsed = None if re.fullmatch(r"[+-]?0\d+", text) else number(text)
    return text if parsed is None else parsed


def _items(text: str) -> list[str]:
    items, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if token == "," and depth == 0:
            items.append("")
        else:
            items[-1] += token
    return items if text.strip() else []
