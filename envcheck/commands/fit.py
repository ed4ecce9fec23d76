"""`envcheck fit`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from envcheck.commands.arguments import StrPath
from envcheck.commands.facts import collect, with_run
from envcheck.commands.rulebook import chosen_rules
from envcheck.commands.target import StatedTarget, on_machine
from envcheck.errors import InputError
from envcheck.notebooks.places import in_cells
from envcheck.records.facts import Facts
from envcheck.records.findings import Report
from envcheck.records.memory import Memory, ModelRow


def fit(
    *files: StrPath,
    model: StrPath | None = None,
    framework: str | None = None,
    options: Mapping[str, object] | None = None,
    typical_prompt: int | None = None,
    typical_completion: int | None = None,
    log: StrPath | None = None,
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
        A pattern such as ``"Qwen/Qwen3-*"`` gives a row for each bundled model that it matches.
    :param framework: The trainer to assume when there are no ``files``; by default the installed one, or TRL.
    :param options: Values by the framework's own option names, such as ``{"num_generations": 8}``.
        They replace those in ``files``.
    :param typical_prompt: The mean length of a prompt, in tokens.
    :param typical_completion: The mean length of a completion, in tokens.
    :param log: A finished run's output. Its peak is put beside the estimate, and its lengths are used.
    :param online: Ask the Hub for the config of a model that envcheck does not know.
    :returns: A report whose ``memory`` holds the verdict and each phase. With no GPU named or found, it
        lists the smallest ``machines`` that hold the run.
    :raises ValueError: If neither files nor a model is named, an argument is invalid or a file is unreadable.
    """
    from envcheck.commands.fit_flags import with_flags
    from envcheck.diagnose import diagnose
    from envcheck.memory.logged import Logged, read_logged
    from envcheck.probe.model import find_model

    if not files and model is None:
        raise InputError("name the run's launch files, or describe it with --model and --set")
    if files and framework:
        raise InputError("the files tell the framework; pass --framework only with --model alone")
    chosen = [rule for rule in chosen_rules(ignore, rules) if (rule.check or "").startswith("memory.")]
    logged = Logged(None, None, None)
    if log is not None:
        with Path(log).open(encoding="utf-8", errors="replace") as lines:
            logged = read_logged(lines)
        if logged.allocated_gib is None:
            raise InputError(f"{os.fspath(log)} has no line with max_memory_allocated_gb")
    stated = StatedTarget(gpu, driver, python_version, glibc, arch, machine)
    facts = with_run(on_machine(collect(python, dump), stated), files, online and model is None)
    lengths = (
        logged.prompt if typical_prompt is None else typical_prompt,
        logged.completion if typical_completion is None else typical_completion,
    )
    facts = with_flags(facts, model, framework, options or {}, *lengths)
    if model is not None and set(os.fspath(model)) & set("*?[") and not Path(model).exists():
        return Report(memory=Memory(models=_rows(facts, os.fspath(model))))
    if model is not None or options:
        facts = replace(facts, model=find_model(facts, online=online))
    memory = replace(_memory(facts), logged_gib=logged.allocated_gib and round(logged.allocated_gib, 1))
    return in_cells(replace(diagnose(facts, chosen), memory=memory), files)


def _memory(facts: Facts) -> Memory:
    from envcheck.memory.estimate import advised, estimate_memory

    estimate = estimate_memory(facts)
    if estimate.memory.verdict == "oom":
        return advised(estimate, facts.run)
    if estimate.workload and facts.run and not facts.machine.gpus:
        from envcheck.memory.sizing import smallest_machines

        return replace(estimate.memory, machines=smallest_machines(estimate.workload, facts.run))
    return estimate.memory


def _rows(facts: Facts, pattern: str) -> tuple[ModelRow, ...]:
    """The smallest model first."""
    from envcheck.catalog.models import bundled_names, from_name
    from envcheck.memory.estimate import estimate_memory
    from envcheck.memory.sizing import smallest_machines

    wanted = pattern.lower() if "/" in pattern else f"*/{pattern.lower()}"
    names = [name for name in bundled_names() if fnmatchcase(name.lower(), wanted)]
    if not names:
        raise InputError(f"no bundled model matches {pattern!r}; --model '*' lists them all")
    rows = []
    for name in names:
        found = estimate_memory(replace(facts, model=from_name(name)))
        memory, workload = found.memory, found.workload
        row = ModelRow(name, memory.verdict, memory.peak_gib, memory.gpu, memory.needs)
        if workload and facts.run and not facts.machine.gpus:
            sized = smallest_machines(workload, facts.run, with_settings=False)
            row = (
                ModelRow(name, "fits", sized[0].peak_gib, sized[0].gpu)
                if sized
                else ModelRow(name, "oom", memory.peak_gib)
            )
        rows.append((workload.shape.parameters if workload else 0, row))
    return tuple(row for _, row in sorted(rows, key=lambda pair: pair[0]))
