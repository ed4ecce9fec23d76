"""`envcheck rehearse`."""

import sys
from typing import Annotated

from typer import Option

from envcheck.cli import options
from envcheck.cli.output import finish, progress
from envcheck.commands.rehearse import rehearse


def command(
    *,
    words: Annotated[list[str], options.arguments("FILE [-- ARGUMENT...] | -- COMMAND...")],
    python: options.Python = None,
    gpu: Annotated[
        str | None, Option(metavar="GPUS", help="The machine to stand in for, such as 8xH100.")
    ] = None,
    machine: options.Machine = None,
    online: Annotated[
        bool, Option("--online", help="Fetch missing configs, tokenizers and data from the Hub first.")
    ] = False,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="Default: 1200.")] = None,
    no_sandbox: Annotated[
        bool, Option("--no-sandbox", help="Let the script change anything. Only for a throwaway machine.")
    ] = False,
    rules: options.Rules,
    ignore: options.Ignore,
    form: options.Form = "text",
    strict: options.Strict = False,
) -> None:
    """Run your own training script, unedited, on the CPU with a tiny model.

    FILE is a shell script, an sbatch file, a Python file or a notebook. It runs in a sandbox that changes
    nothing of yours. Exit 3 means that the rehearsal stopped for a reason of its own.
    """
    # The parser drops the `--`, which alone tells a command from a file and its arguments.
    is_command = "--" in sys.argv and sys.argv[sys.argv.index("--") + 1 :] == words
    report = rehearse(
        *([] if is_command else words),
        command=words if is_command else (),
        python=python,
        gpu=gpu,
        machine=machine,
        online=online,
        timeout=timeout,
        no_sandbox=no_sandbox,
        rules=rules,
        ignore=ignore,
        progress=progress,
    )
    finish(report, form, strict=strict)
