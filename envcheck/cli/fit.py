"""`envcheck fit`."""

from typing import Any

import click

from envcheck.cli import options
from envcheck.cli.output import finish
from envcheck.commands.fit import fit


def _pairs(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, object]:
    if not given:
        return {}
    from envcheck.shell.values import number

    words = {"true": True, "false": False, "null": None, "none": None}
    pairs: dict[str, object] = {}
    for text in given:
        name, equals, value = text.partition("=")
        if not (name and equals and value):
            raise click.BadParameter(f"{text!r} is not NAME=VALUE")
        figure = number(value)
        pairs[name.lstrip("-+")] = words.get(value.lower(), value) if figure is None else figure
    return pairs


@click.command("fit")
@click.argument("files", nargs=-1)
@click.option("--model", metavar="NAME", help="A Hub name or a folder. With it, FILES may be left out.")
@click.option(
    "--framework",
    type=click.Choice(["trl", "verl"]),
    help="With no FILES. Default: the installed one, or trl.",
)
@click.option(
    "--set",
    "options",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_pairs,
    help="One of the framework's own options, such as num_generations=8. May be repeated.",
)
@click.option("--typical-prompt", type=int, metavar="TOKENS", help="The mean length of your prompts.")
@click.option("--typical-completion", type=int, metavar="TOKENS", help="The mean length of a completion.")
@options.environment
@options.target
@click.option("--online", is_flag=True, help="Ask the Hub for an unknown model's config.")
@options.rulebook
@options.report
def command(files: tuple[str, ...], form: str, strict: bool, verbose: bool, **given: Any) -> None:
    """Will this run fit in GPU memory, and what to change.

    FILES are the run's launch scripts, Python files and configs. They are read, never run.
    """
    finish(fit(*files, **given), form, strict=strict, verbose=verbose)
