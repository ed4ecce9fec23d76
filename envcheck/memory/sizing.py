"""Size in reverse: the smallest machines that hold a run."""

from collections.abc import Iterator

from envcheck.catalog.hardware import parse_gpus
from envcheck.catalog.spelling import spell_all
from envcheck.catalog.tables import table
from envcheck.memory.capacity import Card, sizes
from envcheck.memory.constants import GIB
from envcheck.memory.peaks import peak, peaks
from envcheck.memory.search import applied, fits, gentle_change
from envcheck.memory.trl.phases import TrlWorkload
from envcheck.memory.verl.phases import VerlWorkload
from envcheck.memory.workload import Adjustment, Workload
from envcheck.records.memory import SizedMachine
from envcheck.records.run import Run

_COUNTS = (1, 2, 4, 8, 16, 32, 64)
_GPUS_IN_A_MACHINE = 8
_LISTED = 3


def smallest_machines(
    workload: Workload, run: Run, *, with_settings: bool = True
) -> tuple[SizedMachine, ...]:
    """By their total memory: the smallest for the run as it is, and the smaller ones that need settings.

    No setting changes what is learnt, and a card is listed once in each of the two groups.
    """
    as_it_is: dict[str, SizedMachine] = {}
    adjusted: dict[str, SizedMachine] = {}
    for card, move in sorted(_candidates(workload, run), key=_total_memory):
        moved = applied(workload, [move])
        if not move.options and card.name not in as_it_is and fits(moved, card):
            as_it_is[card.name] = _machine(moved, card, (), run)
            if len(as_it_is) == _LISTED:
                break
        is_wanted = with_settings and not as_it_is and len(adjusted) < _LISTED and card.name not in adjusted
        if is_wanted and (steps := gentle_change(moved, card)) is not None:
            adjusted[card.name] = _machine(applied(moved, steps), card, (move, *steps), run)
    return (*adjusted.values(), *as_it_is.values())


def _candidates(workload: Workload, run: Run) -> Iterator[tuple[Card, Adjustment]]:
    counts = dict.fromkeys((workload.gpus, *_COUNTS))
    moves = [move for count in counts if (move := _on_gpus(workload, count, run))]
    for name in table("memory")["rented"]:
        (card,) = sizes(parse_gpus(name)[1][0])
        yield from ((card, move) for move in moves)


def _total_memory(candidate: tuple[Card, Adjustment]) -> tuple[float, int]:
    card, move = candidate
    return card.capacity * move.fields["gpus"], move.fields["gpus"]


def _on_gpus(workload: Workload, count: int, run: Run) -> Adjustment | None:
    """The options that put the run on so many GPUs with the same sequences in each step, if any can."""
    if count % workload.tensor_parallel and workload.vllm == "colocate":
        return None
    if count == workload.gpus:
        return Adjustment({}, {"gpus": count}, 0)
    if isinstance(workload, VerlWorkload):
        shares = (workload.mini_batch * workload.sequence_parallel, workload.step_batch)
        if count % workload.sequence_parallel or any(share % count for share in shares):
            return None
        if shares[0] // count % (workload.update.sequences or 1) or workload.update.unit > 1:
            return None
        per_node = min(count, _GPUS_IN_A_MACHINE)
        layout = {"trainer.n_gpus_per_node": per_node, "trainer.nnodes": count // per_node}
        return Adjustment(layout, {"gpus": count}, 0)
    assert isinstance(workload, TrlWorkload)
    if workload.trainer == "unsloth":
        return None
    if run.get("processes") is None:  # it takes whatever GPUs there are
        return Adjustment({}, {"gpus": count}, 0)
    accumulation, rest = divmod(workload.gpus * workload.accumulation, count)
    generated = workload.generation_steps * workload.gpus // count if workload.generation_steps > 1 else 1
    if rest or workload.steps_stated or workload.rows * count * max(generated, 1) % workload.generations:
        return None
    fields = {"gpus": count, "accumulation": accumulation, "generation_steps": max(generated, 1)}
    return Adjustment({"gradient_accumulation_steps": accumulation}, fields, 0)


def _machine(workload: Workload, card: Card, steps: tuple[Adjustment, ...], run: Run) -> SizedMachine:
    options = {name: value for step in steps for name, value in step.options.items()}
    settings = spell_all(options, run)
    if isinstance(workload, TrlWorkload) and steps and steps[0].options:
        settings = (f"{workload.gpus} {'process' if workload.gpus == 1 else 'processes'}", *settings)
    if workload.prompt.is_enforced is False and (
        context := next((options[one] for one in options if "max_model_len" in one), None)
    ):
        settings += (f"prompts of at most {int(str(context)) - workload.completion.limit} tokens",)
    size = round(peak(peaks(workload, "likely", card)) / GIB, 1)
    return SizedMachine(f"{workload.gpus}x{card.name}", size, settings)
