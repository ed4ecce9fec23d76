"""Facts in, a run's memory out."""

from dataclasses import dataclass, replace

from envcheck.catalog.frameworks import dialect
from envcheck.catalog.spelling import spell_all
from envcheck.memory.capacity import Card, cards
from envcheck.memory.constants import GIB
from envcheck.memory.peaks import peak, peaks
from envcheck.memory.reader import Reader
from envcheck.memory.shape import shape_of
from envcheck.memory.unmodelled import unmodelled
from envcheck.memory.workload import Usage, Workload, total
from envcheck.records.facts import Facts
from envcheck.records.memory import PARTS, Memory, Phase, Suggestion
from envcheck.records.run import Run

# With no GPU named, vLLM's share is a share of this.
_STAND_IN = Card("", 79 * GIB, has_nvls=True)


@dataclass(frozen=True)
class Estimate:
    memory: Memory
    workload: Workload | None = None
    card: Card | None = None
    certain: bool = False  # that it cannot run, even at the lower bound
    hinges: bool = False  # on a setting that the files do not show: with another value, it would fit
    least_host: float = 0  # GiB; 0 if the lower bound is not sure


def family(run: Run | None) -> str | None:
    """Which model of memory suits the run: "trl", "verl", or neither."""
    if run is None:
        return None
    framework = dialect(run)
    if framework and framework.memory_model == "verl":
        megatron = "megatron" in (run.entry or "") or any(
            "megatron" in str(run.options[name].value)
            for name in ("actor_rollout_ref.actor.strategy", "model_engine")
            if name in run.options
        )
        return None if megatron else "verl"
    grpo = run.get("grpo")
    if not (grpo and grpo.value):
        return None
    if framework:
        return framework.memory_model
    return "trl" if "GRPO" in (run.entry or "") else None  # TRL's config, with a trainer copied from TRL's


def estimate_memory(facts: Facts) -> Estimate:
    run, model, shape = facts.run, facts.model, shape_of(facts.model)
    if run is None:
        return _unknown("the run: name its launch files, or pass --model")
    if family(run) is None:
        return _unknown("a run that is modelled: GRPO in TRL, ms-swift or Unsloth, or verl with FSDP")
    if model is None or shape is None:
        named = run.get("model")
        if named is None:
            return _unknown("the model: pass --model with its name or folder")
        return _unknown(f"the config.json of {named.value}: pass --online, or --model with its folder")

    usual, cheapest = (Reader(facts, run, model, shape, cheapest) for cheapest in (False, True))
    if not shape.plain:
        usual.assume(
            f"The layers of {model.type} are taken to be Llama's: attention and a gated MLP.", sure=False
        )
    if shape.towers:
        usual.assume("Half of each prompt is taken to be images.")
    workload, least_workload = _read(usual), _read(cheapest)
    possible = cards(facts)
    card = _deciding(workload, possible)
    if card is None and workload.vllm:
        usual.assume("vLLM's share is taken of an 80 GB GPU.")
    assumed = card or _STAND_IN
    low, likely, worst = (
        peaks(least_workload, "low", assumed),
        peaks(workload, "likely", assumed),
        peaks(workload, "worst", assumed),
    )
    on_host = workload.gpus / max(1, usual.setting("nodes", 1)) / GIB
    memory = Memory(
        peak_gib=_gib(peak(likely)),
        low_gib=_gib(min(peak(low), peak(likely))),
        worst_gib=_gib(max(peak(worst), peak(likely))),
        allocated_gib=_gib(likely.allocated),
        phase=_phase(likely, card),
        host_gib=round(likely.host * on_host, 1),
        phases=tuple(_summary(name, low, likely, worst) for name in likely.phases),
        assumptions=tuple(usual.assumptions),
    )
    sure = usual.sure and cheapest.sure
    least_host = low.host * on_host if sure and least_workload == workload else 0
    if card is None:
        options = " or ".join(each.name for each in possible) or "8xA100-80GB"
        needs = f"the GPU's size: pass --gpu, such as --gpu {options}"
        return Estimate(replace(memory, needs=needs), workload, least_host=least_host)
    memory = replace(
        memory,
        verdict="oom" if _fails(likely, card) else "fits",
        gpu=f"{workload.gpus}x{card.name}",
        capacity_gib=_gib(card.capacity),
        vllm_lacks_gib=_gib(likely.shortfall),
    )
    if doubts := list(unmodelled(run, "saves" if memory.verdict == "oom" else "adds")):
        needs = f"a model of {', '.join(doubts)}: try the run on a GPU, or estimate it with that off"
        return Estimate(replace(memory, verdict="unknown", needs=needs, vllm_lacks_gib=None), workload)
    # Of unlike GPUs, the smallest may not be one that trains, and a device_map can spill to the host.
    sure &= len(set(facts.machine.gpus or ())) == 1 and not usual.setting("device_map", False)
    certain = sure and _fails(low, card) and _fails(likely, card)
    hinges = least_workload != workload and not _fails(peaks(least_workload, "likely", card), card)
    return Estimate(memory, workload, card, certain, hinges, least_host)


def advised(found: Estimate, run: Run | None, phase: str | None = None, ceiling: float = 0) -> Memory:
    """With what to change. `phase` and `ceiling` are as in search.changes."""
    from envcheck.memory.search import applied, changes, machines  # most runs fit, and need no search

    if found.workload is None or found.card is None:
        return found.memory
    workload, card = found.workload, found.card
    suggestions = (
        Suggestion(
            tuple(text for step in steps for text in spell_all(step.options, run)),
            _gib(peak(peaks(applied(workload, steps), "likely", card))),
            all(step.same_result for step in steps),
        )
        for steps in changes(workload, card, phase, ceiling)
    )
    return replace(found.memory, changes=tuple(suggestions), gpus_needed=machines(workload, found.card))


def _read(reader: Reader) -> Workload:
    if family(reader.run) == "verl":
        from envcheck.memory.verl.read import read_verl

        return read_verl(reader)
    from envcheck.memory.trl.read import read_trl

    return read_trl(reader)


def _deciding(workload: Workload, possible: list[Card]) -> Card | None:
    """Of the sizes that the GPU may have, the one whose verdict holds for them all."""
    if len(possible) < 2:
        return next(iter(possible), None)
    fails = [_fails(peaks(workload, "likely", card), card) for card in possible]
    return possible[-1] if all(fails) else None if any(fails) else possible[0]


def _fails(usage: Usage, card: Card) -> bool:
    return peak(usage) > card.capacity or _gib(usage.shortfall) > 0


def _phase(usage: Usage, card: Card | None) -> str:
    if card and _gib(usage.shortfall):
        return "load"
    sizes = {name: total(parts) for name, parts in usage.phases.items()}
    # The optimizer has no state until the first update.
    first_step = [
        (name, sizes[name] if name == "update" else sizes[name] - parts.get("optimizer", 0))
        for name, parts in usage.phases.items()
    ]
    overflowing = (name for name, size in (*first_step, *sizes.items()) if card and size > card.capacity)
    return next(overflowing, max(sizes, key=sizes.__getitem__))


def _summary(name: str, low: Usage, likely: Usage, worst: Usage) -> Phase:
    parts = likely.phases[name]
    size = total(parts)
    return Phase(
        name,
        _gib(size),
        _gib(min(size, total(low.phases.get(name, {})))),
        _gib(max(size, total(worst.phases[name]))),
        {part: round(parts[part] / GIB, 2) for part in PARTS if parts.get(part, 0) >= GIB / 200},
    )


def _gib(size: float) -> float:
    return round(size / GIB, 1)


def _unknown(needs: str) -> Estimate:
    return Estimate(Memory(needs=needs))
