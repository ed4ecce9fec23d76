"""`envcheck check`."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envcheck.catalog.rules import Rule
from envcheck.commands.arguments import StrPath
from envcheck.commands.facts import collect_machine
from envcheck.commands.rulebook import chosen_rules
from envcheck.commands.target import StatedTarget, with_target
from envcheck.errors import InputError
from envcheck.records.facts import Facts, Machine
from envcheck.records.findings import Report, Unchecked, combined
from envcheck.records.installs import InstallPlan, InstallStep, RequirementLine
from envcheck.records.repository import OwnCode
from envcheck.records.run import Location, Run, RunReading
from envcheck.versions import admits_python


def check(
    *wanted: StrPath,
    python: StrPath | None = None,
    dump: StrPath | None = None,
    gpu: str | None = None,
    driver: str | None = None,
    python_version: str | None = None,
    glibc: str | None = None,
    arch: str | None = None,
    ignore: Iterable[str] = (),
    rules: Iterable[StrPath] = (),
    online: bool = False,
) -> Report:
    """Find what will break once these requirements are installed, without installing them.

    The environment, target and rule keywords are described in ``help(envcheck)``.

    :param wanted: Requirement specs such as ``"trl==0.14.0"``, files that list or install requirements,
        and repositories' folders; by default the current folder. Each file or folder is judged on its own,
        together with the specs. ``".[train]"`` names extras.
    :param online: Resolve in full with uv against today's index, instead of predicting offline.
    :returns: The findings, and the checks that lacked a fact.
    :raises ValueError: If an argument is invalid or a file cannot be read.
    """
    from envcheck.diagnose import diagnose
    from envcheck.requirements.predict.install import predict

    stated = StatedTarget(gpu, driver, python_version, glibc, arch)
    chosen = chosen_rules(ignore, rules)
    read = _read([os.fspath(word) for word in wanted])
    here = collect_machine(python, dump)
    resolver = None
    if online:
        from envcheck.locking.dry_run import try_step

        resolver = try_step
    reports = [_nothing_in(one.word, chosen) for one in read if not one.plans]
    for one in read:
        for plan in one.plans:
            facts = predict(plan, with_target(_install_machine(plan, here, stated), stated), resolver)
            if one.code and plan is one.plans[0]:
                from envcheck.commands.own_code import judge_own_code

                reports.append(judge_own_code(one.code, facts, chosen, one.in_extras))
                facts = replace(facts, run=Run(scripts=one.code.sources) if one.code.sources else None)
            reports.append(diagnose(facts, chosen))
    report = combined(reports)
    said = tuple(sentence for one in read for sentence in one.said)
    return replace(
        report,
        unchecked=tuple(dict.fromkeys(map(_before_install, report.unchecked))),
        reading=RunReading(said) if said else None,
    )


@dataclass(frozen=True)
class _Target:
    """A file or folder that was named, or the specs by themselves."""

    word: str
    plans: Sequence[InstallPlan]
    said: Sequence[str] = ()  # how a folder was read
    code: OwnCode | None = None  # of a folder
    in_extras: frozenset[str] = frozenset()  # the packages of the extras, unless some were chosen


def _read(words: Sequence[str]) -> list[_Target]:
    from envcheck.catalog import index
    from envcheck.requirements import names_a_file, read_spec

    files = [word for word in words or ["."] if names_a_file(word)]
    specs = tuple(read_spec(word, None) for word in words if word not in files)
    for spec in specs:
        if spec.problem and not spec.name:
            raise InputError(f"{spec.text!r} is neither a file nor a requirement")
    if files:
        return [_read_file(word, specs) for word in files]
    if all(spec.text.isidentifier() and spec.name not in index.packages() for spec in specs):
        raise InputError(f"{specs[0].text} is neither a file nor a package that envcheck knows")
    return [_Target("", [InstallPlan((InstallStep(specs),))])]


def _read_file(word: str, specs: tuple[RequirementLine, ...]) -> _Target:
    from envcheck.requirements import split_extras
    from envcheck.requirements.discovery import find_route
    from envcheck.requirements.kinds import read_route
    from envcheck.requirements.own_code import read_own_code
    from envcheck.requirements.own_lock import held_to_lock
    from envcheck.requirements.repository import files_of

    name, extras = (word, ()) if os.path.exists(word) else split_extras(word)  # noqa: PTH110 - never raises
    is_folder = os.path.isdir(name)  # noqa: PTH112
    route = (find_route if is_folder else read_route)(Path(name))
    plans = [route.plan_with(extras)] if extras else route.every_plan()
    held = (replace(plan, steps=tuple(map(held_to_lock, plan.steps))) for plan in plans)
    target = _Target(word, _distinct(_with_specs(plan, specs) for plan in held))
    if not is_folder:
        return target
    code = read_own_code(Path(name), plans[0])
    said = [f"Read {', '.join(files_of(plans[0]))}.", *route.notes, *plans[0].notes]
    if code.entry_points:
        said.append(f"Followed the imports of {', '.join(map(str, code.entry_points))}.")
    in_extras = frozenset().union(*([] if extras else route.brings.values()))
    return replace(target, said=said, code=code, in_extras=in_extras)


def _with_specs(plan: InstallPlan, specs: tuple[RequirementLine, ...]) -> InstallPlan:
    *earlier, last = plan.steps or (InstallStep(()),)
    return replace(plan, steps=(*earlier, replace(last, requirements=last.requirements + specs)))


def _distinct(plans: Iterable[InstallPlan]) -> list[InstallPlan]:
    """Drop each plan that differs from an earlier one only in packages that no rule concerns."""
    from envcheck.catalog import index

    kept: dict[object, InstallPlan] = {}
    for plan in plans:
        requirements = [one for step in plan.steps for one in step.requirements]
        if requirements or plan.image or plan.unread:
            relevant = (one for one in requirements if one.problem or one.name in index.packages())
            kept.setdefault((plan.image, plan.unread, *relevant), plan)
    return list(kept.values())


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
