"""The part that ends a report: what to change, with the command on the last line."""

from collections.abc import Iterator, Sequence

from envcheck.records.plan import FixPlan
from envcheck.report.layout import INDENT, TextStyle, headed, printable, wrapped


def worth_showing(plans: Sequence[FixPlan]) -> list[FixPlan]:
    """A single edit would only repeat its finding's fix."""
    return [plan for plan in plans if plan.command or len(plan.edits) > 1]


def plan_lines(plan: FixPlan, style: TextStyle) -> Iterator[str]:
    yield from headed("plan", heading(plan), style)
    for line in sentences(plan):
        yield from wrapped(line, style)
    # These are never wrapped, so that they can be pasted.
    yield from (INDENT + printable(line) for line in edit_lines(plan))
    if plan.command:
        yield INDENT + printable(plan.command)


def heading(plan: FixPlan) -> str:
    start = f"For {plan.scope}, this" if plan.scope else "This"
    if plan.left:
        return f"{start} clears what it can, and leaves {', '.join(plan.left)}."
    return f"{start} clears every error and warning."


def sentences(plan: FixPlan) -> Iterator[str]:
    named = {spec.partition("==")[0].partition("[")[0] for spec in plan.install}
    torch = next((move for move in plan.moves if move.name == "torch" and move.before and move.after), None)
    if torch and "torch" not in named:
        yield f"It moves torch from {torch.before} to {torch.after}."
    yield from plan.remarks


def edit_lines(plan: FixPlan) -> Iterator[str]:
    return (f"- {edit.location}: {edit.text}" if edit.location else f"- {edit.text}" for edit in plan.edits)
