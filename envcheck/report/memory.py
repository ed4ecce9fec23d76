"""A run's memory for people: one bar per phase, against the GPU's capacity."""

import textwrap
from collections.abc import Iterator, Sequence

from envcheck.records.memory import PARTS, Memory, ModelRow, Phase

_MARKS = dict(zip(PARTS, "WGORCALK.", strict=True))
_INDENT = " " * 9
_LABEL = 12
_CLOSE = 0.1  # of the capacity
_FIGURES = len(" 1234.5 (1234.5 to 1234.5)")


def memory_lines(memory: Memory, width: int) -> Iterator[str]:
    """The caller makes each line printable: a model's name comes from the user's files."""
    if memory.models:
        yield from _models(memory.models)
        return
    yield from _headed(memory.verdict, _verdict(memory), width)
    for machine in memory.machines:
        settings = f"with {', '.join(machine.settings)}" if machine.settings else "as it is"
        yield f"{'fits on':9}{machine.gpu:13} {machine.peak_gib:6.1f} GiB  {settings}"
    if memory.logged_gib and memory.allocated_gib:
        error = memory.allocated_gib / memory.logged_gib - 1
        said = f"The run allocated {memory.logged_gib:.1f} GiB, and the estimate is"
        said += f" {memory.allocated_gib:.1f} ({error:+.0%})."
        yield from _headed("logged", said, width)
    if memory.phases:
        yield ""
        yield from _bars(memory, width)
    if memory.host_gib:
        yield ""
        yield from _headed("host", f"Offloading takes about {memory.host_gib:.0f} GiB of RAM.", width)
    if memory.changes or memory.gpus_needed:
        yield ""
    for change in memory.changes:
        effect = "same training" if change.same_result else "changes what is learnt"
        yield f"{'try':9}{', '.join(change.settings)}   ({change.peak_gib:.1f} GiB; {effect})"
    if memory.gpus_needed:
        yield from _headed("gpus", f"As it is, it fits on {' or '.join(memory.gpus_needed)}.", width)
    if memory.assumptions:
        yield ""
    for number, assumption in enumerate(memory.assumptions):
        yield from _headed("" if number else "assumes", assumption, width)


def _models(rows: Sequence[ModelRow]) -> Iterator[str]:
    width = max(len(row.model) for row in rows)
    for row in rows:
        peak = "" if row.peak_gib is None else f"{row.peak_gib:8.1f} GiB"
        remark = (
            f"no verdict without {row.needs}"
            if row.needs
            else f"on {row.gpu}"
            if row.gpu
            else "as it is, on any machine tried; fit it alone for settings"
        )
        yield f"{row.verdict:9}{row.model:{width}} {peak} {remark}"


def _verdict(memory: Memory) -> str:
    if memory.peak_gib is None:
        return f"No estimate without {memory.needs}."
    peak = f"About {memory.peak_gib:.1f} GiB per GPU at the peak"
    if memory.machines:
        return "No GPU was named or found. These are the smallest machines that hold the run."
    if memory.capacity_gib is None or memory.needs:
        return f"{peak}. No verdict without {memory.needs}."
    if memory.vllm_lacks_gib:
        return f"vLLM cannot start: its share of {memory.gpu} lacks about {memory.vllm_lacks_gib:.1f} GiB."
    where = "It first overflows in" if memory.verdict == "oom" else "The highest phase is"
    text = f"{peak}, of {memory.capacity_gib:.1f} on {memory.gpu}. {where} {memory.phase}."
    if abs(memory.peak_gib - memory.capacity_gib) < _CLOSE * memory.capacity_gib:
        text += " That is within the estimate's error, so it can go either way."
    if memory.verdict == "fits" and (memory.worst_gib or 0) > memory.capacity_gib:
        text += f" With every sequence at its limit it would take {memory.worst_gib:.1f}, and overflow."
    return text


def _bars(memory: Memory, width: int) -> Iterator[str]:
    cells = max(20, width - _LABEL - _FIGURES - 1)
    per_cell = max(memory.capacity_gib or 0, *(phase.peak_gib for phase in memory.phases), 0.1) / cells
    limit = round(memory.capacity_gib / per_cell) if memory.capacity_gib else None
    yield f"{'':{_LABEL + cells + 1}} {'GiB':>6} (least to worst)"
    for phase in memory.phases:
        bar = _bar(phase, per_cell).ljust(cells)[:cells]
        bar = f"{bar} " if limit is None else f"{bar[:limit]}|{bar[limit:]}"
        figures = f"{phase.peak_gib:6.1f} ({phase.low_gib:.1f} to {phase.worst_gib:.1f})"
        yield f"{phase.name:{_LABEL}}{bar} {figures}"
    if limit is not None:
        yield f"{'':{_LABEL}}" + f"{memory.capacity_gib:.1f} GiB ^".rjust(limit + 1)
    yield ""
    yield f"{'':{_LABEL + 2}}" + "".join(f"{phase.name:>12}" for phase in memory.phases)
    for part, mark in _MARKS.items():
        sizes = [round(phase.parts.get(part, 0), 1) for phase in memory.phases]
        if any(sizes):
            yield f"{mark} {part:{_LABEL}}" + "".join(
                f"{size:12.1f}" if size else f"{'-':>12}" for size in sizes
            )


def _bar(phase: Phase, per_cell: float) -> str:
    """The running total is rounded, not each part, so that the bar ends where the peak does."""
    bar, total = "", 0.0
    for part, mark in _MARKS.items():
        total += phase.parts.get(part, 0)
        bar = bar.ljust(round(total / per_cell), mark)
    return bar


def _headed(label: str, text: str, width: int) -> list[str]:
    return textwrap.wrap(
        text,
        max(40, width),
        initial_indent=f"{label:9}",
        subsequent_indent=_INDENT,
        break_long_words=False,
        break_on_hyphens=False,
    )
