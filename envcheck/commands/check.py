"""`envcheck check`."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from envcheck.catalog.rules import Rule
from envcheck.commands.arguments import StrPath
from envcheck.commands.facts import collect_machine
from envcheck.commands.rulebook import chosen_rules
from envcheck.commands.target import StatedTarget, completed, with_target, without_this_host
from envcheck.notebooks.places import in_cells
from envcheck.project_config import find_project_config
from envcheck.records.facts import Facts, Machine
from envcheck.records.findings import Report, Unchecked, combined
from envcheck.records.installs import InstallPlan
from envcheck.records.run import Location, Run, RunReading, Unread
from envcheck.requirements import split_extras
from envcheck.versions import admits_python

if TYPE_CHECKING:
    from envcheck.commands.check_inputs import Target


def check(
    *wanted: StrPath,
    python: StrPath | None = None,
    dump: StrPath | None = None,
    gpu: str | None = None,
    driver: str | None = None,
    python_version: str | None = None,
    glibc: str | None = None,
    arch: str | None = None,
    machine: str | None = None,
    ignore: Iterable[str] = (),
    rules: Iterable[StrPath] = (),
    online: bool = False,
) -> Report:
    """Find what will break once these requirements are installed, without installing them.

    The environment, target and rule keywords are described in ``help(envcheck)``.

    :param wanted: Requirement specs such as ``"trl==0.14.0"``, files that list or install requirements,
        and repositories' folders; by default the current folder. Each file or folder is judged on its own,
        together with the specs. ``".[train]"`` names extras. Launch files among them, or else the ``scripts``
        of envcheck.toml, are judged against what would be installed.
    :param online: Resolve in full with uv against today's index, instead of predicting offline.
    :returns: The findings, and the checks that lacked a fact.
    :raises ValueError: If an argument is invalid or a file cannot be read.
    """
    from envcheck.commands.check_inputs import read_inputs
    from envcheck.requirements.predict.install import predict

    chosen = chosen_rules(ignore, rules)
    here = collect_machine(python, dump)
    stated = completed(StatedTarget(gpu, driver, python_version, glibc, arch, machine), here)
    if dump is None:
        here = without_this_host(here, stated)
    gpus = with_target(here, stated).machine.gpus
    inputs = read_inputs([os.fspath(word) for word in wanted], gpus[0].name if gpus else None)
    runs = [inputs.launch_files] if inputs.launch_files else list(find_project_config(Path.cwd()).scripts)
    resolver = None
    if online:
        from envcheck.locking.dry_run import try_step

        resolver = try_step

    empty = [*inputs.passed_over, *(one.word for one in inputs.targets if not one.plans)]
    reports = [_nothing_in(word, chosen) for word in empty]
    for one in inputs.targets:
        machines = (with_target(_install_machine(plan, here, stated), stated) for plan in one.plans)
        stacks = [predict(plan, facts, resolver) for plan, facts in zip(one.plans, machines, strict=True)]
        own_runs = [[Path(one.word), *inputs.launch_files]] if one.is_notebook else runs
        reports += _judged(
            one, stacks, own_runs, chosen, must_run=one.is_notebook or bool(inputs.launch_files)
        )
    report = combined(reports)
    report = replace(
        report,
        unchecked=tuple(dict.fromkeys(map(_before_install, report.unchecked))),
        reading=_reading(inputs.targets, reports),
    )
    return in_cells(report, [*wanted, *(file for files in runs for file in files)])


def _judged(
    target: "Target",
    stacks: Sequence[Facts],
    runs: Sequence[Sequence[Path]],
    rules: Sequence[Rule],
    *,
    must_run: bool,
) -> Iterator[Report]:
    """Each way to install the target, with the runs that it suits best."""
    from envcheck.diagnose import diagnose

    with_runs: dict[int, list[Facts]] = {}
    for files in runs if stacks else ():
        from envcheck.commands.check_scripts import best_stack

        if best := best_stack(files, stacks, rules):
            with_runs.setdefault(best[0], []).append(best[1])
        elif must_run and not any(facts.prediction and facts.prediction.conflicts for facts in stacks):
            why = f"Not judged: {target.word or 'the request'} is not known to install its trainer."
            yield Report(reading=RunReading((), (Unread(Location(str(files[0])), why),)))
    for place, facts in enumerate(stacks):
        if target.code and place == 0:
            from envcheck.commands.check_scripts import of_found_scripts
            from envcheck.commands.own_code import judge_own_code

            named = [file for files in runs for file in files]
            yield judge_own_code(target.code, facts, rules, target.in_extras)
            yield Report(of_found_scripts(Path(split_extras(target.word)[0]), named, facts, rules))
            if target.code.sources and not with_runs:
                yield replace(
                    diagnose(replace(facts, run=Run(scripts=target.code.sources)), rules), reading=None
                )
                continue
        yield from (diagnose(each, rules) for each in with_runs.get(place, [facts]))


def _reading(targets: Sequence["Target"], reports: Sequence[Report]) -> RunReading | None:
    readings = [report.reading for report in reports if report.reading]
    said = [sentence for one in targets for sentence in one.said]
    said += [sentence for one in readings for sentence in one.read_as]
    unread = tuple(dict.fromkeys(part for one in readings for part in one.unread))
    rehearse = next((one.rehearse for one in readings if one.rehearse), None)
    return RunReading(tuple(dict.fromkeys(said)), unread, rehearse) if said or unread else None


def _nothing_in(file: str, rules: Sequence[Rule]) -> Report:
    """Only a note, since pre-commit passes every pyproject.toml, even one that only configures tools."""
    from envcheck.diagnose.findings import reported

    return Report(reported("nothing-to-install", rules, location=Location(file)))


def _install_machine(plan: InstallPlan, here: Facts, stated: StatedTarget) -> Facts:
    """The machine that the plan installs on. The Python that a file asks for replaces the local one."""
    machine, python = here.machine, here.python
    if machine.system not in (None, "Linux") and (stated.gpu is not None or plan.image):
        machine = Machine(system="Linux")
    if image := plan.image:
        nvcc = image.cuda if image.nvcc else None
        machine = replace(machine, system="Linux", glibc=image.glibc, nvcc=nvcc, cuda_home=None, shm_mib=None)
        python = None
    elif python and plan.requires_python and not _suits(python, plan.requires_python):
        python = None
    return Facts(python=plan.python or python, machine=machine)


def _suits(python: str, requires_python: str) -> bool:
    try:
        return admits_python(requires_python, python)
    except ValueError:  # a range in another notation, such as Poetry's ^3.10, rules nothing out
        return True


def _before_install(item: Unchecked) -> Unchecked:
    """Advice such as `pip show vllm` is of no use while nothing is installed."""
    if re.match(r"(pip|python) ", item.how):
        return replace(item, how="pass --online, or run envcheck doctor after the install")
    return item
