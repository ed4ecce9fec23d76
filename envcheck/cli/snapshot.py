"""`envcheck snapshot`."""

from envcheck.cli import options
from envcheck.cli.output import show
from envcheck.commands.doctor import snapshot


def command(*, python: options.Python = None, dump: options.Dump = None) -> None:
    """The facts as JSON, for a bug report or another machine."""
    show(snapshot(python=python, dump=dump))
