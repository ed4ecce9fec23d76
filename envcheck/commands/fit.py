"""`envcheck fit`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from envcheck.commands.arguments import StrPath
from envcheck.commands.facts import collect, with_run
from envcheck.commands.rulebook import chosen_rules
from envcheck.commands.target import StatedTarget, on_machine
from envcheck.errors import InputError
from envcheck.notebooks.places import in_cells
from envcheck.records.findings import Report


def fit(
    *files: StrPath,
    model: StrPath | None = None,
    framework: str | None = None,
    options: Mapping[str, object] | None = None,
    typical_prompt: int | None = None,
    typical_completion: int | None = None,
    python: StrPath | None = None,
    dump: StrPath | None = None,
    gpu: str | None = None,
    driver: str | None = None,
    python_version: str | None = None,
    glibc: str | None = None,
    arch: str | None = None,
    machine: str | None = None,
    ignore: Iterable[str] = (),
    rules: Iterable[StrPath] = (),
    online: bool = False,
) -> Report:
    """Estimate whether a run fits in GPU memory, phase by phase, and what to change if it does not.

    The environment, target and rule keywords are described in ``help(envcheck)``.

    :param files: The run's launch scripts, Python files and configs. They are read, never run.
    :param model: A Hub name or a folder. It replaces the model in ``files``, which may then be left out.
    :param framework: The trainer to assume when there are no ``files``; by default the installed one, or TRL.
    :param options: Values by the framework's own option names, such as ``{"num_generations": 8}``.
        They replace those in ``files``.
    :param typical_prompt: The mean length of a prompt, in tokens.
    :param typical_completion: The mean length of a completion, in tokens.
    :param online: Ask the Hub for the config of a model that envcheck does not know.
    :returns: A report whose ``memory`` holds the verdict and each phase.
    :raises ValueError: If neither files nor a model is named, an argument is invalid or a file is unreadable.
    """
    from envcheck.commands.fit_flags import with_flags
    from envcheck.diagnose import diagnose
    from envcheck.memory.estimate import advised, estimate_memory
    from envcheck.probe.model import find_model

    if not files and model is None:
        raise InputError("name the run's launch files, or describe it with --model and --set")
    if files and framework:
        raise InputError("the files tell the framework; pass --framework only with --model alone")
    chosen = [rule for rule in chosen_rules(ignore, rules) if (rule.check or "").startswith("memory.")]
    stated = StatedTarget(gpu, driver, python_version, glibc, arch, machine)
    facts = on_machine(collect(python, dump), stated)
    facts = with_run(facts, files, online and model is None)
    facts = with_flags(facts, model, framework, options or {}, typical_prompt, typical_completion)
    if model is not None or options:
        facts = replace(facts, model=find_model(facts, online=online))
    estimate = estimate_memory(facts)
    memory = advised(estimate, facts.run) if estimate.memory.verdict == "oom" else estimate.memory
    return in_cells(replace(diagnose(facts, chosen), memory=memory), files)
