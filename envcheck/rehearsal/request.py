"""What to rehearse, as a command."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envcheck.errors import InputError
from envcheck.records.facts import Machine
from envcheck.rehearsal.inside.settings import Settings
from envcheck.text import read_named_file

_CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".toml", ".txt", ".csv", ".md", ".log")


@dataclass(frozen=True)
class Launch:
    command: tuple[str, ...]
    folder: Path
    files: tuple[Path, ...] = ()  # the user's files that the command names


@dataclass(frozen=True)
class Request:
    launch: Launch
    python: Path
    settings: Settings
    timeout: float
    online: bool = False
    isolated: bool = True


def launch_of_file(file: Path, arguments: Sequence[str], python: Path) -> Launch:
    text = read_named_file(file)
    if file.suffix in _CONFIG_SUFFIXES:
        raise InputError(
            f"{file} is not a script. Give the command that trains, as in: "
            f"envcheck rehearse -- trl grpo --config {file}"
        )
    if b"\0" in file.read_bytes() and file.suffix != ".ipynb":
        raise InputError(f"{file} is saved as UTF-16, which neither bash nor Python runs. Save it as UTF-8")
    name = f"./{file}" if str(file).startswith("-") else str(file)
    if file.suffix == ".ipynb":
        _check_notebook(file, text, arguments)
        command = (str(python), "-m", "envcheck_rehearsal.notebook", str(file.absolute()))
        return Launch(command, file.absolute().parent, (file,))
    if file.suffix == ".py" or re.match(r"#!.*\bpython", text):
        program = str(python)
    else:
        program = "sbatch" if re.search(r"^#SBATCH\b", text, re.MULTILINE) else "bash"
    return Launch((program, name, *arguments), Path.cwd(), (file,))


def launch_of_command(words: Sequence[str]) -> Launch:
    files = tuple(Path(word) for word in words if re.search(r"\.(py|sh|ya?ml|json)$", word))
    # env takes leading NAME=VALUE words, as a shell would.
    return Launch(("env", "--", *words), Path.cwd(), tuple(file for file in files if file.is_file()))


def _check_notebook(file: Path, text: str, arguments: Sequence[str]) -> None:
    if arguments:
        raise InputError("a notebook takes no arguments")
    try:
        for cell in json.loads(text)["cells"]:
            "".join([cell["cell_type"], *cell["source"]])
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{file} is not a Jupyter notebook of format 4") from error


def settings_for(machine: Machine, timeout: float) -> Settings:
    """Each pass over the rows gets a twentieth of the time."""
    settings = Settings(budget_seconds=timeout / 20)
    if not machine.gpus:
        return settings
    gpu = machine.gpus[0]
    return replace(
        settings,
        gpu_count=len(machine.gpus),
        gpu_name=gpu.name or settings.gpu_name,
        gpu_memory_mib=gpu.memory_mib or settings.gpu_memory_mib,
        capability=gpu.capability or settings.capability,
    )
