"""The training frameworks that envcheck knows: one file each, in rules/frameworks."""

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from envcheck import bundled
from envcheck.catalog.tables import tables_in
from envcheck.records.run import Run


@dataclass(frozen=True)
class Framework:
    name: str  # of its file, and of its module in launch/frameworks
    title: str  # as a report names it
    distribution: str
    import_name: str
    programs: Sequence[str] = ()  # its console scripts
    servers: Sequence[str] = ()  # its commands that start a vLLM server
    uses_every_gpu: bool = False  # unless told otherwise, its program starts a process on each
    built_on: str | None = None  # the framework whose trainer it extends
    patches_imports: bool = False  # it adds names to other packages, which their own files do not show
    forks_keep_version: bool = False  # so a checkout's version does not say what its code does
    telling_options: Sequence[str] = ()  # only it and its forks have these; one that ends in a dot is a table
    recipe_keys: Sequence[Sequence[str]] = ()  # a file with all the keys of one of these is its whole config
    grpo_entry: str | None = None  # the `Run.entry` that trains with GRPO
    training_arguments: str | None = None  # the class of transformers that its options extend
    ray_entries: Sequence[str] = ()  # patterns for the entries whose workers Ray starts
    shards_itself: bool = False  # it sets up DeepSpeed or FSDP without accelerate
    uses_deepspeed_adam: bool = False  # whatever its options say; DeepSpeed compiles it on first use
    prefill_options: Sequence[str] = ()  # those that send prompts through vLLM's Triton prefill kernel
    memory_model: str | None = None  # the folder of memory/ that estimates its GRPO runs
    settings: Mapping[str, Sequence[str]] = field(default_factory=dict)  # its options, by `Run.settings` key
    labels: Mapping[str, str] = field(default_factory=dict)  # a version label -> the releases that bore it
    fork_options: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # a fork's names for its own
    features: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def starts_ray(self, entry: str | None) -> bool:
        return any(fnmatchcase(entry or "", pattern) for pattern in self.ray_entries)

    def is_told_by(self, options: Iterable[str]) -> bool:
        tables = tuple(name for name in self.telling_options if name.endswith("."))
        return any(name in self.telling_options or name.startswith(tables) for name in options)


@functools.cache
def frameworks() -> tuple[Framework, ...]:
    """Where several are installed, an earlier one is the likelier to train: the others bring TRL along."""
    known = [Framework(name, **table) for name, table in tables_in(bundled.FRAMEWORKS).items()]
    bases = {each.built_on for each in known}
    return tuple(sorted(known, key=lambda each: (each.name in bases, each.built_on is not None, each.name)))


def leading_packages() -> list[str]:
    """The distributions that a user comes for, and that pin the rest: frameworks, then rollout engines."""
    return [*(each.distribution for each in frameworks()), "vllm", "sglang"]


def framework_named(name: str | None) -> Framework | None:
    """None for a run's "other", and for no name."""
    return next((each for each in frameworks() if each.name == name), None)


def framework_of_distribution(distribution: str) -> Framework | None:
    return next((each for each in frameworks() if each.distribution == distribution), None)


def framework_of_program(program: str) -> Framework | None:
    return next((each for each in frameworks() if program in each.programs), None)


def framework_told_by(options: Iterable[str]) -> Framework | None:
    """The one that these option names give away."""
    names = list(options)
    return next((each for each in frameworks() if each.is_told_by(names)), None)


def framework_of_recipe(keys: Collection[str]) -> Framework | None:
    return next(
        (each for each in frameworks() if any(set(marks) <= set(keys) for marks in each.recipe_keys)), None
    )


def dialect(run: Run) -> Framework | None:
    """Whose option names a run uses: its framework's, or for a fork those of the framework that it forks."""
    return framework_named(run.framework) or framework_told_by(run.options)
