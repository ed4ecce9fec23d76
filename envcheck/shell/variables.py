"""A shell's variables."""

import os
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import takewhile

from envcheck.errors import InputError
from envcheck.records.run import Location, Setting
from envcheck.secrets import holds_secret, is_secret
from envcheck.shell.values import HOLE, HOLES, MAX_TEXT, OPTIONAL, Word, hole_for, setting

# A limit, since each branch and command copies every variable.
# verl's longest example scripts have under 200.
MAX_VARIABLES = 1_000

# Set by the shell, a scheduler or a cloud's job runner, to what we cannot know.
_PROVIDED = re.compile(
    r"HOME|USER(?:NAME)?|LOGNAME|(?:OLD)?PWD|(?:PYTHON|C|LD_LIBRARY_)?PATH|SHELL|HOSTNAME|E?UID|RANDOM|SECONDS|PPID|TMPDIR|LANG|OSTYPE|OPTARG"
    r"|(?:LOCAL_|NODE_)?RANK|WORLD_SIZE|MASTER_(?:ADDR|PORT)|SCRATCH|WORK|VIRTUAL_ENV|[_?!#$-]"
    r"|(?:BASH|SLURMD?|PBS|LSB|SGE|OMPI|PMIX?|PET|SM|AZUREML|SKYPILOT|MLP|ARNOLD|VC|MA|KUBERNETES|CONDA|XDG)_\w*"
)
# All that is taken from the live environment: numbers, names, paths and lists of them, and never a URL.
_HARMLESS = re.compile(r"(?!.*://)(?!.*[A-Za-z0-9]{24})[\w ./,:=+-]{0,300}")


@dataclass(frozen=True)
class Variable:
    words: tuple[Word, ...]  # one for a scalar, none after `unset`
    location: Location
    exported: bool = False

    @property
    def text(self) -> str:
        if not self.words:
            return ""
        return self.words[0].text if self.words[0].certain else HOLE


@dataclass
class Variables:
    live: bool  # whether this process's environment is the one that the script will run in
    table: dict[str, Variable] = field(default_factory=dict)
    optional: set[str] = field(default_factory=set)  # some branch sets them
    export_all: bool = False  # set -a
    unseen: bool = False  # a file that we could not read was sourced, and may have set anything

    def text(self, name: str) -> str:
        if name in self.table:
            return self.table[name].text
        if _PROVIDED.fullmatch(name) or self.unseen:
            return HOLE
        if self.live and name in os.environ:
            value = os.environ[name]
            hidden = is_secret(name, value) or holds_secret(value)
            return value if _HARMLESS.fullmatch(value) and not hidden else HOLE
        return OPTIONAL if name in self.optional else hole_for(name)

    def assign(self, name: str, text: str, at: Location, *, export: bool = False) -> None:
        hidden = is_secret(name, HOLES.sub("", text)) or len(text) > MAX_TEXT
        self.assign_array(name, [Word(HOLE if hidden else text, at)], at, export=export)

    def assign_array(self, name: str, words: Sequence[Word], at: Location, *, export: bool = False) -> None:
        if len(self.table) >= MAX_VARIABLES and name not in self.table:
            raise InputError(f"{at.file} sets more than {MAX_VARIABLES:,} variables")
        if sum(len(word.text) + 20 for word in words) > MAX_TEXT:
            words = [Word(HOLE, at)]
        inherited = self.table[name].exported if name in self.table else self.live and name in os.environ
        self.table[name] = Variable(tuple(words), at, export or inherited or self.export_all)

    def export(self, name: str) -> None:
        if name in self.table:
            self.table[name] = replace(self.table[name], exported=True)

    def unset(self, name: str, at: Location) -> None:
        if len(self.table) < MAX_VARIABLES or name in self.table:
            self.table[name] = Variable((), at)

    def forget(self, names: Container[str] | None) -> None:
        """Make the values of these variables unknown, or with None all that the script itself set."""
        for name, variable in self.table.items():
            own = name.isidentifier() and not _PROVIDED.fullmatch(name) and name != "CUDA_VISIBLE_DEVICES"
            if variable.words and (own if names is None else name in names):
                self.table[name] = replace(variable, words=(Word(HOLE, variable.location),))

    def inherited(self) -> dict[str, Variable]:
        """What a child process gets: the exported variables, and those known to be unset."""
        return {name: each for name, each in self.table.items() if each.exported or not each.words}

    def environment(self) -> dict[str, Setting]:
        return {
            name: _exported(name, variable.text if variable.words else None, variable.location)
            for name, variable in self.inherited().items()
        }

    def merge(self, outcomes: Sequence[dict[str, Variable]]) -> None:
        """Keep what holds whichever of these tables the script ends up with."""
        self.table = dict(outcomes[0])
        for other in outcomes[1:]:
            for name in self.table.keys() | other.keys():
                if self.table.get(name) is not other.get(name):
                    self.table[name] = _either(
                        [each for each in (self.table.get(name), other.get(name)) if each]
                    )


@lru_cache(MAX_VARIABLES)
def _exported(name: str, text: str | None, at: Location) -> Setting:
    return setting(name, text, at)


def _either(variables: list[Variable]) -> Variable:
    lists = [variable.words for variable in variables]
    pairs = zip(*lists, strict=False) if len(lists) == 2 else ()
    shared = [one for one, _ in takewhile(lambda pair: _same(*pair), pairs)]
    doubtful = {replace(word, certain=False): None for words in lists for word in words[len(shared) :]}
    return Variable((*shared, *doubtful), variables[0].location, any(each.exported for each in variables))


def _same(one: Word, other: Word) -> bool:
    return (one.text, one.certain) == (other.text, other.certain)
