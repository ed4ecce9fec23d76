"""One run of an installer as uv resolves it today, steered by no rule. This is `check --online`."""

import re
from collections.abc import Mapping
from dataclasses import replace

from envcheck.errors import InputError
from envcheck.locking.options import LockOptions
from envcheck.locking.refusal import shortened
from envcheck.locking.request import Request
from envcheck.locking.resolver import NoResolutionError, resolve
from envcheck.locking.target import target_of
from envcheck.records.facts import Facts
from envcheck.records.installs import DryRun, InstallStep
from envcheck.requirements import RequirementList, add_requirement
from envcheck.versions import canonical

_SOURCE_ONLY = re.compile(r"([A-Za-z0-9][\w.-]*)(?:[=<>!~]\S*)? ha(?:s|ve) no usable wheels")


def try_step(step: InstallStep, present: Mapping[str, str | None], target: Facts) -> DryRun:
    """No setup.py runs, so a line that has only source is left out, and reported as such."""
    found, left_out = RequirementList(), []
    for requirement in step.requirements:
        try:
            add_requirement(requirement, found)
        except InputError:
            left_out.append(requirement.text)
    renewed = {requirement.name for requirement in step.requirements} if step.upgrades else set()
    kept = {name: version for name, version in present.items() if version and name not in renewed}
    machine = target_of(replace(target, machine=replace(target.machine, vendor=None)))
    wanted = found.requirements
    while wanted:
        request = Request(
            tuple(wanted), tuple(found.constraints), step.index_options, overrides=tuple(found.overrides)
        )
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
