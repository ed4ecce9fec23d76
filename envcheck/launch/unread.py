"""The commands, trainers and configs that were met in the launch files, and not understood."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from envcheck.catalog.frameworks import dialect, framework_named
from envcheck.launch.files import Files
from envcheck.launch.launchers import Launch
from envcheck.records.run import Location, Run, ScriptMistake, Unread
from envcheck.shell.values import shown

_TRAINS = re.compile(r"train|grpo|gspo|dapo|ppo|rlhf|finetun|(?<![a-z])(?:rl|main|run|launch)(?![a-z])")
_DOES_NOT_TRAIN = re.compile(
    r"eval|test|infer|merge|generat|prepar|process|convert|download|upload|serve|export|deploy|sample|app$"
)


def may_train(launch: Launch) -> bool:
    """Going by its launcher and its name, for a program in which no known trainer was found."""
    name = launch.program.rpartition("/")[2].lower()
    if _DOES_NOT_TRAIN.search(name):
        return False
    return launch.launcher not in ("python", None) or _TRAINS.search(name) is not None


def of_mistakes(mistakes: Iterable[ScriptMistake]) -> Iterator[Unread]:
    for mistake in mistakes:
        if mistake.kind == "unread":
            yield Unread(mistake.location, "The syntax here could not be followed.", hides_a_run=True)


def of_trainer(run: Run) -> Iterator[Unread]:
    """For a run that is judged, and whose trainer is not one of a known framework's own."""
    at = run.location or run.start
    if at is None or framework_named(run.framework):
        return
    if base := framework_named(run.extends):
        yield Unread(
            at, f"The trainer is a subclass of {base.title}'s, and may set or do anything differently."
        )
    elif run.framework:
        forked = dialect(run)
        whose = f"a variant of {forked.title}'s" if forked else "the project's own"
        yield Unread(at, f"The trainer is {whose}, so what it makes of its settings was not checked.")
    elif not run.unread:
        started = run.scripts or "launcher" in run.settings or not run.settings["shell"].value
        what = "No trainer that envcheck knows" if started else "No training command"
        yield Unread(run.start or at, f"{what} was found.")


def of_command(launch: Launch, files_unread: Sequence[Unread]) -> Iterator[Unread]:
    """For a command that is not judged. `files_unread` tells of the files that it names."""
    if may_train(launch):
        unknown = Unread(
            launch.command.location, f"{shown(launch.program)} has no trainer that envcheck knows."
        )
        yield from (replace(part, hides_a_run=True) for part in files_unread or [unknown])


def of_unused_configs(files: Files, runs: Sequence[Run]) -> Iterator[Unread]:
    """A recipe that was given, and of which nothing reached a run."""
    tables = (table for run in runs for table in (run.options, run.settings, run.accelerate, run.deepspeed))
    used = {each.location.file for table in tables for each in table.values() if each.location}
    used |= {run.start.file for run in runs if run.start}
    for config in files.given:
        if config.kind in ("recipe", "config") and str(config.path) not in used:
            what = "No run was seen to take its settings from this file."
            yield Unread(Location(str(config.path)), what, hides_a_run=config.kind == "recipe")


def of_excess(starts: Sequence[Location | None]) -> Iterator[Unread]:
    if starts and starts[0]:
        what = f"Too many runs: from this one on, {len(starts)} were not judged."
        yield Unread(starts[0], what, hides_a_run=True)
