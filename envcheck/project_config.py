"""A project's own settings: envcheck.toml, or [tool.envcheck] in pyproject.toml."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envcheck.errors import InputError
from envcheck.text import read_text

_SETTINGS = ("ignore", "rules", "scripts", "machine", "machines")
_MACHINE_KEYS = ("gpu", "driver", "python_version", "glibc", "arch")


@dataclass(frozen=True)
class ProjectConfig:
    file: Path | None = None
    ignore: tuple[str, ...] = ()
    rules: tuple[Path, ...] = ()
    scripts: tuple[tuple[Path, ...], ...] = ()  # the launch files of each run that `check` judges
    machine: str | None = None  # the one that applies where no GPU is found or named
    machines: Mapping[str, Mapping[str, str]] = field(default_factory=dict)


def find_project_config(start: Path) -> ProjectConfig:
    """The nearest file that has any, from `start` up to the root of its repository."""
    for folder in (start, *start.parents):
        own, project = folder / "envcheck.toml", folder / "pyproject.toml"
        if own.is_file():
            return _settings(own, read_text(own))
        # Other tools' settings may be in any state, so the file is parsed only if it names ours.
        if project.is_file() and "envcheck" in (text := read_text(project)):
            found = _settings(project, text)
            if found.file:
                return found
        if (folder / ".git").exists():
            break
    return ProjectConfig()


def _settings(file: Path, text: str) -> ProjectConfig:
    from envcheck.toml import parse_toml

    document = parse_toml(text, file)
    tools = document.get("tool")
    if isinstance(tools, dict) and "envcheck" in tools:
        table = tools["envcheck"]
    elif file.name == "pyproject.toml":
        return ProjectConfig()
    else:
        table = document
    if not isinstance(table, dict):
        raise InputError(f"{file}: tool.envcheck must be a table")
    _refuse_unknown(f"{file}:", table, _SETTINGS)
    machines, default = _machines(file, table.get("machines", {})), table.get("machine")
    if default is not None and not (isinstance(default, str) and default in machines):
        raise InputError(f"{file}: machine names {default!r}, but there is no [machines.{default}]")
    return ProjectConfig(
        file,
        _strings(file, "ignore", table.get("ignore", [])),
        tuple(file.parent / folder for folder in _strings(file, "rules", table.get("rules", []))),
        _scripts(file, table.get("scripts", [])),
        default,
        machines,
    )


def _scripts(file: Path, given: Any) -> tuple[tuple[Path, ...], ...]:
    runs = (_strings(file, "scripts", each) for each in (given if isinstance(given, list) else [given]))
    return tuple(tuple(Path(os.path.relpath(file.parent / name)) for name in run) for run in runs if run)


def _machines(file: Path, given: Any) -> dict[str, dict[str, str]]:
    if not (isinstance(given, dict) and all(isinstance(each, dict) for each in given.values())):
        raise InputError(f"{file}: each machine is a table, such as [machines.cluster]")
    for name, machine in given.items():
        _refuse_unknown(f"{file}: in [machines.{name}],", machine, _MACHINE_KEYS)
        for key, value in machine.items():
            if not isinstance(value, str):  # as a number, 3.10 would be 3.1
                raise InputError(f"{file}: in [machines.{name}], {key} needs quotes around its value")
    return given


def _refuse_unknown(where: str, table: Mapping[str, Any], known: tuple[str, ...]) -> None:
    if unknown := sorted(set(table) - set(known)):
        raise InputError(f"{where} there is no setting {unknown[0]!r}; the settings are {', '.join(known)}")


def _strings(file: Path, key: str, given: Any) -> tuple[str, ...]:
    values = [given] if isinstance(given, str) else given
    if not (isinstance(values, list) and all(isinstance(value, str) for value in values)):
        raise InputError(f'{file}: {key} must be a list of strings, such as {key} = ["..."]')
    return tuple(values)
