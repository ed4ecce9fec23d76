"""`envcheck doctor`."""

from typing import Annotated

from typer import Option

from envcheck.cli import options
from envcheck.cli.output import finish
from envcheck.commands.doctor import doctor


def command(
    *,
    files: options.Files,
    python: options.Python = None,
    dump: options.Dump = None,
    ray: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Every node of this running Ray cluster; auto is the local one."),
    ] = None,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="For Ray's nodes to answer. Default: 60.")
    ] = None,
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
    """What will break here, and the fix.

    FILES are the run's launch scripts, Python files and configs. They are read, never run.
    """
    report = doctor(
        *files,
        python=python,
        dump=dump,
        ray=ray,
        timeout=timeout,
        gpu=gpu,
        driver=driver,
        python_version=python_version,
        glibc=glibc,
        arch=arch,
        machine=machine,
        online=online,
        rules=rules,
        ignore=ignore,
    )
    finish(report, form, strict=strict, verbose=verbose)
