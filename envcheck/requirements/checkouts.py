"""Follow a requirement that names a folder to what the project there requires."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from envcheck.errors import InputError
from envcheck.records.installs import InstallPlan, InstallStep, LocalPackage, RequirementLine
from envcheck.records.run import Location
from envcheck.requirements import uv_project
from envcheck.requirements.git_checkout import submodule_url
from envcheck.requirements.markers import all_of, is_usual
from envcheck.requirements.paths import possible_roots, shortest
from envcheck.requirements.project import ALL_EXTRAS, AS_IT_SAYS, Listed, Project
from envcheck.requirements.project_files import PROJECT_FILES, is_project, read_project
from envcheck.requirements.setup_cfg import SETUPTOOLS
from envcheck.requirements.shapes import strings
from envcheck.requirements.spec import local_path, read_spec
from envcheck.versions import canonical

MAX_PROJECTS = 200


class Checkouts:
    """Reads each project once, however many plans install it."""

    def __init__(self) -> None:
        self._projects: dict[Path, Project | None] = {}

    def named_by(self, line: RequirementLine) -> Project | None:
        place = _place(line)
        if place is None or line.role != "requirement":
            return None
        folder = shortest(place.parent if place.name in PROJECT_FILES else place)
        if folder not in self._projects:
            if len(self._projects) >= MAX_PROJECTS:
                raise InputError(f"{line.location}: more than {MAX_PROJECTS} local packages are installed")
            self._projects[folder] = read_project(folder)
        return self._projects[folder]

    def in_plan(self, plan: InstallPlan) -> list[Project]:
        """Those that it names itself."""
        lines = (line for step in plan.steps for line in step.requirements)
        return list(filter(None, map(self.named_by, lines)))

    def followed(self, plan: InstallPlan, extras: Collection[str] = ()) -> InstallPlan:
        """With what its projects require. Each that has one of `extras` is installed with it."""
        steps, unread = [], list(plan.unread)
        for step in plan.steps:
            found = _Step(self, step)
            for line in step.requirements:
                project = self.named_by(line)
                more = [one for one in extras if project and one in project.options]
                found.add(replace(line, extras=(*line.extras, *more)) if more else line, on_top=True)
            steps.append(found.whole())
            unread += found.listed.unread
        return _finished(replace(plan, steps=tuple(steps), unread=tuple(unread)), self.in_plan(plan))

    def dependencies(self, project: Project, extras: Sequence[str]) -> InstallPlan:
        """What a project requires, without the project itself."""
        found = _Step(self, InstallStep(()))
        found.add_project(project, extras, None, on_top=True)
        return _finished(InstallPlan((found.whole(),), unread=found.listed.unread), [project])


def _finished(plan: InstallPlan, projects: Sequence[Project]) -> InstallPlan:
    ranges = (one.requires_python for one in projects if one.requires_python)
    requires_python = plan.requires_python or ",".join(dict.fromkeys(ranges)) or None
    return replace(plan, requires_python=requires_python, unread=tuple(dict.fromkeys(plan.unread)))


@dataclass
class _Step:
    checkouts: Checkouts
    step: InstallStep
    listed: Listed = field(default_factory=Listed)  # all but the requirements
    requirements: list[RequirementLine] = field(default_factory=list)
    local: dict[str, LocalPackage] = field(default_factory=dict)
    by_name: dict[str | None, Project] = field(default_factory=dict)
    taken: set[tuple[Path, str, str | None]] = field(default_factory=set)  # a project, an extra, a marker
    chosen: dict[Path, set[str]] = field(default_factory=dict)  # the extras of each project
    top: Project | None = None  # whose uv settings hold

    def whole(self) -> InstallStep:
        uv = self.top.uv if self.top else {}
        prepared = uv.keys() & {
            "no-build-isolation",
            "no-build-isolation-package",
            "extra-build-dependencies",
        }
        return replace(
            self.step,
            requirements=tuple(dict.fromkeys(self.requirements)),
            index_options=tuple(dict.fromkeys(self.step.index_options + self.listed.index_options)),
            isolated=self.step.isolated and not prepared,
            local=tuple(self.local.values()),
            indexes=self.top.indexes if self.top else self.step.indexes,
            uv_settings={key: uv[key] for key in uv_project.RESOLVER_SETTINGS if key in uv},
            files=self.step.files + self.listed.files,
        )

    def add(self, line: RequirementLine, *, on_top: bool = False) -> None:
        place = _place(line)
        if project := self.checkouts.named_by(line):
            self._add_checkout(line, project, on_top=on_top)
        elif line.source == "index" and line.role == "requirement" and line.name in self.by_name:
            self.add_project(self.by_name[line.name], line.extras, line.marker)
        elif place is None:
            self.requirements.append(line)
        elif os.path.isfile(place) or line.source == "wheel":  # noqa: PTH113 - never raises
            self.requirements.append(replace(line, url=str(place.absolute())))
        elif url := submodule_url(place):
            cloned = read_spec(url, line.location)
            self.requirements.append(replace(line, name=line.name or cloned.name, url=url, editable=False))
        elif is_usual(line.marker):
            self.requirements.append(line)
            self.listed += Listed(unread=(line.location or Location(str(place)),))

    def _add_checkout(self, line: RequirementLine, project: Project, *, on_top: bool) -> None:
        if not is_usual(line.marker):
            return
        extras = _chosen(project, line)
        if self.step.resolves:
            self.add_project(project, extras, line.marker, on_top=on_top)
        else:
            self.listed += Listed(files=(str(project.path),))
        only_its_file = Path(line.url or "").name in PROJECT_FILES
        is_virtual = project.uv.get("package") is False or line.text == AS_IT_SAYS
        if only_its_file or (is_virtual and project.build_requires is None):
            return
        name = project.name or line.name or canonical(project.folder.absolute().name)
        earlier = self.local.get(name)
        self.local[name] = LocalPackage(
            name,
            project.folder,
            project.version,
            line.editable or bool(earlier and earlier.editable),
            tuple(dict.fromkeys([*(earlier.extras if earlier else ()), *extras])),
            project.build_requires or SETUPTOOLS,
            project.requires_python,
        )
        self.requirements.append(replace(line, name=name, specifier="", extras=(), url=str(project.folder)))

    def add_project(
        self, project: Project, extras: Sequence[str], marker: str | None, *, on_top: bool = False
    ) -> None:
        self.by_name.setdefault(project.name, project)
        bounds: tuple[RequirementLine, ...] = ()
        if on_top and (self.top is None or not (self.top.uv or self.top.indexes)):
            self.top = uv_project.workspace_root(project)
            bounds = self.top.bounds
            self.listed += Listed(index_options=tuple(uv_project.uv_options(self.top)))
        self._chosen_of(project).update(extras)
        for extra in ("", *extras):
            if {(project.path, extra, marker), (project.path, extra, None)} & self.taken:
                continue
            self.taken.add((project.path, extra, marker))
            # A marker that grew with each round of a cycle would never repeat.
            if sum(one[:2] == (project.path, extra) for one in self.taken) > 8:
                marker = None
            listed = project.listed(extra)
            self.listed += replace(listed, requirements=())
            for line in (*listed.requirements, *(() if extra else bounds)):
                marked = replace(line, marker=all_of(line.marker, marker))
                for one in uv_project.with_sources(
                    marked, project, self.top or project, self._chosen_of(project)
                ):
                    self.add(one)

    def _chosen_of(self, project: Project) -> set[str]:
        return self.chosen.setdefault(project.path, set())


def _chosen(project: Project, line: RequirementLine) -> list[str]:
    """The extras and groups that a line installs. uv's default group, dev, is of no use to a run."""
    chosen = [one for one in line.extras if one in project.options]
    if ALL_EXTRAS in line.extras:
        clashing = set().union(*uv_project.conflicting(project))
        chosen += (one for one in project.extras if one not in clashing)
    if line.text == AS_IT_SAYS:
        defaults = [canonical(one) for one in strings(project.uv, project.path, "default-groups")]
        every = project.uv.get("default-groups") == "all"
        chosen += (one for one in project.groups if (every or one in defaults) and one != "dev")
    return list(dict.fromkeys(chosen))


def _place(line: RequirementLine) -> Path | None:
    """pip takes a relative path from the folder that it runs in, which is the file's or one above it."""
    path = local_path(line)
    if path is None or line.problem:
        return None
    places = list(_candidates(path, line.location))
    existing = [one for one in places if is_project(one) or os.path.isfile(one)]  # noqa: PTH113
    return (existing or places)[0]


def _candidates(path: str, location: Location | None) -> Iterator[Path]:
    for root in possible_roots(Path(location.file)) if location else [Path()]:
        yield Path(os.path.normpath(root / path))
