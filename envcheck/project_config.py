"""A project's own settings: envcheck.toml, or [tool.envcheck] in pyproject.toml."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envcheck.errors import InputError
from envcheck.text import read_text


@dataclass(frozen=True)
class ProjectConfig:
    file: Path | None = None
    ignore: tuple[str, ...] = ()
    rules: tuple[Path, ...] = ()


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
    if unknown := sorted(set(table) - {"ignore", "rules"}):
        raise InputError(f"{file}: there is no setting {unknown[0]!r}; the settings are ignore and rules")
    folders = tuple(file.parent / folder for folder in _strings(file, table, "rules"))
    return ProjectConfig(file, _strings(file, table, "ignore"), folders)


def _strings(file: Path, table: dict[str, Any], key: str) -> tuple[str, ...]:
    values = [table[key]] if isinstance(table.get(key), str) else table.get(key, [])
    if not (isinstance(values, list) and all(isinstance(value, str) for value in values)):
        raise InputError(f'{file}: {key} must be a list of strings, such as {key} = ["..."]')
    return tuple(values)
