"""`envcheck lock`."""

from typing import Annotated

from typer import Option

from envcheck.cli import options
from envcheck.cli.output import finish, progress
from envcheck.commands.lock import lock


def command(
    *,
    wanted: Annotated[list[str], options.arguments("[PROFILE|FOLDER|FILE|SPEC]...")],
    out: Annotated[
        str | None, Option(metavar="DIR", help="The folder to write. Optional with --repair.")
    ] = None,
    extras: Annotated[list[str], options.repeated("--with", "SPECS", "Such as deepspeed,flash-attn.")],
    add: Annotated[list[str], options.repeated("--add", "SPECS", "Add these to the lock in --out.")],
    project_extras: Annotated[
        list[str], options.repeated("--extra", "NAME", "An extra or dependency group of the repository.")
    ],
    build: Annotated[
        list[str],
        options.repeated("--build", "NAME", "Let this package's build code run, to learn its needs."),
    ],
    python: options.Python = None,
    dump: options.Dump = None,
    gpu: options.Gpu = None,
    driver: options.Driver = None,
    python_version: options.PythonVersion = None,
    glibc: options.Glibc = None,
    arch: options.Arch = None,
    machine: options.Machine = None,
    torch_backend: Annotated[
        str | None, Option(metavar="TAG", help="A build from PyTorch's index, such as cu126 or cpu; or pypi.")
    ] = None,
    flash_attn: Annotated[
        str | None,
        options.choice(
            "--flash-attn", ["build", "none"], "Compile it where it has no wheel, or do without it."
        ),
    ] = None,
    as_of: Annotated[
        str | None, Option(metavar="DATE", help="Admit no release after this day, such as 2025-02-03.")
    ] = None,
    latest: Annotated[
        bool, Option("--latest", help="Admit releases newer than the index, untested.")
    ] = False,
    upgrade: Annotated[
        bool, Option("--upgrade", help="Do not keep the pins that the folder already has.")
    ] = False,
    pylock: Annotated[bool, Option("--pylock", help="Write pylock.toml too.")] = False,
    offline: Annotated[
        bool, Option("--offline", help="Take a verified lock that comes with envcheck.")
    ] = False,
    repair: Annotated[
        bool, Option("--repair", help="Mend the environment instead; the arguments are launch files.")
    ] = False,
    rules: options.Rules,
    ignore: options.Ignore,
    form: options.Form = "text",
    strict: options.Strict = False,
    verbose: options.Verbose = False,
) -> None:
    """Write a pinned lockfile and Dockerfile for a stack that works.

    Name a repository by its folder, as in `lock .`. The profiles are trl, trl-vllm and verl-vllm.
    The default is trl-vllm, or trl with no GPU.
    """
    report = lock(
        *wanted,
        out=out,
        extras=extras,
        add=add,
        project_extras=project_extras,
        build=build,
        python=python,
        dump=dump,
        gpu=gpu,
        driver=driver,
        python_version=python_version,
        glibc=glibc,
        arch=arch,
        machine=machine,
        torch_backend=torch_backend,
        flash_attn=flash_attn,
        as_of=as_of,
        latest=latest,
        upgrade=upgrade,
        pylock=pylock,
        offline=offline,
        repair=repair,
        rules=rules,
        ignore=ignore,
        progress=progress,
    )
    finish(report, form, strict=strict, verbose=verbose)
