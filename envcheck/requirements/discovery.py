"""Find how the repository in a folder installs itself."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from envcheck.errors import InputError
from envcheck.records.installs import InstallPlan, InstallStep, RequirementLine
from envcheck.records.run import Location
from envcheck.requirements.checkouts import Checkouts
from envcheck.requirements.kinds import read_route
from envcheck.requirements.own_lock import with_own_lock
from envcheck.requirements.pip_file import read_pip_file
from envcheck.requirements.project import AS_IT_SAYS, Project
from envcheck.requirements.project_files import is_project, read_project
from envcheck.requirements.route import Route, usable
from envcheck.requirements.spec import local_path
from envcheck.requirements.vendored import with_vendored
from envcheck.text import read_named_file

_README = r"(readme|install(ation)?)(\.(md|rst|txt))?"
_SCRIPT = (
    r"((env|conda)[-_])?(setup|install|(build|create|prepare|init)[-_](conda|env))"
    r"([-_](env\w*|conda|deps))?\.sh"
)
_REQUIREMENTS = r"(requirements?|reqs?)\.(txt|in)"
_MORE_REQUIREMENTS = r"(.*[-_.])?requirements?([-_.].*)?\.(txt|in)"
_CONDA = r"(.*[-_])?(environment|env|conda)([-_].*)?\.ya?ml"
_NOT_FOR_TRAINING = re.compile(
    r"(^|[-_.])(dev|docs?|tests?|lint|eval\w*|demo|ci|npu|ascend|amd|rocm|cpu|mac|tpu|xpu|examples?)($|[-_.])",
    re.I,
)
_SKIPPED_FOLDERS = ("node_modules", "site-packages", "third_party", "build", "dist", "venv")


def find_route(folder: Path) -> Route:
    """The first of these that says something. Raises InputError if none does.

    1. A README, if its commands name the repository's own files: it says which of them count.
    2. An install script.
    3. The project's metadata, after a requirements.txt beside it.
    4. A lock file, a conda file, another requirements file, or a Dockerfile.
    5. The one folder below that has any of the above.
    6. A README's commands by themselves.
    """
    readmes = list(_readme_plans(folder))
    route = _own_route(folder, readmes) or _route_below(folder, has_readme=bool(readmes))
    if route is None and readmes:
        route = _of_commands(folder, readmes[0], from_readme=True)
    if route is None:
        raise InputError(
            f"nothing in {folder} says how it is installed: no requirements file, pyproject.toml, setup.py, "
            "conda file, install script, Dockerfile or README with install commands. "
            "Name the file or the packages"
        )
    plans = route.plans
    return replace(
        route, path=folder, plans=lambda extras: [with_vendored(one, folder) for one in plans(extras)]
    )


def _own_route(folder: Path, readmes: Sequence[InstallPlan]) -> Route | None:
    if readmes:
        from envcheck.requirements.readme import uses_own_files

        if told := next(filter(uses_own_files, readmes), None):
            return _of_commands(folder, told, from_readme=True)
    finders: list[Callable[[Path], Route | None]] = [_by_script, _by_project, _by_other_file]
    if os.path.isfile(folder / "uv.lock"):  # noqa: PTH113 - never raises
        finders.insert(0, _by_project)
    return next(filter(None, (finder(folder) for finder in finders)), None)


def _readme_plans(folder: Path) -> Iterator[InstallPlan]:
    for path in sorted(_files(folder, _README), key=lambda one: one.stem.lower() != "readme"):
        text = read_named_file(path)
        if re.search(r"install|uv sync|conda env|\.sh\b", text):
            from envcheck.requirements.readme import read_readme  # loads tree-sitter

            if plan := read_readme(text, path):
                yield plan


def _by_script(folder: Path, *below: str) -> Route | None:
    for path in _files(folder.joinpath(*below), _SCRIPT):
        text = read_named_file(path)
        if re.search(r"install|uv sync|conda env", text):
            from envcheck.requirements.install_script import read_script

            with_packages = (plan for plan in read_script(text, path) if _installs_packages(plan))
            if plan := next(with_packages, None):
                return _of_commands(folder, plan)
    return None


def _installs_packages(plan: InstallPlan) -> bool:
    return any(one.name not in ("pip", "uv") for step in plan.steps for one in step.requirements)


def _by_project(folder: Path) -> Route | None:
    project = read_project(folder)
    listed = project.dependencies if project else None
    beside = next(_files(folder, _REQUIREMENTS), None)
    is_managed = any(os.path.isfile(folder / name) for name in ("uv.lock", "poetry.lock"))  # noqa: PTH113
    has_own = bool(listed and listed.requirements)
    if project and has_own and (is_managed or project.indexes or "sources" in project.uv):
        beside = None
    if beside and listed and has_own and any(os.path.samefile(beside, one) for one in listed.files):  # noqa: PTH121
        beside = None
    plan = read_pip_file(read_named_file(beside), beside)[0] if beside else InstallPlan(())
    if project and (has_own or beside or (listed and listed.unread) or project.options):
        plan = replace(plan, steps=(*plan.steps, _installing(project)))
    return _of_commands(folder, plan) if plan.steps else None


def _by_other_file(folder: Path) -> Route | None:
    found = (
        *_files(folder, r"pylock(\.[^.]+)?\.toml|uv\.lock|poetry\.lock"),
        *(one for one in _files(folder, _CONDA) if re.search(r"^dependencies:", read_named_file(one), re.M)),
        *_files(folder, _MORE_REQUIREMENTS),
        *_files(folder / "requirements", r".*\.(txt|in)"),
    )
    meant = [one for one in found if not _NOT_FOR_TRAINING.search(one.stem)]
    if meant:
        best = min(meant, key=lambda one: not re.search(r"lock|train|grpo|rl\b|gpu", one.name.lower()))
        others = [str(one) for one in meant if one != best]
        notes = [f"Not read: {', '.join(others[:5])}. Name such a file to use it instead."] if others else []
        return read_route(best).noting(*notes)
    if route := _by_script(folder, "scripts"):
        return route
    dockerfiles = (*_files(folder, r"(docker|container)file.*"), *_files(folder / "docker", r"dockerfile.*"))
    routes = (read_route(one) for one in dockerfiles if not _NOT_FOR_TRAINING.search(one.name))
    return next((one for one in routes if any(step.command for step in one.plans(())[0].steps)), None)


def _route_below(folder: Path, *, has_readme: bool) -> Route | None:
    level = [folder]
    for _ in range(2):
        level = [one for parent in level for one in _folders(parent)][:200]
        found = [one for one in level if is_project(one) or any(_files(one, f"{_REQUIREMENTS}|{_CONDA}"))]
        routes = {one: route for one in found[:20] if (route := _own_route(one, list(_readme_plans(one))))}
        if len(routes) == 1:
            return next(iter(routes.values()))
        if routes and not has_readme:
            names = ", ".join(f"./{one}" if not one.is_absolute() else str(one) for one in routes)
            raise InputError(f"{folder} has no install files of its own; name one of its projects: {names}")
        if routes:
            break
    return None


def _of_commands(folder: Path, plan: InstallPlan, *, from_readme: bool = False) -> Route:
    """Extras go to each project that the commands install, and to the one in `folder` in any case."""
    checkouts = Checkouts()
    named = checkouts.in_plan(plan)
    own = read_project(folder)
    is_apart = own is not None and not any(os.path.samefile(own.folder, one.folder) for one in named)  # noqa: PTH121
    projects = [*named, own] if own and is_apart else named

    def plans(extras: Sequence[str]) -> list[InstallPlan]:
        chosen = _without_extras(plan) if extras and from_readme else plan
        if own and is_apart and any(one in own.options for one in extras):
            chosen = replace(chosen, steps=(*chosen.steps, _installing(own)))
        return [with_own_lock(checkouts.followed(chosen, extras), folder, own, extras)]

    options = list(dict.fromkeys(name for project in projects for name in project.options))
    return Route(folder, plans, options, usable(own) if own and not is_apart else (), projects=projects)


def _without_extras(plan: InstallPlan) -> InstallPlan:
    """A README's extras are an example, which the user's own choice replaces."""

    def bare(line: RequirementLine) -> RequirementLine:
        in_readme = line.location is not None and line.location.file == plan.files[0]
        return replace(line, extras=()) if in_readme and local_path(line) else line

    steps = (replace(step, requirements=tuple(map(bare, step.requirements))) for step in plan.steps)
    return replace(plan, steps=tuple(steps))


def _installing(project: Project) -> InstallStep:
    folder = str(project.folder.absolute())
    line = RequirementLine(Location(str(project.path)), AS_IT_SAYS, url=folder, source="tree", editable=True)
    return InstallStep((line,))


def _files(folder: Path, pattern: str) -> Iterator[Path]:
    """Those whose names match, the shortest name first."""
    names = (one for one in _entries(folder) if re.fullmatch(pattern, one.name, re.IGNORECASE))
    yield from sorted(filter(os.path.isfile, names), key=lambda one: (len(one.name), one.suffix != ".txt"))


def _folders(folder: Path) -> list[Path]:
    shown = (
        one for one in _entries(folder) if not one.name.startswith(".") and one.name not in _SKIPPED_FOLDERS
    )
    return [one for one in shown if not _NOT_FOR_TRAINING.search(one.name) and _is_own_folder(one)]


def _is_own_folder(folder: Path) -> bool:
    """Not a link, a virtual environment, or a lock that envcheck wrote."""
    marks = ("pyvenv.cfg", "envcheck.lock.json")
    is_made = any(os.path.exists(folder / mark) for mark in marks)  # noqa: PTH110 - never raises
    return folder.is_dir() and not folder.is_symlink() and not is_made


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []
