"""The commands that shell scripts run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from envcheck.catalog.frameworks import frameworks
from envcheck.records.run import Location, ScriptMistake, Setting
from envcheck.shell.values import Word

# The programs that start, or are, a training run or a vLLM server.
PROGRAMS = re.compile(
    r"python[\d.]*|accelerate(?:-launch)?|torchrun|deepspeed|vllm|ray|"
    + "|".join(re.escape(program) for framework in frameworks() for program in framework.programs)
)


@dataclass(frozen=True)
class Command:
    words: tuple[Word, ...]  # less wrappers such as nohup and srun
    variables: Mapping[str, Setting]
    location: Location
    certain: bool = True  # False: on a branch that may not be taken
    replicated: bool = False  # srun or mpirun starts it, some number of times


@dataclass(frozen=True)
class Transcript:
    """What the shell scripts do."""

    commands: tuple[Command, ...] = ()
    mistakes: tuple[ScriptMistake, ...] = ()
    exported: Mapping[str, Setting] = field(default_factory=dict)  # by the time that they end


def program_name(word: Word) -> str:
    return word.text.rpartition("/")[2]
