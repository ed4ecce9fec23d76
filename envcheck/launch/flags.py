"""Command-line flags, as argparse would group them."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from envcheck.records.run import Setting
from envcheck.shell.values import ARGUMENTS, HOLE, Word, is_blank, is_known, is_unset, number, setting

_FLAG = re.compile(r"--?[A-Za-z][\w.-]*")
# An unset variable of such a name may hold further flags, not a value.
_MORE_FLAGS = re.compile(r"ARGS|FLAG|OPTS|OPTIONS|PARAMS|EXTRA", re.IGNORECASE)


@dataclass
class Arguments:
    """What a command line sets."""

    options: dict[str, Setting] = field(default_factory=dict)
    words: dict[str, Word] = field(default_factory=dict)  # each option's value as it was expanded
    positional: list[Word] = field(default_factory=list)
    unseen: list[Word] = field(default_factory=list)  # words that could be any option

    @property
    def whole(self) -> bool:
        return not self.unseen

    @property
    def open_ended(self) -> bool:
        return bool(self.unseen) and all(is_unset(word.text) for word in self.unseen)

    def text(self, *names: str) -> str | None:
        return next((self.words[name].text for name in names if name in self.words), None)


def read_flags(words: Sequence[Word]) -> Arguments:
    arguments = Arguments()
    for flag, values in _groups(words, arguments):
        name = key_of(flag.text)
        typed = [_typed(word.text) for word in values]
        value = typed[0] if len(typed) == 1 else typed or True
        certain = all(word.certain for word in (flag, *values))
        arguments.options[name] = replace(
            setting(name, value, flag.location, "flag", certain), name=flag.text
        )
        if values:
            arguments.words[name] = values[0]
    return arguments


def split_flags(words: Sequence[Word], switches: Collection[str]) -> tuple[Arguments, list[Word]]:
    """A launcher's own flags, of which all but `switches` take one value, and the command after them."""
    index = 0
    while index < len(words) and words[index].text != "--":
        word = words[index]
        if word.text.startswith("-"):
            following = words[index + 1].text if index + 1 < len(words) else "-"
            alone = "=" in word.text or key_of(word.text) in switches or following.startswith("-")
            index += 1 if alone else 2
        elif is_blank(word.text) and any(_names_program(later.text) for later in words[index + 1 :]):
            index += 1
        else:
            break
    return read_flags(words[:index]), [word for word in words[index:] if word.text != "--"]


def key_of(flag: str) -> str:
    return flag.lstrip("-").replace("-", "_")


def _names_program(text: str) -> bool:
    return text in ("-m", "--module", "--") or text.endswith(".py")


def _groups(words: Sequence[Word], arguments: Arguments) -> Iterator[tuple[Word, list[Word]]]:
    groups: list[tuple[Word, list[Word]]] = []
    open_flag = False
    for word in words:
        name, equals, value = word.text.partition("=")
        if _FLAG.fullmatch(name):
            groups.append((replace(word, text=name), [replace(word, text=value)] if equals else []))
            open_flag = not equals
        elif open_flag and _is_value(word, *groups[-1]):
            if is_blank(word.text) and _MORE_FLAGS.search(word.text):
                arguments.unseen.append(word)
                word = replace(word, text=HOLE)
            groups[-1][1].append(word)
        else:
            open_flag = False
            could_be_flag = is_blank(word.text) or (word.text.startswith("-") and not is_known(name))
            (arguments.unseen if could_be_flag else arguments.positional).append(word)
    yield from groups


def _is_value(word: Word, flag: Word, values: list[Word]) -> bool:
    if not is_blank(word.text):
        return not word.text.startswith("--")
    return not values and word.text != ARGUMENTS and word.location == flag.location


def _typed(text: str) -> Any:
    if not is_known(text):
        return text
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text.startswith("{"):
        try:
            return json.loads(text)
        except ValueError:
            return text
        except RecursionError:
            return HOLE
    parsed = number(text)
    return text if parsed is None else parsed
