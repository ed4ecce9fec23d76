"""`envcheck fit`."""

from typing import Annotated

from typer import BadParameter, Option

from envcheck.cli import options
from envcheck.cli.output import finish
from envcheck.commands.fit import fit
from envcheck.commands.fit_flags import bare_frameworks
from envcheck.shell.values import number

_WORDS = {"true": True, "false": False, "null": None, "none": None}


def command(
    *,
    files: options.Files,
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="A Hub name, a folder or a pattern. FILES may then be left out."),
    ] = None,
    framework: Annotated[
        str | None,
        options.choice(
            "--framework", bare_frameworks(), "With no FILES. Default: the installed one, or trl."
        ),
    ] = None,
    pairs: Annotated[
        list[str],
        options.repeated(
            "--set",
            "NAME=VALUE",
            "One of the framework's own options, such as num_generations=8. May be repeated.",
        ),
    ],
    typical_prompt: Annotated[
        int | None, Option(metavar="TOKENS", help="The mean length of your prompts.")
    ] = None,
    typical_completion: Annotated[
        int | None, Option(metavar="TOKENS", help="The mean length of a completion.")
    ] = None,
    log: Annotated[
        str | None,
        Option(metavar="FILE", help="A finished run's output, to put its peak beside the estimate."),
    ] = None,
    python: options.Python = None,
    dump: options.Dump = None,
    gpu: options.Gpu = None,
    driver: options.Driver = None,
    python_version: options.PythonVersion = None,
    glibc: options.Glibc = None,
    arch: options.Arch = None,
    machine: options.Machine = None,
    online: options.AskHub = False,
    rules: options.Rules,
    ignore: options.Ignore,
    form: options.Form = "text",
    strict: options.Strict = False,
    verbose: options.Verbose = False,
) -> None:
    """Will this run fit in GPU memory, and what to change.

    FILES are the run's launch scripts, Python files and configs. They are read, never run.
    """
    report = fit(
        *files,
        model=model,
        framework=framework,
        typical_prompt=typical_prompt,
        typical_completion=typical_completion,
        log=log,
        python=python,
        dump=dump,
        gpu=gpu,
        driver=driver,
        python_version=python_version,
        glibc=glibc,
        arch=arch,
        machine=machine,
        online=online,
        rules=rules,
        ignore=ignore,
        options=dict(map(_name_and_value, pairs)),
    )
    finish(report, form, strict=strict, verbose=verbose)


def _name_and_value(pair: str) -> tuple[str, object]:
    name, _, text = pair.partition("=")
    if not (name and text):
        raise BadParameter(f"{pair!r} is not NAME=VALUE", param_hint="'--set'")
    figure = number(text)
    value = _WORDS.get(text.lower(), text) if figure is None else figure
    return name.lstrip("-+"), value  # as copied from a command line: --flag, or Hydra's +key
