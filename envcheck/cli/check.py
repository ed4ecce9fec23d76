"""`envcheck check`."""

from typing import Annotated

from typer import Option

from envcheck.cli import options
from envcheck.cli.output import finish
from envcheck.commands.check import check


def command(
    *,
    wanted: Annotated[list[str], options.arguments("[FOLDER|FILE|SPEC]...")],
    python: options.Python = None,
    dump: options.Dump = None,
    gpu: options.Gpu = None,
    driver: options.Driver = None,
    python_version: options.PythonVersion = None,
    glibc: options.Glibc = None,
    arch: options.Arch = None,
    machine: options.Machine = None,
    online: Annotated[
        bool, Option("--online", help="Resolve in full with uv, against today's index.")
    ] = False,
    rules: options.Rules,
    ignore: options.Ignore,
    form: options.Form = "text",
    strict: options.Strict = False,
    verbose: options.Verbose = False,
) -> None:
    """What will break, before anything is installed.

    FOLDER is a repository, by default the current one. FILE is a requirements file, pyproject.toml,
    setup.py, setup.cfg, environment.yml, lock file, Dockerfile, install script, notebook or README. A launch
    script among them is judged against what would be installed. Nothing is run.
    """
    report = check(
        *wanted,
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
    )
    finish(report, form, strict=strict, verbose=verbose)
