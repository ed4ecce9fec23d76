"""One way in which something is installed, before its extras are chosen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envcheck.errors import InputError
from envcheck.records.installs import InstallPlan
from envcheck.requirements.checkouts import Checkouts
from envcheck.requirements.project import Project
from envcheck.requirements.uv_project import conflicting
from envcheck.versions import canonical

MAX_PLANS = 100


@dataclass(frozen=True)
class Route:
    path: Path
    # Given the extras, a plan for each environment or final Docker stage. The first is the main one.
    plans: Callable[[Sequence[str]], list[InstallPlan]]
    options: Sequence[str] = ()  # the extras and groups to choose from
    alone: Sequence[str] = ()  # those of them that are worth judging one by one
    notes: Sequence[str] = ()
    projects: Sequence[Project] = ()  # those that the options are of

    @classmethod
    def of_project(cls, project: Project) -> "Route":
        """Its dependencies, without the project itself."""
        checkouts = Checkouts()
        return cls(
            project.path,
            lambda extras: [checkouts.dependencies(project, extras)],
            project.options,
            usable(project),
            projects=[project],
        )

    @classmethod
    def of_plans(cls, path: Path, plans: Sequence[InstallPlan]) -> "Route":
        checkouts = Checkouts()
        options = [name for project in checkouts.in_plan(plans[0]) for name in project.options]
        return cls(
            path,
            lambda extras: [checkouts.followed(one, extras) for one in plans],
            list(dict.fromkeys(options)),
        )

    @property
    def brings(self) -> dict[str, frozenset[str]]:
        """The packages that each option lists."""
        return {
            option: frozenset(str(one.name) for one in project.listed(option).requirements if one.name)
            for project in self.projects
            for option in project.options
        }

    def every_plan(self) -> list[InstallPlan]:
        """Without extras, then with each."""
        plans = self.plans(())
        if len(plans) + len(self.alone) > MAX_PLANS:
            raise InputError(f"{self.path} has more than {MAX_PLANS} extras, groups or stages")
        return plans + [self.plans([option])[0] for option in self.alone]

    def plan_with(self, extras: Sequence[str]) -> InstallPlan:
        chosen = list(dict.fromkeys(map(canonical, extras)))
        for extra in chosen:
            if extra not in self.options:
                others = f"it has {', '.join(self.options)}" if self.options else "it has none"
                raise InputError(f"{self.path} has no extra or group {extra[:40]!r}; {others}")
        return self.plans(chosen)[0]

    def noting(self, *notes: str) -> "Route":
        return replace(self, notes=(*self.notes, *notes))


def usable(project: Project) -> list[str]:
    """Its extras and groups, less those that it says cannot go with the project itself."""
    apart = set().union(*(names for names in conflicting(project) if "" in names))
    return [name for name in project.options if name not in apart]
