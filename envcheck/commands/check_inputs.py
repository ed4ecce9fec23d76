"""What the words given to `check` name: things to install, and launch files to judge against them."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from envcheck.catalog import index
from envcheck.errors import InputError, NoInstallFileError
from envcheck.records.installs import InstallPlan, InstallStep, RequirementLine
from envcheck.records.repository import OwnCode
from envcheck.requirements import names_a_file, read_spec, split_extras
from envcheck.requirements.discovery import find_route
from envcheck.requirements.kinds import read_route
from envcheck.requirements.own_code import read_own_code
from envcheck.requirements.own_lock import held_to_lock
from envcheck.requirements.repository import files_of

_SCRIPTS = (".py", ".sh", ".bash", ".sbatch", ".slurm", ".ipynb")


@dataclass(frozen=True)
class Target:
    """A file or folder that was named, or the specs by themselves."""

    word: str
    plans: Sequence[InstallPlan]
    said: Sequence[str] = ()  # how a folder or a notebook was read
    code: OwnCode | None = None  # of a folder
    in_extras: frozenset[str] = frozenset()  # the packages of the extras, unless some were chosen

    @property
    def is_notebook(self) -> bool:
        return self.word.lower().endswith(".ipynb")


@dataclass
class Inputs:
    targets: list[Target] = field(default_factory=list)
    launch_files: list[Path] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)  # files of neither kind


def read_inputs(words: Sequence[str], gpu: str | None) -> Inputs:
    files = [word for word in words if names_a_file(word)]
    specs = tuple(read_spec(word, None) for word in words if word not in files)
    for spec in specs:
        if spec.problem and not spec.name:
            raise InputError(f"{spec.text!r} is neither a file nor a requirement")
    inputs = Inputs()
    for word in files:
        try:
            target = _read_file(word, specs, gpu)
        except NoInstallFileError:
            target = None
        if target and (target.plans or not target.is_notebook):
            inputs.targets.append(target)
        elif _is_launch_file(Path(word)):
            inputs.launch_files.append(Path(word))
        else:
            inputs.passed_over.append(word)
    if specs and not inputs.targets:
        if all(spec.text.isidentifier() and spec.name not in index.packages() for spec in specs):
            raise InputError(f"{specs[0].text} is neither a file nor a package that envcheck knows")
        inputs.targets.append(Target("", [InstallPlan((InstallStep(specs),))]))
    elif not inputs.targets and (inputs.launch_files or not words):
        inputs.targets.append(_read_file(".", (), gpu))
    return inputs


def _is_launch_file(path: Path) -> bool:
    """The hook passes every environment.yaml, and in reinforcement learning that may describe a task."""
    is_config = path.suffix in (".yaml", ".yml", ".json") and not path.name.startswith("environment")
    return is_config or path.suffix.lower() in _SCRIPTS or not (path.suffix or path.name.endswith("ignore"))


def _read_file(word: str, specs: tuple[RequirementLine, ...], gpu: str | None) -> Target:
    name, extras = (word, ()) if os.path.exists(word) else split_extras(word)  # noqa: PTH110 - never raises
    is_folder = os.path.isdir(name)  # noqa: PTH112
    route = find_route(Path(name)) if is_folder else read_route(Path(name), gpu)
    plans = [route.plan_with(extras)] if extras else route.every_plan()
    held = (replace(plan, steps=tuple(map(held_to_lock, plan.steps))) for plan in plans)
    target = Target(word, _distinct(_with_specs(plan, specs) for plan in held))
    if not is_folder:
        return replace(target, said=[note for plan in plans if plan.preinstalled for note in plan.notes])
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
    kept: dict[object, InstallPlan] = {}
    for plan in plans:
        requirements = [one for step in plan.steps for one in step.requirements]
        if requirements or plan.image or plan.unread:
            relevant = (one for one in requirements if one.problem or one.name in index.packages())
            kept.setdefault((plan.image, plan.unread, *relevant), plan)
    return list(kept.values())
