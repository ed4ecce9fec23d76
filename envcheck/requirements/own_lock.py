"""The lock file beside a project, which says what its authors had."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from envcheck.records.installs import InstallPlan, InstallStep, RequirementLine
from envcheck.requirements.lock_files import LockFile
from envcheck.requirements.markers import is_usual
from envcheck.requirements.project import Project
from envcheck.text import read_named_file

_NAMES = ("uv.lock", "poetry.lock", "pylock.toml")


def with_own_lock(
    plan: InstallPlan, folder: Path, project: Project | None, extras: Sequence[str]
) -> InstallPlan:
    """The step that installs `project` gains the lock file's pins, and its commits for git sources."""
    path = next((folder / name for name in _NAMES if os.path.isfile(folder / name)), None)  # noqa: PTH113
    if path is None or project is None:
        return plan

    def locked(step: InstallStep) -> InstallStep:
        if os.path.realpath(project.path) not in map(os.path.realpath, step.files):
            return step
        chosen = [*extras, *(extra for one in step.local if one.name == project.name for extra in one.extras)]
        pins = LockFile(read_named_file(path), path).plan(chosen).steps[0].requirements
        pins = tuple(one for one in pins if not one.problem and is_usual(one.marker))
        commits = {one.name: one for one in pins if (one.url or "").startswith("git+")}
        return replace(
            step,
            requirements=tuple(_at_commit(one, commits.get(one.name)) for one in step.requirements),
            locked=tuple(one for one in pins if one.source == "index" and one.specifier),
            files=(*step.files, str(path)),
        )

    return replace(plan, steps=tuple(map(locked, plan.steps)))


def _at_commit(line: RequirementLine, pin: RequirementLine | None) -> RequirementLine:
    """Unless the project has since named another repository or another commit."""
    if pin is None or not line.url or not pin.url:
        return line
    (remote, revision), (pinned_remote, commit) = _parts(line.url), _parts(pin.url)
    is_other_commit = re.fullmatch(r"[0-9a-f]{7,40}", revision) and not commit.startswith(revision)
    return line if remote != pinned_remote or is_other_commit else replace(line, url=pin.url)


def _parts(url: str) -> tuple[str, str]:
    host, _, path = url.partition("#")[0].partition("://")[2].partition("/")
    path, _, revision = path.partition("@")
    return f"{host}/{path}".lower().rstrip("/").removesuffix(".git"), revision


def held_to_lock(step: InstallStep) -> InstallStep:
    """With the lock file's pins as constraints, unless the project has moved on from them."""
    versions = {one.name: one.specifier.removeprefix("==") for one in step.locked}
    asked = (one for one in step.requirements if one.name in versions and one.source == "index")
    if not all(SpecifierSet(one.specifier).contains(versions[one.name], prereleases=True) for one in asked):
        return step
    constraints = (replace(one, role="constraint") for one in step.locked)
    return replace(step, requirements=(*step.requirements, *constraints))
