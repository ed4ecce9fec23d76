"""Find the interpreter to inspect, and learn its version and search path."""

import ast
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from envcheck.errors import InputError
from envcheck.probe import child

_TIMEOUT = 20
_ANSWER = re.compile(r"^envcheck-probe (\{.*\})$", re.MULTILINE)


@dataclass(frozen=True)
class Interpreter:
    version: str | None
    prefix: Path
    sys_path: tuple[str, ...]
    glibc: str | None = None
    error: str | None = None  # why it does not start


def find_python(chosen: str | os.PathLike[str] | None) -> Path:
    """Links are not resolved: a venv's python is a link, and its place is what names the venv."""
    if chosen is None:
        return _active_python() or Path(sys.executable)
    path = Path(os.path.expanduser(chosen))  # noqa: PTH111 - Path's version raises on an unknown user
    if path.is_dir():
        if found := _python_in(path):
            return found
        raise InputError(f"{chosen} is not a Python environment: it has no bin/python")
    if os.path.lexists(path):
        return path.absolute()
    if named := shutil.which(chosen):
        return Path(named).absolute()
    raise InputError(f"there is no interpreter or environment at {chosen}")


def is_active(python: Path) -> bool:
    active = _active_python()
    return active is not None and active.parent.resolve() == python.parent.resolve()


def _active_python() -> Path | None:
    # `uv run` and `uvx` put envcheck's own environment in front of the user's; it is inspected
    # only if it holds a training stack too.
    folders = [os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX")]
    found = [_python_in(Path(folder)) for folder in folders if folder]
    for entry in os.get_exec_path():
        named = (shutil.which(name, path=entry) for name in ("python", "python3"))
        found += [Path(path).absolute() for path in named if path]
    pythons = [python for python in found if python]
    return next((python for python in pythons if not _only_ours(python)), pythons[0] if pythons else None)


def _only_ours(python: Path) -> bool:
    prefix = python.parent.parent
    ours = sys.prefix != sys.base_prefix and prefix.resolve() == Path(sys.prefix).resolve()
    return ours and not any(find_spec(name) for name in ("torch", "transformers", "trl"))


def _python_in(prefix: Path) -> Path | None:
    names = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
    return next((prefix.absolute() / name for name in names if os.path.lexists(prefix / name)), None)


def inspect(python: Path) -> Interpreter:
    with start_inspection(python) as answer:
        return answer()


@contextmanager
def start_inspection(python: Path) -> Iterator[Callable[[], Interpreter]]:
    """Yields a function that waits for what the interpreter says of itself."""
    # -E keeps PYTHONPATH, and so the user's own modules, from being imported; its folders are added below.
    flags = ["-E", "-B", *(["-s"] if os.environ.get("PYTHONNOUSERSITE") else [])]
    with child.start([str(python), *flags, str(Path(__file__).with_name("target.py"))], _TIMEOUT) as answer:
        yield lambda: _interpreter(python, answer())


def _interpreter(python: Path, done: child.Answer) -> Interpreter:
    extra = [
        str(Path(entry).absolute()) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry
    ]
    if answer := _ANSWER.search(done.stdout):
        said = ast.literal_eval(answer[1])
        return Interpreter(said["python"], Path(said["prefix"]), (*extra, *said["path"]), said["glibc"])

    prefix = python.parent.parent
    folders = sorted(prefix.glob("lib/python3*/site-packages"))
    if not (folders and python.name.startswith("python")):
        raise InputError(
            f"{python} is not a working Python interpreter: it {done.failure or 'gave no answer'}"
        )
    version = folders[-1].parent.name.removeprefix("python").rstrip("t")
    return Interpreter(version, prefix, (*extra, str(folders[-1])), error=done.failure or "gave no answer")
