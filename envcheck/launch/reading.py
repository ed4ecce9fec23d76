"""Puts the files together: finds the training command, and follows it to its script and configs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from envcheck.catalog.frameworks import dialect
from envcheck.launch.accelerate import Accelerate, read_accelerate
from envcheck.launch.files import Files
from envcheck.launch.flags import Arguments
from envcheck.launch.frameworks.command_line import Training
from envcheck.launch.launchers import Launch, read_launch
from envcheck.launch.processes import process_settings
from envcheck.launch.servers import is_server, read_server
from envcheck.launch.settings import with_defaults
from envcheck.launch.sharding import with_sharding
from envcheck.launch.training import read_training, read_unlaunched
from envcheck.launch.unset import unset_variables
from envcheck.records.facts import Facts
from envcheck.records.run import Location, Run, Setting
from envcheck.shell.command import Command, Transcript

# A sweep may start hundreds of runs; they differ in little.
_MAX_LAUNCHES = 50


def read_run(paths: Sequence[Path], facts: Facts) -> Run:
    files = Files(paths, live=facts.site is not None)
    transcript = _run_shell(files)
    launches = [launch for command in transcript.commands if (launch := read_launch(command, files))]
    server = next((launch for launch in launches if is_server(launch)), None)
    engine, server_flags = read_server(server, files) if server else (None, Arguments())
    others = [launch for launch in launches if not is_server(launch)]
    launch, training = _choose(others + _kernels(files, transcript), files, facts, transcript)
    run = training.run
    accelerate = _accelerate(launch, training, files)
    command_lines = (training.arguments, launch.flags if launch else Arguments(), server_flags)
    run = replace(
        run,
        settings={**run.settings, **_launch_settings(run, launch, accelerate, files, facts)},
        unknown_trainer=None if run.framework or run.entry else _start(launch, files),
        accelerate=accelerate.keys if accelerate else {},
        engine=engine or run.engine,
        mistakes=(
            *transcript.mistakes,
            *run.mistakes,
            *(mistake for each in command_lines for mistake in unset_variables(each)),
        ),
        scripts={**{str(each.path): each.text for each in files.of_kind("python")}, **run.scripts},
    )
    run = with_sharding(run, accelerate, files, launched=launch is not None)
    return with_defaults(run if launch is None or launch.command.certain else _in_doubt(run), facts)


def _start(launch: Launch | None, files: Files) -> Location | None:
    """Where the run is meant to begin. None if only configs of its parts were given."""
    if launch:
        return launch.command.location
    starts = (each for each in files.given if each.kind in ("shell", "python", "recipe"))
    return next((Location(str(each.path)) for each in starts), None)


def _in_doubt(run: Run) -> Run:
    """Its command is on a branch that may not be taken."""

    def doubted(settings: Mapping[str, Setting]) -> dict[str, Setting]:
        return {name: replace(setting, certain=False) for name, setting in settings.items()}

    return replace(
        run, settings=doubted(run.settings), options=doubted(run.options), variables=doubted(run.variables)
    )


def _run_shell(files: Files) -> Transcript:
    scripts = [document for document in files.given if document.kind == "shell" or document.shell.strip()]
    if not scripts:
        return Transcript()
    from envcheck.shell.scripts import read_scripts  # loads tree-sitter

    return read_scripts(scripts, files)


def _kernels(files: Files, transcript: Transcript) -> list[Launch]:
    """A notebook runs in one Python process, unless it starts others."""
    notebooks = [each for each in files.given if each.shell and "notebook_launcher" not in each.text]
    commands = [Command((), transcript.exported, Location(str(each.path))) for each in notebooks]
    return [Launch(command, "python", command.location.file, ()) for command in commands]


def _choose(
    launches: Sequence[Launch], files: Files, facts: Facts, transcript: Transcript
) -> tuple[Launch | None, Training]:
    """The command that trains, among those that prepare data or merge checkpoints."""
    distinct: dict[tuple[Location, str], Launch] = {}
    for each in launches:
        distinct.setdefault((each.command.location, each.program), each)
    candidates = [
        (each, read_training(each, files, facts)) for each in islice(distinct.values(), _MAX_LAUNCHES)
    ]
    launch, training = max(candidates, key=lambda pair: _likelihood(*pair), default=(None, None))
    if (
        launch
        and training
        and (_is_recognised(training.run) or not (files.of_kind("python") or files.of_kind("recipe")))
    ):
        return training.relaunch or launch, training
    # The script or recipe was given under another name than the command uses, or no command starts it.
    if launch and training and launch.launcher not in ("python", None):
        unlaunched = read_unlaunched(files, facts, launch.command.variables)
        return launch, replace(training, run=unlaunched)
    return None, Training(read_unlaunched(files, facts, transcript.exported))


def _is_recognised(run: Run) -> bool:
    return bool(run.framework or run.entry or run.loads or run.engine)


def _starts_ray(run: Run) -> bool:
    framework = dialect(run)
    return framework is not None and framework.starts_ray(run.entry)


def _likelihood(launch: Launch, training: Training) -> tuple[bool, ...]:
    run = training.run
    reinforces = _starts_ray(run) or any(name in (run.entry or "") for name in ("GRPO", "rlhf", "ppo"))
    return reinforces, _is_recognised(run), launch.launcher != "python", launch.command.certain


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
    for config in files.of_kind("model")[:1]:
        settings["model"] = Setting("model", str(config.path.parent), Location(str(config.path)))
    if run.framework and "unsloth" not in run.settings and run.own_options is not None:
        settings["unsloth"] = Setting("unsloth", False, at)
    return settings
