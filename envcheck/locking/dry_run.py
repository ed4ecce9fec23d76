"""One run of an installer as uv resolves it today, steered by no rule. This is `check --online`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from envcheck.errors import InputError
from envcheck.locking.lines import lockable, names_a_tree
from envcheck.locking.options import LockOptions
from envcheck.locking.refusal import shortened
from envcheck.locking.resolver import NoResolutionError, resolve
from envcheck.locking.target import target_of
from envcheck.locking.words import request_of
from envcheck.records.facts import Facts
from envcheck.records.installs import DryRun, InstallStep, RequirementLine
from envcheck.records.repository import Repository
from envcheck.versions import canonical

_SOURCE_ONLY = re.compile(r"([A-Za-z0-9][\w.-]*)(?:[=<>!~]\S*| \d\S*)? ha(?:s|ve) no usable wheels")


def try_step(step: InstallStep, present: Mapping[str, str | None], target: Facts) -> DryRun:
    """No setup.py runs, so a line that only a build would resolve is left out, and reported as such."""
    lines = [line for line in step.requirements if _is_a_release(line)]
    left_out = [line.text for line in step.requirements if line not in lines]
    found = request_of(lines, [Repository(Path(), (), index_options=step.index_options)])
    renewed = {requirement.name for requirement in step.requirements} if step.upgrades else set()
    kept = {name: version for name, version in present.items() if version and name not in renewed}
    machine = target_of(replace(target, machine=replace(target.machine, vendor=None)))
    wanted = list(found.requirements)
    while wanted:
        request = replace(found, requirements=tuple(wanted))
        try:
            pins = resolve(LockOptions(request, machine, (), None, lambda _: None, kept)).pins
        except NoResolutionError as conflict:
            unbuilt = set(map(canonical, _SOURCE_ONLY.findall(str(conflict))))
            if not unbuilt:
                return DryRun(refusal=shortened(str(conflict)))
            rest = [one for one in wanted if canonical(one.name) not in unbuilt]
            left_out += sorted(unbuilt)
            wanted = rest if len(rest) < len(wanted) else []
        else:
            return DryRun({name: pin.version for name, pin in pins.items()}, tuple(left_out))
    return DryRun(left_out=tuple(left_out))


def _is_a_release(line: RequirementLine) -> bool:
    try:
        return not names_a_tree(lockable(line))
    except InputError:
        return False
