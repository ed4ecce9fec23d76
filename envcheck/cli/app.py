"""The `envcheck` command, which holds the others."""

import re
import signal
import sys
from collections.abc import Iterable, Sequence
from importlib import import_module
from itertools import takewhile
from types import FrameType
from typing import Annotated

from typer import Exit, Option, Typer

from envcheck.cli.completion import prepare_completion
from envcheck.cli.options import Command
from envcheck.cli.output import show, show_error
from envcheck.errors import InputError
from envcheck.release import VERSION
from envcheck.report.as_json import render_json_error
from envcheck.secrets import redact

# Each is a module of this package whose `command` is a function, or a Typer that holds subcommands.
COMMANDS = ("check", "diff", "doctor", "explain", "fit", "lock", "rehearse", "rules", "snapshot", "verify")


def run() -> None:
    prepare_completion()
    # Start-up is most of doctor's time, so only the command that runs is loaded.
    named = [word for word in sys.argv[1:2] if word in COMMANDS]
    app = _app_with(named or COMMANDS)
    signal.signal(signal.SIGINT, _unwind)
    signal.signal(signal.SIGTERM, _unwind)
    try:
        app(prog_name="envcheck")
    except (InputError, OSError) as error:
        show_error(error, as_json=_wants_json(sys.argv[1:]))
        sys.exit(2)
    except SystemExit as ended:
        # The parser has told of a mistake on the command line, and ends while it handles that error.
        describe = getattr(ended.__context__, "format_message", None)
        if ended.code == 2 and describe and _wants_json(sys.argv[1:]):
            show(render_json_error(redact(describe())))
        raise


def _wants_json(words: Sequence[str]) -> bool:
    """Read apart from the parser, which may be what failed. After -- the words are the user's script's."""
    own = " ".join(takewhile("--".__ne__, words)).lower()
    return re.search(r"(^| )--format[ =]json( |$)", own) is not None


def _app_with(names: Iterable[str]) -> Typer:
    app = Typer(
        callback=_envcheck,
        no_args_is_help=True,
        add_completion=False,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
        # Either of these would load rich.
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for name in names:
        command = import_module(f"envcheck.cli.{name}").command
        if isinstance(command, Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=Command)(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        show(f"envcheck {VERSION}")
        raise Exit


def _envcheck(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find what will break a GRPO run before it starts, lock a stack that works, and prove it."""


def _unwind(number: int, _: FrameType | None) -> None:
    """Remove temporary folders and end children on the way out, with a code that no finding gives."""
    sys.exit(128 + number)
