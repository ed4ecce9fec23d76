"""One run of `uv pip compile`, in which no package's build code can start."""

import atexit
import functools
import re
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import tomli_w

from envcheck import toml
from envcheck.errors import InputError
from envcheck.locking.options import LockOptions
from envcheck.locking.target import uv_platform
from envcheck.uv import run_uv
from envcheck.uv_config import IndexSettings

_REFUSED = re.compile(r"\b(401 Unauthorized|403 Forbidden)")
_NEEDS_BUILD = re.compile(r"Failed to (?:download and )?build `([\w.-]+)(?:==([^`]+)| @ [^`]*)`")
_GUARD_STATUS = 97
# Python runs this line of a .pth file as it starts. Only uv's query of the interpreter gets past it.
_GUARD = f'import os, sys; "get_interpreter_info" in " ".join(sys.orig_argv) or os._exit({_GUARD_STATUS})\n'


class NoResolutionError(Exception):
    """The requirements conflict; the message is uv's explanation of why."""


class UnreachableError(InputError):
    """uv could not finish, for want of a server or a file."""


class NeedsBuildError(InputError):
    """uv chose a source whose requirements it would learn only by building it."""

    def __init__(self, name: str, version: str | None) -> None:
        super().__init__(f"only a build would tell what {name} requires; name it in the request by its URL")
        self.name, self.version = name, version  # no version if it is named by URL


@dataclass(frozen=True)
class File:
    url: str  # may hold a token
    hashes: Mapping[str, str]  # by algorithm
    uploaded: date | None


@dataclass(frozen=True)
class Chosen:
    """A package of a resolution."""

    version: str
    wheels: tuple[File, ...]  # those that suit the target
    source: File | None
    url: str | None  # if it was required by URL

    @property
    def files(self) -> tuple[File, ...]:
        """Those that an installer may take."""
        return self.wheels or ((self.source,) if self.source else ())


@dataclass(frozen=True)
class Question:
    """What uv is asked to resolve."""

    requirements: Sequence[object]
    arguments: Sequence[str] = ()
    constraints: Sequence[object] = ()
    overrides: Sequence[object] = ()
    excluded: Sequence[str] = ()
    preferred: Mapping[str, str] = field(default_factory=dict)  # versions, by package
    metadata: Sequence[Mapping[str, Any]] = ()  # as uv's dependency-metadata
    tied: Mapping[str, str] = field(default_factory=dict)  # the URL of the only index, by package
    stand_ins: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # a [project], by its folder


def compiled(question: Question, options: LockOptions) -> dict[str, Chosen]:
    """uv's answer, by package. Raises NoResolutionError, NeedsBuildError or UnreachableError."""
    packages = toml.loads(compiled_text(question, options)).get("packages", ())
    return {package["name"]: _chosen(package) for package in packages}


def compiled_text(question: Question, options: LockOptions) -> str:
    """uv's answer as a pylock.toml."""
    indexes = options.request.indexes.settings()
    command = [
        *("pip", "compile", "request.in", *(["pyproject.toml"] if question.tied else [])),
        *("--constraints=constraints.in", "--overrides=overrides.in", "--excludes=excluded.in"),
        *("--output-file=pylock.toml", "--generate-hashes", "--no-header"),
        *(f"--python={_guarded_python()}", "--no-build-isolation"),
        *(f"--python-version={options.target.python}", f"--python-platform={uv_platform(options.target)}"),
        *question.arguments,
    ]
    try:
        with tempfile.TemporaryDirectory(prefix="envcheck-") as name:
            folder = Path(name)
            _write(question, indexes, folder)
            settings = {"dependency-metadata": list(question.metadata)}
            done = run_uv(command, folder, settings, indexes=indexes, progress=options.progress)
            if done.returncode == 0:
                return (folder / "pylock.toml").read_text(encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write a temporary file: {error.strerror}") from error
    raise _failure(done.stderr)


def cut_off(as_of: date) -> str:
    return f"--exclude-newer={as_of + timedelta(days=1)}T00:00:00Z"


def cause_of(error: Exception) -> str:
    """The last link of uv's chain of causes."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith("hint")]
    return re.sub(r"^\W*(cause|Caused by|error):\s*", "", lines[-1])


def refused_credentials(index: str, status: str) -> UnreachableError:
    return UnreachableError(
        f"{index} refused the credentials, or was given none ({status}). Put them in its URL or in "
        "~/.netrc; a named index also takes UV_INDEX_<NAME>_USERNAME and UV_INDEX_<NAME>_PASSWORD"
    )


def _failure(stderr: str) -> Exception:
    if refused := _REFUSED.search(stderr):
        index = re.search(r"the index [^)`\n]+", stderr[stderr.rfind("\n", 0, refused.start()) + 1 :])
        return refused_credentials(index[0] if index else "the server", refused[1])
    if (source := _NEEDS_BUILD.search(stderr)) and f"exit status: {_GUARD_STATUS}" in stderr:
        return NeedsBuildError(source[1], source[2])
    if "No solution found" in stderr:
        return NoResolutionError(stderr.partition("No solution found")[2].partition("\n")[2])
    return UnreachableError(f"uv could not resolve:\n{stderr}")


def _write(question: Question, indexes: IndexSettings, folder: Path) -> None:
    preferred = [{"name": name, "version": version} for name, version in question.preferred.items()]
    texts = {
        "request.in": _lines(question.requirements),
        "constraints.in": _lines(question.constraints),
        "overrides.in": _lines(question.overrides),
        "excluded.in": _lines(question.excluded),
        "pylock.toml": tomli_w.dumps({"lock-version": "1.0", "created-by": "uv", "packages": preferred}),
    }
    if question.tied:
        texts["pyproject.toml"] = tomli_w.dumps(_project_with_sources(question.tied, indexes))
    for name, project in question.stand_ins.items():
        (folder / name).mkdir(parents=True)
        texts[f"{name}/pyproject.toml"] = tomli_w.dumps({"project": project})
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")


def _project_with_sources(tied: Mapping[str, str], indexes: IndexSettings) -> dict[str, Any]:
    """Only a pyproject.toml can tie a package to an index. The index keeps its name, for its credentials."""
    known = {one.url: one.keys for one in reversed(indexes.indexes)}
    tables = {
        url: {"name": f"tied-{number}", **known.get(url, {}), "url": url, "explicit": True}
        for number, url in enumerate(dict.fromkeys(tied.values()))
    }
    sources = {name: {"index": tables[url]["name"]} for name, url in tied.items()}
    return {
        "project": {"name": "your-request", "version": "0", "dependencies": list(tied)},
        "tool": {"uv": {"sources": sources, "index": list(tables.values())}},
    }


def _lines(lines: Iterable[object]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _chosen(package: Mapping[str, Any]) -> Chosen:
    wheels = tuple(map(_file, package.get("wheels", ())))
    source = _file(package["sdist"]) if "sdist" in package else None
    url = None
    if "archive" in package:
        file = _file(package["archive"])
        url = file.url
        wheels, source = ((file,), None) if url.partition("#")[0].endswith(".whl") else ((), file)
    elif vcs := package.get("vcs"):
        folder = f"#subdirectory={vcs['subdirectory']}" if "subdirectory" in vcs else ""
        url = f"git+{vcs['url']}@{vcs['commit-id']}{folder}"
    return Chosen(package.get("version", ""), wheels, source, url)


def _file(entry: Mapping[str, Any]) -> File:
    # A relative path starts from the temporary folder that uv ran in.
    url = entry.get("url") or Path(tempfile.gettempdir(), "run", entry["path"]).resolve().as_uri()
    uploaded = entry.get("upload-time")
    return File(url, entry.get("hashes", {}), uploaded.date() if uploaded else None)


@functools.cache
def _guarded_python() -> Path:
    """An environment whose Python ends at once, whatever it is asked to run.

    uv cannot be told to consider sources and yet never build one: --no-build hides them, and it then
    falls back in silence to some old release that has a wheel. So it is given this one to build in.
    """
    import venv

    folder = tempfile.mkdtemp(prefix="envcheck-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    venv.EnvBuilder(symlinks=True).create(folder)
    site = Path(folder, "lib", f"python{sysconfig.get_python_version()}{'t' if 't' in sys.abiflags else ''}")
    (site / "site-packages/guard.pth").write_text(_GUARD, encoding="utf-8")
    return Path(folder, "bin/python")
