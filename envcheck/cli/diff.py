"""`envcheck diff`."""

from typing import Annotated

from envcheck.cli import options
from envcheck.cli.output import finish
from envcheck.commands.diff import diff


def command(
    *,
    first: Annotated[str, options.argument("OLD")],
    second: Annotated[str, options.argument("NEW")],
    files: options.Files,
    gpu: options.Gpu = None,
    machine: options.Machine = None,
    rules: options.Rules,
    ignore: options.Ignore,
    form: options.Form = "text",
    strict: options.Strict = False,
    verbose: options.Verbose = False,
) -> None:
    """What changed from OLD to NEW, the suspects first.

    Each is an environment, a snapshot, a pasted listing or a lock folder. Findings are those that only NEW
    has. With a run's launch FILES, they include the defaults that change under it.
    """
    report = diff(first, second, *files, gpu=gpu, machine=machine, rules=rules, ignore=ignore)
    finish(report, form, strict=strict, verbose=verbose)
