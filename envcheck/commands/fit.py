"""`envcheck fit`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from envcheck.commands.doctor import with_run
from envcheck.commands.inputs import StrPath, chosen_rules, collect, with_target
from envcheck.errors import InputError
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
    ignore: Iterable[str] = (),
    rules: Iterable[StrPath] = (),
    online: bool = False,
) -> Report:
    """Whether the run fits in GPU memory, phase by phase, and what to change if it does not.

    `model` and `options`, by the framework's own names, replace what `files` say, or stand in for them.
    """
    from envcheck.commands.fit_flags import described
    from envcheck.diagnose import diagnose
    from envcheck.memory.estimate import advised, estimate_memory
    from envcheck.probe.model import find_model

    if not files and model is None:
        raise InputError("name the run's launch files, or describe it with --model and --set")
    if files and framework:
        raise InputError("the files tell the framework; pass --framework only with --model alone")
    chosen = [rule for rule in chosen_rules(ignore, rules) if (rule.check or "").startswith("memory.")]
    found = collect(python, dump)
    facts = with_target(found, gpu=gpu, driver=driver, python_version=python_version, glibc=glibc, arch=arch)
    facts = with_run(facts, [Path(file) for file in files], online and model is None)
    facts = described(facts, model, framework, options or {}, typical_prompt, typical_completion)
    if model is not None or options:
        facts = replace(facts, model=find_model(facts, online=online))
    estimate = estimate_memory(facts)
    memory = advised(estimate, facts.run) if estimate.memory.verdict == "oom" else estimate.memory
    return replace(diagnose(facts, chosen), memory=memory)
