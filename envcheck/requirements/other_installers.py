"""The commands of an install script other than pip's: uv's and Poetry's projects, conda, and git."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

from envcheck.records.installs import InstallPlan, InstallStep, RequirementLine
from envcheck.requirements.pip_commands import options_of, read_pip_command
from envcheck.requirements.project import ALL_EXTRAS, AS_IT_SAYS
from envcheck.requirements.project_files import is_project
from envcheck.requirements.workspace import Workspace
from envcheck.shell.values import Word, is_known
from envcheck.urls import file_name
from envcheck.versions import canonical

_CONDA = r"(?:conda|(?:micro)?mamba)"
_CONDA_VALUES = ("-n", "--name", "-p", "--prefix", "-c", "--channel", "--solver")
_CLONE_VALUES = ("-b", "--branch", "--depth", "-o", "--origin", "-c", "--config", "-j", "--jobs", "--filter")


def read_command(line: str, words: Sequence[Word], workspace: Workspace) -> InstallPlan | None:
    """What it installs, or None if it is no installer. `line` is the words, with the program's bare name."""
    if re.match(r"uv sync|(poetry|pdm) (install|sync)|python[\d.]* setup\.py (install|develop)", line):
        return _project(line, words, workspace)
    if line.startswith("uv add "):
        step, unread = read_pip_command([replace(words[1], text="install"), *words[2:]], workspace)
        return InstallPlan((step,), unread=tuple(unread))
    if re.match(rf"{_CONDA} (env (create|update)|(create|install) (.* )?(-f|--file)\b)", line):
        return _conda_file(line, words, workspace)
    if re.match(rf"{_CONDA} (create|install)", line):
        return _conda_packages(words)
    return None


def _project(line: str, words: Sequence[Word], workspace: Workspace) -> InstallPlan:
    at = words[0].location
    given = {option: value.text for option, value in options_of(words[2:])}
    folder = workspace.place(given.get("--project") or given.get("--directory") or ".")
    if folder is None or not is_project(folder) or not is_known(line) or "--package" in given:
        return InstallPlan((), unread=(at,))
    named = re.findall(r" (?:--extras?|--group|--with|-[EG])[ =]([\w., -]+?)(?= -|$)", line)
    extras = [canonical(name) for names in named for name in re.findall(r"[\w.-]+", names)]
    extras += [ALL_EXTRAS] if "--all-extras" in given else []
    url = folder / "pyproject.toml" if given.keys() & {"--no-install-project", "--no-root"} else folder
    project = RequirementLine(
        at, AS_IT_SAYS, extras=tuple(extras), url=str(url.absolute()), source="tree", editable=True
    )
    return InstallPlan((InstallStep((project,)),))


def _conda_file(line: str, words: Sequence[Word], workspace: Workspace) -> InstallPlan:
    from envcheck.requirements.conda_file import read_environment  # loads PyYAML

    named = re.search(r" (?:-f|--file)[ =](\S+)", line)
    file = workspace.read(named[1] if named else "environment.yml")
    if file is None or file.path.suffix not in (".yml", ".yaml"):
        return InstallPlan((), unread=(words[0].location,))
    return read_environment(file.text, file.path)[0]


def _conda_packages(words: Sequence[Word]) -> InstallPlan:
    from envcheck.requirements.conda_file import read_conda_spec

    pairs = pairwise(words[1:])
    specs = [
        one for before, one in pairs if before.text not in _CONDA_VALUES and not one.text.startswith("-")
    ]
    found = (read_conda_spec(one.text, one.location) for one in specs if one.certain and is_known(one.text))
    packages = tuple(one for one in found if one and one.name not in ("python", "pip"))
    return InstallPlan(
        (InstallStep(packages, resolves=False),) if packages else (),
        unread=tuple(one.location for one in specs if not (one.certain and is_known(one.text))),
    )


def follow_git(arguments: Sequence[str], workspace: Workspace, is_own: Callable[[str], bool]) -> None:
    """Note which commit of which repository a folder comes to hold."""
    folder = "."
    if arguments[:1] == ["-C"] and len(arguments) > 2:
        folder, arguments = arguments[1], arguments[2:]
    pairs = list(pairwise(arguments))
    plain = [one for before, one in pairs if before not in _CLONE_VALUES and not one.startswith("-")]
    if not plain:
        return
    if arguments[0] in ("checkout", "switch", "reset") and "--" not in arguments:
        workspace.check_out(folder, plain[0].removeprefix("tags/").removeprefix("origin/"))
    elif arguments[0] == "clone":
        remote = plain[0]
        into = f"{folder}/" if folder != "." else ""
        into += plain[1] if plain[1:] else file_name(remote).rpartition(":")[2].removesuffix(".git")
        branches = [one for before, one in pairs if before in ("-b", "--branch")]
        branches += (one.partition("=")[2] for one in arguments if one.startswith("--branch="))
        if is_own(remote):
            workspace.clone_itself(into)
        else:
            workspace.clone(remote, into, next(iter(branches), None))
