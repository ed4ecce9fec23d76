"""The commands that shell scripts run."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from envcheck.catalog.frameworks import frameworks
from envcheck.records.run import Location, ScriptMistake, Setting, Unread
from envcheck.shell.values import Word

# The programs that start, or are, a training run or a vLLM server.
PROGRAMS = re.compile(
    r"python[\d.]*|accelerate(?:-launch)?|torchrun|deepspeed|vllm|ray|"
    + "|".join(re.escape(program) for framework in frameworks() for program in framework.programs)
)
# A command line that may train, among the arguments of some other program.
LAUNCH_IN_TEXT = re.compile(
    r"(?<![\w.-])(?:accelerate[ -]launch|torchrun|deepspeed|ray job submit|sbatch|(?:ba)?sh \S+\.sh"
    r"|python[\d.]*(?: -\w)* (?:-m|\S+\.py)|(?:"
    + "|".join(re.escape(program) for framework in frameworks() for program in framework.programs)
    + r") (?:grpo|rlhf|train))(?![\w./=-])"
)


@dataclass(frozen=True)
class Change:
    """A script writes a file that a later command may read."""

    name: str
    location: Location
    text: str | None = None  # None if only running tells what the file then holds
    in_place: bool = False  # as by sed -i, so the file was there before
    certain: bool = True

    def is_of(self, name: str) -> bool:
        if self.in_place:  # it may be named from another folder, or by a pattern
            return fnmatchcase(posixpath.basename(name), posixpath.basename(self.name))
        return posixpath.normpath(name) == posixpath.normpath(self.name)


@dataclass(frozen=True)
class Command:
    words: tuple[Word, ...]  # less wrappers such as nohup and srun
    variables: Mapping[str, Setting]
    location: Location
    certain: bool = True  # False: on a branch that may not be taken
    replicated: bool = False  # srun or mpirun starts it, some number of times
    wrappers: tuple[str, ...] = ()  # each with its first word: "uv run"
    changes: tuple[Change, ...] = ()  # those made before it starts, the latest last


@dataclass(frozen=True)
class Transcript:
    """What the shell scripts do."""

    commands: tuple[Command, ...] = ()
    mistakes: tuple[ScriptMistake, ...] = ()
    exported: Mapping[str, Setting] = field(default_factory=dict)  # by the time that they end
    unread: tuple[Unread, ...] = ()
    changes: tuple[Change, ...] = ()


def program_name(word: Word) -> str:
    return word.text.rpartition("/")[2]
