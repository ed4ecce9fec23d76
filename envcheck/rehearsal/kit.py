"""The folder that carries the hooks and the stand-in programs into the sandbox."""

import json
import os
import shlex
import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from envcheck.on_cpu import copies
from envcheck.rehearsal.inside import settings
from envcheck.rehearsal.inside.shell import programs

_PACKAGE = "envcheck_rehearsal"
_SWITCH = "ENVCHECK_REHEARSAL"
# Scripts test for these before they use them.
_ONLY_IF_INSTALLED = ("uv", "poetry", "mamba", "micromamba", "ray")


@dataclass(frozen=True)
class Kit:
    folder: Path

    @property
    def events(self) -> Path:
        return self.folder / "events"

    @property
    def marker(self) -> Path:
        """A process that has the hooks keeps this file mapped."""
        return self.folder / "envcheck-hooked"

    def write(self, python: Path, search_path: str, chosen: settings.Settings) -> None:
        hooks = {
            f"{_PACKAGE}/{file.relative_to(settings.PACKAGE)}": copies.renamed(
                file.read_text(encoding="utf-8")
            )
            for file in settings.PACKAGE.rglob("*.py")
        }
        for name, source in {**copies.sources(), **hooks}.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(source, encoding="utf-8")
        for name in ("bin", "site", "scratch"):
            (self.folder / name).mkdir()
        (self.folder / "settings.json").write_text(json.dumps(asdict(chosen)))
        (self.folder / "site/sitecustomize.py").write_text(self._start_line("True"))
        self.marker.write_text("hooked")
        os.mkfifo(self.events)

        run = (
            f"import runpy, sys; sys.path.append({str(self.folder)!r}); runpy.run_module('{_PACKAGE}.shell')"
        )
        functions = []
        for name in programs.NAMES:
            if name in _ONLY_IF_INSTALLED and not shutil.which(name, path=search_path):
                continue
            program = self.folder / "bin" / name
            program.write_text(f'#!/bin/sh\nexec {shlex.join([str(python), "-ISc", run, name])} "$@"\n')
            program.chmod(0o755)
            # A function comes first whatever the script does to PATH. Only bash reads this file.
            functions.append(f'function {name} {{ {shlex.quote(str(program))} "$@"; }}\n')
        (self.folder / "functions.bash").write_text("".join(functions))

    def variables(self, given: dict[str, str]) -> dict[str, str]:
        """The given ones, with what brings the hooks and the stand-ins to each process."""
        python_path = [str(self.folder / "site"), *filter(None, [given.get("PYTHONPATH")])]
        return {
            **given,
            _SWITCH: "1",
            "BASH_ENV": str(self.folder / "functions.bash"),
            "PATH": os.pathsep.join([str(self.folder / "bin"), given["PATH"]]),
            "PYTHONPATH": os.pathsep.join(python_path),
        }

    def start_files(self, site_folders: Iterable[Path], *, isolated: bool) -> dict[str, str]:
        """A .pth file for each environment, since scripts overwrite PYTHONPATH."""
        # Outside a sandbox, other programs see the file too.
        line = self._start_line("True" if isolated else f"{_SWITCH!r} in os.environ")
        return {str(folder / f"zz_{self.folder.name}.pth"): line for folder in site_folders}

    def _start_line(self, condition: str) -> str:
        start = f"sys.path.append({str(self.folder)!r}); import {_PACKAGE}.startup"
        return f"import os, sys; sys.version_info >= (3, 9) and {condition} and exec({start!r})\n"
