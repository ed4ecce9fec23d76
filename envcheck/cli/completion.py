"""Tab completion. Typer writes each shell's script, and completes file names where we offer nothing."""

import os

from typer._completion_classes import completion_init

_VARIABLE = "_ENVCHECK_COMPLETE"


def prepare_completion() -> None:
    """Let typer answer the shell, if it is the shell that calls."""
    instruction = os.environ.get(_VARIABLE)
    if not instruction:
        return
    # Typer registers the shells itself only along with flags that edit the user's start-up files.
    completion_init()
    if instruction.endswith("_source"):  # the manual's bash_source is source_bash to typer
        os.environ[_VARIABLE] = f"source_{instruction.removesuffix('_source')}"


def rule_ids(incomplete: str) -> list[str]:
    from envcheck.catalog.rules import bundled_rules

    return [rule.id for rule in bundled_rules() if rule.id.startswith(incomplete)]
