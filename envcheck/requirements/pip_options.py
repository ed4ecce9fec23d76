"""The options on one line of a requirements file, parsed with optparse as pip's req_file.py does."""

import optparse
import shlex
from functools import cache
from typing import NoReturn

# The first name of each is the one that it is known by.
_WITH_A_VALUE = (
    ("--index-url", "-i", "--pypi-url"),
    ("--extra-index-url",),
    ("--find-links", "-f"),
    ("--trusted-host",),
    ("--requirement", "-r"),
    ("--constraint", "-c"),
    ("--editable", "-e"),
    ("--no-binary",),
    ("--only-binary",),
    ("--all-releases",),
    ("--only-final",),
    ("--use-feature",),
    ("--hash",),
    ("--config-settings", "-C"),
    ("--global-option",),
)
_FLAGS = ("--no-index", "--pre", "--prefer-binary", "--require-hashes", "--no-require-hashes")


class OptionError(Exception):
    """pip would stop at this line."""


class _Parser(optparse.OptionParser):
    def error(self, msg: str) -> NoReturn:
        raise OptionError(msg)


def split_line(line: str) -> tuple[str, dict[str, list[str]]]:
    """The requirement, which may be empty, and the values of each option. Raises OptionError."""
    words = line.split(" ")
    first = next((at for at, word in enumerate(words) if word.startswith("-")), None)
    if first is None:
        return line, {}
    try:
        options, _ = _parser().parse_args(shlex.split(" ".join(words[first:])))
    except ValueError as error:
        raise OptionError("a quote is not closed") from error
    if not all(one.startswith(("sha256:", "sha384:", "sha512:")) for one in vars(options)["--hash"] or ()):
        raise OptionError("--hash takes sha256:, sha384: or sha512: and a digest")
    return " ".join(words[:first]), {name: values for name, values in vars(options).items() if values}


@cache
def _parser() -> _Parser:
    parser = _Parser(add_help_option=False)
    for names in _WITH_A_VALUE:
        parser.add_option(*names, dest=names[0], action="append")
    for name in _FLAGS:
        parser.add_option(name, dest=name, action="append_const", const="")
    return parser
