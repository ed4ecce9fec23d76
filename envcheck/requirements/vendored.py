"""A training framework whose source lies in the repository outranks the release of that name."""

import os
from dataclasses import replace
from pathlib import Path

from envcheck.catalog.frameworks import Framework, frameworks
from envcheck.records.installs import InstallPlan, RequirementLine
from envcheck.requirements.checkouts import Checkouts
from envcheck.requirements.project_files import read_project

_PLACES = ("", "src", "third_party", "thirdparty", "3rdparty", "external", "vendor", "libs", "deps")


def with_vendored(plan: InstallPlan, folder: Path) -> InstallPlan:
    """`plan` has been followed. A copy that is a project is installed, and a bare package is run in place."""
    local = {one.name for step in plan.steps for one in step.local}
    for framework in frameworks():
        lines = [one for step in plan.steps for one in step.requirements if _is_release(one, framework)]
        if not lines or framework.distribution in local:
            continue
        copy = _copy_of(framework, folder)
        if copy is None and not os.path.isfile(folder / framework.import_name / "__init__.py"):  # noqa: PTH113
            continue
        steps = []
        for step in plan.steps:
            kept = replace(step, requirements=tuple(one for one in step.requirements if one not in lines))
            own = next((one for one in step.requirements if one in lines), None)
            steps.append(kept)
            if copy and own:
                line = replace(own, specifier="", url=str(copy.absolute()), source="tree", editable=True)
                alone = replace(step, requirements=(line,), local=(), files=(), locked=())
                followed = Checkouts().followed(InstallPlan((alone,)))
                added = followed.steps[0]
                plan = replace(plan, unread=plan.unread + followed.unread)
                steps[-1] = replace(
                    kept,
                    requirements=kept.requirements + added.requirements,
                    local=kept.local + added.local,
                    files=kept.files + added.files,
                )
        where = copy or folder / framework.import_name
        note = f"{where} is the repository's own {framework.title}, and stands for {lines[0].text}."
        plan = replace(plan, steps=tuple(steps), notes=(*plan.notes, note))
    return plan


def _is_release(line: RequirementLine, framework: Framework) -> bool:
    return line.name == framework.distribution and line.source == "index" and line.role == "requirement"


def _copy_of(framework: Framework, folder: Path) -> Path | None:
    names = dict.fromkeys((framework.distribution, framework.import_name, framework.title))
    for place in (folder, *(folder / above / name for above in _PLACES for name in names)):
        project = read_project(place)
        if project and project.name == framework.distribution:
            return place
    return None
