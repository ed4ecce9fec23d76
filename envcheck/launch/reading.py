"""Puts the files together: finds the training commands, and follows each to its script and configs."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from pathlib import Path

from envcheck.catalog.frameworks import dialect
from envcheck.launch import unread
from envcheck.launch.accelerate import Accelerate, read_accelerate
from envcheck.launch.files import Files
from envcheck.launch.flags import Arguments
from envcheck.launch.frameworks.command_line import Training
from envcheck.launch.launchers import Launch, read_launch
from envcheck.launch.processes import process_settings
from envcheck.launch.servers import is_server, read_server
from envcheck.launch.settings import with_defaults
from envcheck.launch.sharding import with_sharding
from envcheck.launch.training import read_scripts_alone, read_training, read_unlaunched
from envcheck.launch.unset import unset_variables
from envcheck.records.facts import Facts
from envcheck.records.run import Location, Run, Setting, Unread
from envcheck.shell.command import Command, Transcript
from envcheck.variables import bears_on_training

# A sweep may start hundreds of runs. Those past these limits are reported as unread.
_MAX_LAUNCHES = 50
_MAX_RUNS = 16
# Runs that differ only in these get the same findings.
_LABEL = re.compile(r"(?:output|logging|local|save)_(?:dir|path)$|(?:run|experiment|project)_name$|seed$")


@dataclass(frozen=True)
class Candidate:
    """A run that may be one that trains."""

    launch: Launch | None
    training: Training
    unread: tuple[Unread, ...] = ()  # of the files that its command names


def read_run(paths: Sequence[Path], facts: Facts) -> Run:
    """The run that we are asked about, with any further ones as its `others`."""
    files = Files(paths, live=facts.site is not None)
    transcript = _run_shell(files)
    launches = [launch for command in transcript.commands if (launch := read_launch(command, files))]
    servers = list(filter(is_server, launches))
    commands = _distinct([each for each in launches if not is_server(each)] + _kernels(files, transcript))
    candidates = [each for launch in commands[:_MAX_LAUNCHES] for each in _candidates(launch, files, facts)]
    chosen = _choose(candidates, files, facts, transcript)
    passed_over = [each for each in candidates if not any(each.launch is one.launch for one in chosen)]
    runs = _different(_complete(each, _server_for(each, servers, launches), files, facts) for each in chosen)
    first, *others = runs[:_MAX_RUNS]
    parts = [
        *transcript.unread,
        *unread.of_mistakes(transcript.mistakes),
        *(part for run in runs[:_MAX_RUNS] for part in (*run.unread, *unread.of_trainer(run))),
        *(
            part
            for each in passed_over
            if each.launch
            for part in unread.of_command(each.launch, each.unread)
        ),
        *unread.of_unused_configs(files, runs),
        *unread.of_excess([run.start for run in runs[_MAX_RUNS:]]),
        *unread.of_excess([each.command.location for each in commands[_MAX_LAUNCHES:]]),
    ]
    scripts = {str(each.path): each.text for each in files.of_kind("python")}
    first = replace(
        first,
        mistakes=(*transcript.mistakes, *dict.fromkeys(each for run in runs for each in run.mistakes)),
        scripts=scripts | {path: text for run in runs for path, text in run.scripts.items()},
        runnable=tuple(str(each.path) for each in files.given if each.kind in ("shell", "python")),
        unread=tuple(dict.fromkeys(parts)),
        others=tuple(others),
    )
    return with_defaults(first, facts)


def _complete(candidate: Candidate, server: Launch | None, files: Files, facts: Facts) -> Run:
    """Add what the launcher, its config and a vLLM server tell."""
    training = candidate.training
    launch, run = training.relaunch or candidate.launch, training.run
    if server:
        files.turn_to(server.command)
    engine, server_flags = read_server(server, files) if server else (None, Arguments())
    files.turn_to(launch.command if launch else Command((), {}, Location("")))
    accelerate = _accelerate(launch, training, files)
    command_lines = (training.arguments, launch.flags if launch else Arguments(), server_flags)
    start = launch.command.location if launch else run.start or _first_given(files)
    run = replace(
        run,
        settings={**run.settings, **_launch_settings(run, launch, accelerate, files, facts)},
        start=start,
        unknown_trainer=None if run.framework or run.entry else start,
        accelerate=accelerate.keys if accelerate else {},
        engine=engine or run.engine,
        mistakes=(*run.mistakes, *(mistake for each in command_lines for mistake in unset_variables(each))),
    )
    run = with_sharding(run, accelerate, files, launched=launch is not None)
    run = replace(run, unread=(*run.unread, *candidate.unread, *files.unread))
    rewritten = any(part.hides_a_run for part in candidate.unread)
    return _in_doubt(run) if rewritten or (launch and not launch.command.certain) else run


def _first_given(files: Files) -> Location | None:
    """Where the run is meant to begin. None if only configs of its parts were given."""
    starts = (each for each in files.given if each.kind in ("shell", "python", "recipe", "config"))
    return next((Location(str(each.path)) for each in starts), None)


def _server_for(candidate: Candidate, servers: Sequence[Launch], launches: Sequence[Launch]) -> Launch | None:
    """The first of the servers that start after the command before, else the first of all."""
    earlier = list(takewhile(lambda each: each is not candidate.launch, launches))
    latest = dropwhile(lambda each: not is_server(each), reversed(earlier))
    return [*reversed(list(takewhile(is_server, latest))), *servers, None][0]


def _in_doubt(run: Run) -> Run:
    """Its command is on a branch that may not be taken, or its script is changed before it starts."""

    def doubted(settings: Mapping[str, Setting]) -> dict[str, Setting]:
        return {name: replace(setting, certain=False) for name, setting in settings.items()}

    return replace(
        run,
        settings=doubted(run.settings),
        options=doubted(run.options),
        variables=doubted(run.variables),
        certain=False,
    )


def _distinct(launches: Sequence[Launch]) -> list[Launch]:
    found: dict[object, Launch] = {}
    for each in launches:
        command = each.command
        key = command.location, command.words, command.changes, repr(_values(command.variables))
        found.setdefault(key, each)
    return list(found.values())


def _different(runs: Iterable[Run]) -> list[Run]:
    found: dict[str, Run] = {}
    for run in runs:
        tables = (run.options, run.settings, run.accelerate, run.deepspeed)
        variables = {name: each for name, each in run.variables.items() if bears_on_training(name)}
        key = run.framework, run.entry, list(run.scripts), run.unread, *map(_values, (*tables, variables))
        found.setdefault(repr(key), run)
    return list(found.values())


def _values(settings: Mapping[str, Setting]) -> dict[str, object]:
    return {name: (each.value, each.certain) for name, each in settings.items() if not _LABEL.search(name)}


def _run_shell(files: Files) -> Transcript:
    scripts = [document for document in files.given if document.kind == "shell" or document.shell.strip()]
    if not scripts:
        return Transcript()
    from envcheck.shell.scripts import read_scripts  # loads tree-sitter

    return read_scripts(scripts, files)


def _kernels(files: Files, transcript: Transcript) -> list[Launch]:
    """A notebook runs in one Python process, unless it starts others."""
    notebooks = [each for each in files.given if each.shell and "notebook_launcher" not in each.text]
    commands = [
        Command((), transcript.exported, Location(str(each.path)), changes=transcript.changes)
        for each in notebooks
    ]
    return [Launch(command, "python", command.location.file, ()) for command in commands]


def _candidates(launch: Launch, files: Files, facts: Facts) -> list[Candidate]:
    files.turn_to(launch.command)
    trainings = read_training(launch, files, facts)
    return [Candidate(launch, each, tuple(files.unread)) for each in trainings]


def _choose(
    candidates: Sequence[Candidate], files: Files, facts: Facts, transcript: Transcript
) -> list[Candidate]:
    """The commands that train, among those that prepare data or merge checkpoints. The likeliest is first."""
    best = max(candidates, key=_likelihood, default=None)
    if best and (
        _is_recognised(best.training.run) or not (files.of_kind("python") or files.of_kind("recipe"))
    ):
        chosen = [best, *(each for each in candidates if each is not best and _trains(each))]
        read = {path for each in candidates for path in each.training.run.scripts}
        unstarted = [each for each in files.of_kind("python") if str(each.path) not in read]
        return chosen + [
            Candidate(None, Training(run)) for run in read_scripts_alone(unstarted, files, facts)
        ]
    # The script or recipe was given under another name than the command uses, or no command starts it.
    launch = best.launch if best and best.launch and best.launch.launcher not in ("python", None) else None
    runs = read_unlaunched(files, facts, launch.command.variables if launch else transcript.exported)
    if best and launch:
        missing = () if runs[0].entry else best.unread
        return [Candidate(launch, replace(best.training, run=run, relaunch=None), missing) for run in runs]
    return [Candidate(None, Training(run)) for run in runs]


def _trains(candidate: Candidate) -> bool:
    run, launch = candidate.training.run, candidate.launch
    return bool(run.entry or (run.framework and launch and unread.may_train(launch)))


def _is_recognised(run: Run) -> bool:
    return bool(run.framework or run.entry or run.loads or run.engine)


def _starts_ray(run: Run) -> bool:
    framework = dialect(run)
    return framework is not None and framework.starts_ray(run.entry)


def _likelihood(candidate: Candidate) -> tuple[bool, ...]:
    run, launch = candidate.training.run, candidate.launch
    reinforces = _starts_ray(run) or any(name in (run.entry or "") for name in ("GRPO", "rlhf", "ppo"))
    ways = (launch.launcher != "python", launch.command.certain, unread.may_train(launch)) if launch else ()
    return reinforces, _is_recognised(run), *ways


def _accelerate(launch: Launch | None, training: Training, files: Files) -> Accelerate | None:
    if launch is None:
        given = files.of_kind("accelerate")
        return Accelerate(given[0].keys, whole=True) if given else None
    if launch.launcher == "accelerate":
        return read_accelerate(launch.flags.options, files, whole=launch.flags.whole)
    if training.accelerate_flags is not None:
        return read_accelerate(training.accelerate_flags, files, whole=training.arguments.whole)
    return None


def _launch_settings(
    run: Run, launch: Launch | None, accelerate: Accelerate | None, files: Files, facts: Facts
) -> dict[str, Setting]:
    settings = process_settings(launch, accelerate, run, facts.machine)
    if _starts_ray(run):
        # Ray starts the workers, as many as the options say.
        settings = {name: setting for name, setting in settings.items() if name == "visible_gpus"}
        launcher: str | None = "ray"
    else:
        launcher = "accelerate" if accelerate else launch.launcher if launch else None
        if launcher == "python" and run.own_launcher:
            launcher = None
    at = (
        run.location or next((key.location for key in accelerate.keys.values()), None)
        if accelerate
        else run.location
    )
    if launcher:
        settings["launcher"] = Setting("launcher", launcher, at)
    settings["shell"] = Setting(
        "shell", any(each.kind == "shell" or each.shell.strip() for each in files.given)
    )
    if launch:
        # A submitted job is started by Ray, whatever started the command that submits it.
        under_uv = "uv run" in launch.command.wrappers and launch.launcher != "ray"
        settings["uv_run"] = Setting("uv run", under_uv, launch.command.location)
    for config in files.of_kind("model")[:1]:
        settings["model"] = Setting("model", str(config.path.parent), Location(str(config.path)))
    if run.framework and "unsloth" not in run.settings and run.own_options is not None:
        settings["unsloth"] = Setting("unsloth", False, at)
    return settings
