"""`envcheck rules`."""

from typing import Annotated

from typer import Argument, Typer

from envcheck.cli import options
from envcheck.cli.completion import rule_ids
from envcheck.cli.output import show
from envcheck.commands.rulebook import known_rules, rule_named
from envcheck.report.rules import rule_text, rules_json, rules_table

Form = Annotated[str, options.choice("--format", ["text", "json"])]

command = Typer(help="The breakages that envcheck knows.", no_args_is_help=True)


@command.command("list", cls=options.Command)
def list_rules(*, rules: options.Rules, form: Form = "text") -> None:
    """Every rule, a line each."""
    known = known_rules(rules)
    show(rules_json(known) if form == "json" else rules_table(known))


@command.command("show", cls=options.Command)
def show_rule(
    *,
    rule_id: Annotated[str, Argument(metavar="ID", hidden=True, autocompletion=rule_ids)],
    rules: options.Rules,
    form: Form = "text",
) -> None:
    """One rule: its condition, fix and sources."""
    rule = rule_named(rule_id, known_rules(rules))
    show(rules_json([rule]) if form == "json" else rule_text(rule))
