"""Axolotl's GRPO batch against trl.num_generations."""

from collections.abc import Iterator
from math import ceil, gcd, prod

from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, Unsettled, run_check

_GENERATIONS, _WHOLE = "trl.num_generations", "trl.generation_batch_size"
_MICRO, _STEPS = "micro_batch_size", "gradient_accumulation_steps"
_TRL_GENERATIONS = 8  # GRPOConfig's default


@run_check
def grpo_batch(view: RunView) -> Iterator[Fault]:
    """Axolotl's own check where it has one and applies it, and otherwise that of TRL."""
    stated = view.limit(_GENERATIONS)
    generations = stated or _TRL_GENERATIONS
    own = view.has("axolotl.checks_grpo_batch") and stated is not None and view.option("rl") == "grpo"
    if generations < 2:
        fix = f"Set {view.spell(_GENERATIONS, 2)} or more."
        yield view.fault(
            view.where(_GENERATIONS), generations=generations, why="leaves no group to compare", fix=fix
        )
        return
    factors = _factors(view, own=own)
    knob, value = list(factors.items())[-1]
    batch, formula = prod(factors.values()), " x ".join(f"{name} {size}" for name, size in factors.items())
    if not own and knob != _WHOLE and batch % generations:
        processes = view.count("processes")
        batch, formula = batch * processes, f"{processes} training process(es) x {formula}"
    known = view.run.get("processes")
    if batch % generations:
        why = f"does not divide the batch of {batch} ({formula})"
        least = generations * known.value if own and known else generations
    elif own and batch < (least := generations * view.count("processes")):
        why = f"needs a batch of {least} on {least // generations} processes, not {batch} ({formula})"
    else:
        return
    others = batch // value
    step = generations // gcd(generations, others)
    valid = ceil(max(value, least / others) / step) * step
    fix = f"Set {view.spell(knob, valid)}."
    yield view.fault(view.where(_GENERATIONS, knob), generations=generations, why=why, fix=fix)


def _factors(view: RunView, *, own: bool) -> dict[str, int]:
    """The options whose product is the batch, before TRL multiplies it by the processes."""
    if whole := view.limit(_WHOLE):
        return {_WHOLE: whole}
    if _MICRO not in view.run.options and _STEPS not in view.run.options:
        raise Unsettled(f"option.{_MICRO}")  # a fragment: a whole config has to size its batch
    # With these, Axolotl works the accumulation or the number of replicas out itself.
    for name in ("batch_size", "context_parallel_size", "sequence_parallel_degree"):
        if not own and view.option(name, None) not in (None, 1):
            raise Unsettled(f"option.{_STEPS}")
    factors = {_MICRO: view.limit(_MICRO) or 1}
    if own or view.has("trl.generates_whole_step"):
        factors[_STEPS] = view.limit(_STEPS) or 1
    return factors
