"""`envcheck explain`."""

from typing import Annotated

from envcheck.cli import options
from envcheck.cli.output import finish
from envcheck.commands.explain import explain


def command(
    *,
    log: Annotated[str, options.argument("LOG")],
    files: options.Files,
    python: options.Python = None,
    dump: options.Dump = None,
    gpu: options.Gpu = None,
    driver: options.Driver = None,
    python_version: options.PythonVersion = None,
    glibc: options.Glibc = None,
    arch: options.Arch = None,
    machine: options.Machine = None,
    rules: options.Rules,
    ignore: options.Ignore,
    form: options.Form = "text",
    strict: options.Strict = False,
    verbose: options.Verbose = False,
) -> None:
    """The cause behind an error log, and the fix.

    LOG is a run's output, of any size; - is stdin. FILES are its launch scripts and configs.
    """
    report = explain(
        log,
        *files,
        python=python,
        dump=dump,
        gpu=gpu,
        driver=driver,
        python_version=python_version,
        glibc=glibc,
        arch=arch,
        machine=machine,
        rules=rules,
        ignore=ignore,
    )
    finish(report, form, strict=strict, verbose=verbose)
