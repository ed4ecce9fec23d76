"""What a folder of source requires: read from its files, or asked of its build back end under --build."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any

from envcheck.errors import InputError
from envcheck.locking.lines import lockable
from envcheck.locking.options import LockOptions
from envcheck.locking.uv_compile import cut_off
from envcheck.requirements.repository import read_package
from envcheck.secrets import redact_output
from envcheck.text import read_text
from envcheck.toml import parse_toml
from envcheck.uv import run_patiently, run_uv
from envcheck.versions import parse_version

# What installers give a project that has no [build-system].
DEFAULT_BUILD_REQUIRES = ("setuptools", "wheel")
_NEEDS_TORCH = re.compile(
    r"^(?:import torch|from torch[ .])|\b(?:CUDA|Cpp)Extension\(|cpp_extension import BuildExtension",
    re.MULTILINE,
)
# PEP 517's hooks. Its arguments are the [build-system] table, a hook, and a folder for the answer.
_CALL_HOOK = """
import functools, importlib, json, os, sys, zipfile
system, hook, out = json.loads(sys.argv[1]), sys.argv[2], sys.argv[3]
sys.path[:1] = map(os.path.abspath, system.get("backend-path", []))
module, _, within = system.get("build-backend", "setuptools.build_meta:__legacy__").partition(":")
backend = functools.reduce(getattr, filter(None, within.split(".")), importlib.import_module(module))
if hook == "requires":
    with open(os.path.join(out, "requires.json"), "w") as file:
        json.dump(getattr(backend, "get_requires_for_build_wheel", list)(), file)
elif hasattr(backend, "prepare_metadata_for_build_wheel"):
    backend.prepare_metadata_for_build_wheel(out)
else:
    zipfile.ZipFile(os.path.join(out, backend.build_wheel(out))).extractall(out)
"""


@dataclass(frozen=True)
class SourceFacts:
    version: str = ""  # empty where only a build would tell
    requires: tuple[str, ...] = ()  # as Requires-Dist
    whole: bool = False  # False if only a build would tell all that it requires
    build_requires: tuple[str, ...] = DEFAULT_BUILD_REQUIRES
    compiles_cuda: bool = False
    name: str | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "SourceFacts":
        lists = {key: tuple(stored[key]) for key in ("requires", "build_requires")}
        return cls(**{**stored, **lists})


def read_source(name: str, folder: Path, extras: Iterable[str], options: LockOptions) -> SourceFacts:
    """None of its code runs, unless --build names it."""
    build_requires, cuda = build_needs(folder)
    if name in options.request.build:
        version, requires = _built(name, folder, build_requires, options)
        return SourceFacts(version, requires, True, build_requires, cuda)
    if (published := _published(folder)) is not None:
        return SourceFacts(*published, True, build_requires, cuda)
    try:
        project = read_package(folder, sorted(extras))
        lines = (one for one in project.requirements if one.role == "requirement")
        requires = tuple(str(lockable(one)) for one in lines)
    except InputError:
        return SourceFacts(build_requires=build_requires, compiles_cuda=cuda)
    own = project.local[0]
    version = str(parse_version(own.version) or "")
    return SourceFacts(version, requires, not project.unread, build_requires, cuda, own.name or None)


def build_needs(folder: Path) -> tuple[tuple[str, ...], bool]:
    """Its build requirements, and whether it is compiled against torch."""
    listed = _build_system(folder).get("requires")
    setup = folder / "setup.py"
    needs_torch = setup.is_file() and _NEEDS_TORCH.search(setup.read_text(encoding="utf-8", errors="replace"))
    return tuple(map(str, listed)) if isinstance(listed, list) else DEFAULT_BUILD_REQUIRES, bool(needs_torch)


def _build_system(folder: Path) -> dict[str, Any]:
    file = folder / "pyproject.toml"
    system = parse_toml(read_text(file), file).get("build-system") if file.is_file() else None
    return system if isinstance(system, dict) else {}


def _published(folder: Path) -> tuple[str, tuple[str, ...]] | None:
    """What an sdist's metadata says, which its author's own build wrote."""
    if not (folder / "PKG-INFO").is_file():
        return None
    own = PathDistribution(folder)
    headers = own.metadata
    # Before metadata 2.2, setuptools wrote requirements only into the egg-info folder.
    if (requires := headers.get_all("Requires-Dist")) is not None:
        return own.version, tuple(requires)
    for path in (*sorted(folder.glob("*.egg-info")), *sorted(folder.glob("*/*.egg-info"))):
        if (path / "PKG-INFO").is_file() and (egg := PathDistribution(path)).name == own.name:
            return own.version, tuple(egg.requires or ())
    dynamic = [field.lower() for field in headers.get_all("Dynamic") or ()]
    is_binding = headers["Metadata-Version"] not in ("1.0", "1.1", "1.2", "2.0", "2.1")
    return (own.version, ()) if is_binding and "requires-dist" not in dynamic else None


def _built(
    name: str, folder: Path, build_requires: tuple[str, ...], options: LockOptions
) -> tuple[str, tuple[str, ...]]:
    options.progress(f"Running the build code of {name}, as --build allows")
    with tempfile.TemporaryDirectory(prefix="envcheck-") as temporary:
        scratch = Path(temporary)
        python = str(scratch / "venv/bin/python")

        def checked(status: int, output: str) -> None:
            if status:
                last_lines = "\n".join(redact_output(output).splitlines()[-8:])
                raise InputError(f"the build of {name} failed:\n{last_lines}")

        def uv(*arguments: str) -> None:
            done = run_uv(arguments, scratch, indexes=options.request.indexes.settings())
            checked(done.returncode, done.stderr)

        def install(specs: Iterable[str]) -> None:
            (scratch / "build.in").write_text("\n".join(specs), encoding="utf-8")
            dated = [cut_off(options.as_of)] if options.as_of and not options.request.indexes.options else []
            uv(
                "pip",
                "install",
                "--requirements=build.in",
                "--only-binary=:all:",
                f"--python={python}",
                *dated,
            )

        def call(hook: str) -> None:
            command = [python, "-c", _CALL_HOOK, json.dumps(_build_system(folder)), hook, temporary]
            done = run_patiently(
                command,
                folder,
                os.environ,
                lambda seconds: options.progress(f"Still building, after {seconds} s"),
            )
            checked(done.returncode, done.stderr)

        uv("venv", "venv", f"--python={sys.executable}", "--no-project")
        install(build_requires)
        call("requires")
        install(json.loads((scratch / "requires.json").read_bytes()))
        call("metadata")
        made = PathDistribution(next(scratch.glob("*.dist-info"), scratch))
        checked(made.read_text("METADATA") is None, "it wrote no metadata")
        return made.version, tuple(made.requires or ())
