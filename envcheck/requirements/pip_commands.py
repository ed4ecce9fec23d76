"""One pip or `uv pip` command, from the words that the shell gives it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from envcheck.records.installs import InstallStep, RequirementLine, Role
from envcheck.records.run import Location
from envcheck.requirements.pip_file import PipLines, index_place
from envcheck.requirements.project import ALL_EXTRAS
from envcheck.requirements.project_files import PROJECT_FILES
from envcheck.requirements.spec import local_path, read_editable, read_spec
from envcheck.requirements.workspace import Workspace
from envcheck.shell.command import program_name
from envcheck.shell.values import HOLE, HOLES, Word, is_blank, is_known
from envcheck.versions import canonical

INCLUDES: dict[str, Role] = {
    "-r": "requirement",
    "--requirement": "requirement",
    "--requirements": "requirement",
    "-c": "constraint",
    "--constraint": "constraint",
    "--constraints": "constraint",
    "--override": "override",
    "--overrides": "override",
}
INDEX_OPTIONS = {
    "-i": "--index-url",
    "--index-url": "--index-url",
    "--default-index": "--index-url",
    "--extra-index-url": "--extra-index-url",
    "--index": "--extra-index-url",
    "-f": "--find-links",
    "--find-links": "--find-links",
}
_EDITABLE = ("-e", "--editable")
_TAKES_A_VALUE = {
    *INCLUDES, *INDEX_OPTIONS, *_EDITABLE,
    "-C", "-E", "-P", "-b", "-p", "-t", "--abi", "--allow-insecure-host", "--build-constraint",
    "--build-constraints", "--build-option", "--cache-dir", "--cert", "--client-cert", "--color",
    "--config-file", "--config-setting", "--config-settings", "--default-timeout", "--directory",
    "--exclude-newer", "--exists-action", "--extra", "--global-option", "--group", "--implementation",
    "--index-strategy", "--install-option", "--keyring-provider", "--link-mode", "--log", "--no-binary",
    "--no-build-isolation-package", "--only-binary", "--platform", "--prefix", "--prerelease",
    "--progress-bar", "--project", "--proxy", "--python", "--python-platform", "--python-version",
    "--refresh-package", "--reinstall-package", "--report", "--resolution", "--resume-retries", "--retries",
    "--root", "--root-user-action", "--src", "--target", "--timeout", "--torch-backend", "--trusted-host",
    "--upgrade-package", "--upgrade-strategy", "--use-deprecated", "--use-feature",
}  # fmt: skip
_UPGRADES = {"-U", "--upgrade", "--force-reinstall", "--reinstall"}
_INDEX_VARIABLES = {"INDEX_URL": "--index-url", "EXTRA_INDEX_URL": "--extra-index-url"}
# Bash turns dist/*.whl and {a,b} into other words. The * of name==1.* matches no file, and stays.
_SHELL_PATTERN = re.compile(r"^[^=]*\*|\{.*\}")


def pip_arguments(words: Sequence[Word]) -> list[Word] | None:
    """The words from `install`, `sync` or `uninstall` on, or None if this is no such command."""
    name, texts = program_name(words[0]), [word.text for word in words]
    if re.fullmatch(r"pip[\d.]*", name):
        start = 1
    elif "pip" in texts[1:]:
        start = texts.index("pip", 1) + 1
        is_python = is_blank(name) or name.startswith("python")
        is_uv = name == "uv" or (is_python and texts[1:3] == ["-m", "uv"])
        if not (is_uv or (is_python and texts[start - 2] == "-m")):
            return None
    else:
        return None
    for index in range(start, len(words)):
        if texts[index] in ("install", "sync", "uninstall"):
            return list(words[index:])
        if not (texts[index].startswith("-") or is_blank(texts[index]) or texts[index - 1] in _TAKES_A_VALUE):
            break
    return None


def read_pip_command(words: Sequence[Word], workspace: Workspace) -> tuple[InstallStep, list[Location]]:
    """The step that `pip_arguments` make, and the places of the words that only running would tell."""
    verb = words[0].text
    exported = {name: one.text for name, one in workspace.variables.table.items() if one.exported}
    found = PipLines(
        index_options=list(_indexes_from_variables(workspace)),
        variables={name: text for name, text in exported.items() if is_known(text)},
    )
    flags, extras = set(), []
    for option, value in options_of(words[1:]):
        flags.add(option)
        text = value.text if value.certain else HOLE
        if option in ("--pre", "--no-index"):
            found.index_options.append(option)
        elif option in ("--trusted-host", "--allow-insecure-host"):
            found.index_options.append(f"--trusted-host={_shown(text)}")
        elif option in ("--extra", "--group"):
            extras.append(canonical(text))
        elif option == "--torch-backend" and text != "auto":
            found.index_options.append(f"--extra-index-url=https://download.pytorch.org/whl/{_shown(text)}")
        elif option in INDEX_OPTIONS:
            place = workspace.place(text) if "://" not in text else None
            where = place.absolute() if place else index_place(_shown(text), Path(value.location.file).parent)
            found.index_options.append(f"{INDEX_OPTIONS[option]}={where}")
        elif option and option not in (*INCLUDES, *_EDITABLE):
            continue
        elif not is_known(text) or _SHELL_PATTERN.search(text):
            found.unread.append(value.location)
        elif option in _EDITABLE:
            found.requirements.append(read_editable(text, value.location))
        elif option or verb == "sync":
            _include(value, option or "-r", found, workspace)
        elif text:
            found.requirements.append(_requirement(value))
    if verb == "uninstall":
        return InstallStep(
            (), removes=tuple(one.name for one in found.requirements if one.name)
        ), found.unread
    if "--group" in flags and not any(map(_is_project_file, found.requirements)):
        found.unread.append(words[0].location)
    chosen = (ALL_EXTRAS,) if "--all-extras" in flags else tuple(extras)
    placed = (_placed(one, workspace, found.unread) for one in found.requirements)
    step = replace(
        found.step,
        requirements=tuple(
            replace(one, extras=chosen) if _is_project_file(one) else one for one in placed if one
        ),
        resolves=verb == "install" and not flags & {"--no-deps", "--no-dependencies"},
        upgrades=bool(flags & _UPGRADES),
        isolated=not flags & {"--no-build-isolation", "--no-build-isolation-package"},
    )
    return step, found.unread


def options_of(words: Sequence[Word]) -> Iterator[tuple[str, Word]]:
    """Each option with its value. A plain argument has the option ""."""
    rest = iter(words)
    for word in rest:
        if word.text.startswith("--"):
            option, _, value = word.text.partition("=")
        elif word.text.startswith("-"):
            # Short options may be joined, and the last may have its value attached: -qUrfile.txt
            option, value = "-", word.text[1:]
            while value and option not in _TAKES_A_VALUE:
                option, value = f"-{value[0]}", value[1:]
                if value and option not in _TAKES_A_VALUE:
                    yield option, word
        else:
            yield "", word
            continue
        if option in _TAKES_A_VALUE and not value:
            yield option, next(rest, replace(word, text=HOLE))
        else:
            yield option, replace(word, text=value)


def _include(name: Word, option: str, found: PipLines, workspace: Workspace) -> None:
    file = workspace.read(name.text)
    if file and file.path.name in PROJECT_FILES:  # uv takes a project's file too
        found.requirements.append(RequirementLine(name.location, name.text, url=name.text, source="tree"))
    elif file is None or file.path.suffix in (".toml", ".py", ".cfg"):
        found.unread.append(name.location)
    else:
        found.include(file.path, INCLUDES[option], file.text)


def _is_project_file(requirement: RequirementLine) -> bool:
    return Path(local_path(requirement) or "").name in PROJECT_FILES


def _placed(line: RequirementLine, workspace: Workspace, unread: list[Location]) -> RequirementLine | None:
    """With a path as it is on this machine, or as the URL that it was cloned from."""
    path = local_path(line)
    if path is None:
        return line
    if url := workspace.cloned_url(path):
        cloned = read_spec(url, line.location)
        return replace(line, name=line.name or cloned.name, url=cloned.url)
    if place := workspace.place(path):
        return replace(line, url=str(place.absolute()))
    if line.source == "wheel":  # its name tells what it is
        return line
    unread += [line.location] if line.location else []
    return None


def _requirement(word: Word) -> RequirementLine:
    if not word.redirection:
        return read_spec(word.text, word.location)
    meant = read_spec(word.text + _shown(word.redirection), word.location)
    if "<" in word.redirection:
        return replace(meant, problem="without quotes, the shell takes its < for a redirection")
    return replace(read_spec(word.text, word.location), text=meant.text, unquoted=True)


def _indexes_from_variables(workspace: Workspace) -> Iterator[str]:
    for suffix, option in _INDEX_VARIABLES.items():
        for name in (f"PIP_{suffix}", f"UV_{suffix}"):
            variable = workspace.variables.table.get(name)
            if variable and variable.exported:
                yield from (f"{option}={_shown(url)}" for url in variable.text.split())


def _shown(text: str) -> str:
    """With `${NAME}` for a variable that is unset, and `${}` for any other unknown part."""
    return HOLES.sub(r"${\1}", text)
