"""`envcheck verify`."""

from typing import Annotated

from typer import Option

from envcheck.cli import options
from envcheck.cli.output import finish, progress
from envcheck.commands.verify import verify


def command(
    *,
    folder: Annotated[str | None, options.argument("[DIR]")] = None,
    python: options.Python = None,
    image: Annotated[
        bool, Option("--image", help="Build DIR's Dockerfile with docker or podman, and verify inside it.")
    ] = False,
    stages: Annotated[
        list[str], options.repeated("--stage", "NAME", "Run only this stage. May be repeated.")
    ],
    model: Annotated[
        str | None,
        Option(metavar="NAME|DIR", help="Train this model, downloaded if need be, not a random one."),
    ] = None,
    require_gpu: Annotated[
        bool, Option("--require-gpu", help="Fail where a stage would be skipped or use the CPU.")
    ] = False,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="For each stage. Default: 1200.")] = None,
    rules: options.Rules,
    ignore: options.Ignore,
    form: options.Form = "text",
) -> None:
    """Run real, tiny GRPO steps, and say what they leave unproven.

    DIR is a lock folder, which is installed into a fresh environment first.
    """
    report = verify(
        folder,
        python=python,
        image=image,
        stages=stages,
        model=model,
        require_gpu=require_gpu,
        timeout=timeout,
        rules=rules,
        ignore=ignore,
        progress=progress,
    )
    finish(report, form)
