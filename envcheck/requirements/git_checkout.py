"""What git knows of a checkout. Only plumbing commands run, which start none of its configured programs."""

import os
import subprocess
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from envcheck.requirements.sources import git_url


def last_change(folder: Path, paths: Sequence[str] = (".",)) -> date | None:
    """The day of the last commit that changed one of these, or None outside a git checkout."""
    lines = _git(folder, "rev-list", "-1", "--format=%cs", "HEAD", "--", *paths).split()
    try:
        return date.fromisoformat(lines[-1]) if lines else None
    except ValueError:
        return None


def origin(folder: Path) -> str:
    return _git(folder, "config", "--get", "remote.origin.url")


def submodule_url(folder: Path) -> str | None:
    """For a place in a submodule that is not checked out, the requirement's URL of the recorded commit."""
    place = Path(os.path.abspath(folder))  # noqa: PTH100 - links are not followed
    top = next((one for one in place.parents if os.path.isfile(one / ".gitmodules")), None)  # noqa: PTH113
    if top is None:
        return None
    listed = _git(top, "config", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.(path|url)$")
    settings = dict(line.partition(" ")[::2] for line in listed.split("\n"))
    for key, path in settings.items():
        remote = settings.get(key.removesuffix("path") + "url", "")
        if key.endswith(".path") and place.is_relative_to(top / path) and ":" in remote:
            entry = _git(top, "ls-tree", "HEAD", "--", path).split()
            inside = place.relative_to(top / path)
            if entry[1:2] == ["commit"] and not os.path.exists(top / path / ".git"):  # noqa: PTH110
                return git_url(remote, entry[2]) + (f"#subdirectory={inside}" if inside.parts else "")
    return None


def _git(folder: Path, *arguments: str) -> str:
    # A hook's GIT_DIR would point elsewhere, and a partial clone would fetch what it lacks.
    variables = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")
    }
    try:
        done = subprocess.run(
            ["git", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never", *arguments],
            cwd=folder,
            env={**variables, "GIT_NO_LAZY_FETCH": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=20,
            check=False,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.strip() if done.returncode == 0 else ""
