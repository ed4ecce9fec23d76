"""A git source: the commit that its URL stands for, and the files there."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from envcheck.errors import InputError
from envcheck.locking.uv_compile import UnreachableError
from envcheck.secrets import hide_private_urls
from envcheck.uv import run_patiently

# A hook sets these for its own repository, which must not receive what is fetched here.
_OTHER_REPOSITORY = re.compile(r"GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|COMMON_DIR|NAMESPACE)")


@dataclass(frozen=True)
class GitSource:
    repository: str  # without "git+"; may hold a ${VARIABLE}
    revision: str = ""
    subdirectory: str = ""

    @classmethod
    def from_url(cls, url: str) -> "GitSource":
        """As pip reads it: https://pip.pypa.io/en/stable/topics/vcs-support/"""
        place, _, fragment = url.removeprefix("git+").partition("#")
        _, at, revision = urlsplit(place).path.rpartition("@")
        subdirectory = parse_qs(fragment).get("subdirectory", [""])[0]
        if not at:
            return cls(place, "", subdirectory)
        return cls(place.removesuffix(f"@{revision}"), unquote(revision), subdirectory)

    @property
    def url(self) -> str:
        folder = f"#subdirectory={self.subdirectory}" if self.subdirectory else ""
        return f"git+{self.repository}@{self.revision}{folder}"

    @property
    def is_pinned(self) -> bool:
        return bool(re.fullmatch(r"[0-9a-f]{40}", self.revision))


@contextmanager
def checked_out(
    name: str, source: GitSource, day: date | None, progress: Callable[[str], None]
) -> Iterator[tuple[GitSource, Path]]:
    """The source pinned to its commit, and the project's folder. A branch is taken as it was on `day`.

    Raises UnreachableError if the repository cannot be fetched, and InputError if it lacks what is named.
    """
    if source.revision.startswith("-") or ":" in source.revision:
        raise InputError(f"the URL of {name} names no git revision")
    progress(f"Fetching {name} from git")
    with tempfile.TemporaryDirectory(prefix="envcheck-") as temporary:
        git = _Git(name, Path(temporary).resolve(), progress)
        git.required("init", "--template=")
        git.required("remote", "add", "origin", os.path.expandvars(source.repository))
        commit = _commit(git, source, day)
        git.required("checkout", "--detach", commit)
        folder = (git.folder / source.subdirectory).resolve()
        if not (folder.is_relative_to(git.folder) and folder.is_dir()):
            raise InputError(f"the repository of {name} has no folder {source.subdirectory}")
        yield replace(source, revision=commit), folder


@dataclass(frozen=True)
class _Git:
    name: str
    folder: Path
    progress: Callable[[str], None]

    def run(self, *arguments: str) -> tuple[bool, str]:
        """Whether it succeeded, and its output or its complaint."""
        variables = {key: value for key, value in os.environ.items() if not _OTHER_REPOSITORY.fullmatch(key)}
        try:
            done = run_patiently(
                ["git", "-c", f"core.hooksPath={os.devnull}", *arguments],
                self.folder,
                variables | {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"},
                lambda seconds: self.progress(f"Still fetching {self.name}, after {seconds} s"),
            )
        except FileNotFoundError as error:
            raise InputError(f"{self.name} comes from git, which is not installed") from error
        return done.returncode == 0, (done.stderr if done.returncode else done.stdout).strip()

    def required(self, *arguments: str) -> str:
        succeeded, text = self.run(*arguments)
        if not succeeded:
            cause = next((line for line in text.splitlines() if line.startswith("fatal: ")), text)
            raise UnreachableError(
                f"git cannot fetch {self.name}: {hide_private_urls(cause.removeprefix('fatal: '))}"
            )
        return text

    def commit_of(self, revision: str) -> str | None:
        found, commit = self.run("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")
        return commit if found else None


def _commit(git: _Git, source: GitSource, day: date | None) -> str:
    revision = source.revision
    if source.is_pinned and git.run("fetch", "--depth=1", "origin", revision)[0]:
        return revision
    # Commits alone are small. git fetches the files of the one that is checked out.
    wanted = ["+refs/heads/*:refs/remotes/origin/*", *([] if revision else ["+HEAD:refs/default"])]
    git.required("fetch", "--filter=tree:0", "--tags", "origin", *wanted)
    if tip := git.commit_of(f"refs/remotes/origin/{revision}" if revision else "refs/default"):
        if day is None:
            return tip
        before = f"--before={day + timedelta(days=1)}T00:00:00Z"
        return git.required("rev-list", "-1", "--first-parent", before, tip) or tip
    if commit := git.commit_of(revision):
        return commit
    if git.run("fetch", "--depth=1", "origin", revision)[0]:  # such as refs/pull/1/head
        return git.required("rev-parse", "FETCH_HEAD^{commit}")
    raise InputError(f"the repository of {git.name} has no branch, tag or commit {revision}")
