"""`envcheck diff`."""

from typing import Annotated

from envcheck.cli import options
from envcheck.cli.output import finish
from envcheck.commands.diff import diff


def command(
    *,
    first: Annotated[str, options.argument("A")],
    second: Annotated[str, options.argument("B")],
    rules: options.Rules,
    ignore: options.Ignore,
    form: options.Form = "text",
    strict: options.Strict = False,
    verbose: options.Verbose = False,
) -> None:
    """What changed from A to B, the suspects first.

    Each is a snapshot, a pasted listing or a lock folder. Findings are those that only B has.
    """
    report = diff(first, second, rules=rules, ignore=ignore)
    finish(report, form, strict=strict, verbose=verbose)
