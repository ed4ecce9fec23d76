"""The options that commands share, as types for their parameters.

A parameter has the name of the API's keyword. Paths stay strings, since the commands check their own input.
"""

from collections.abc import Sequence
from typing import Annotated, Any

from typer import Argument, Option
from typer._types import TyperChoice
from typer.core import TyperArgument, TyperCommand

from envcheck.cli.completion import rule_ids
from envcheck.report import FORMS


class Command(TyperCommand):
    """A command whose usage line spells arguments as the manual does. Typer would write {LOG} for LOG."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [one for one in self.params if isinstance(one, TyperArgument)]
        return ["[OPTIONS]", *(one.human_readable_name for one in arguments)]


def argument(metavar: str) -> Any:
    """It gets no entry of its own in --help, since the command's description explains it."""
    return Argument(metavar=metavar, hidden=True)


def arguments(metavar: str) -> Any:
    """Any number of them, or none."""
    return Argument(metavar=metavar, hidden=True, default_factory=list)


def repeated(flag: str, metavar: str, help: str) -> Any:
    return Option(flag, metavar=metavar, help=help, default_factory=list, show_default=False)


def choice(flag: str, among: Sequence[str], help: str = "", *, case_sensitive: bool = True) -> Any:
    """A Literal would do for fixed choices, but these may come from data."""
    choices = TyperChoice(among, case_sensitive=case_sensitive)
    return Option(flag, click_type=choices, metavar=f"[{'|'.join(among)}]", help=help, show_default=False)


Files = Annotated[list[str], arguments("[FILES]...")]
AskHub = Annotated[bool, Option("--online", help="Ask the Hub for an unknown model's config.")]

# The environment.
Python = Annotated[
    str | None,
    Option(
        metavar="PATH",
        help="The interpreter or environment. Default: the active venv or conda env, else python on PATH.",
    ),
]
Dump = Annotated[
    str | None,
    Option("--from", metavar="DUMP", help="A snapshot or listing instead of this machine; - is stdin."),
]

# The target.
Gpu = Annotated[str | None, Option(metavar="GPUS", help="Such as 8xA100-80GB, or none.")]
Driver = Annotated[str | None, Option(metavar="VERSION", help="NVIDIA's, such as 535.104.05.")]
PythonVersion = Annotated[str | None, Option(metavar="VERSION", help="Such as 3.11.")]
Glibc = Annotated[str | None, Option(metavar="VERSION", help="Such as 2.31.")]
Arch = Annotated[str | None, Option(metavar="NAME", help="x86_64 or aarch64.")]
Machine = Annotated[str | None, Option(metavar="NAME", help="One of the machines in envcheck.toml.")]

# The rules.
Rules = Annotated[list[str], repeated("--rules", "DIR", "Add your own rules. May be repeated.")]
Ignore = Annotated[
    list[str],
    Option(
        metavar="ID",
        help="Skip this rule. May be repeated.",
        default_factory=list,
        show_default=False,
        autocompletion=rule_ids,
    ),
]

# The report.
Form = Annotated[
    str,
    choice(
        "--format",
        FORMS,
        "json prints one object and nothing else; github prints workflow annotations.",
        case_sensitive=False,
    ),
]
Strict = Annotated[bool, Option("--strict", help="Exit 1 on warnings too.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Show what could not be checked, and all sources.")]
