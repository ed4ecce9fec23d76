"""num_generations against the batch, in TRL and in ms-swift, which took TRL's formulas."""

from collections.abc import Iterator, Mapping
from math import gcd, prod

from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import (
    RunView,
    Unsettled,
    divisors,
    listed,
    nearest,
    nearest_multiple,
    run_check,
)

_BATCH = "per_device_train_batch_size"
# The same changes, as each of the two frameworks made them.
_COUNTS_COMPLETIONS = {"trl": "trl.batch_counts_completions", "swift": "swift.batch_counts_completions"}
_WHOLE_STEP = {"trl": "trl.generates_whole_step", "swift": "swift.generates_whole_step"}
_COUNTS_PROCESSES = {
    "trl": "trl.generation_batch_counts_processes",
    "swift": "swift.generation_batch_counts_processes",
}


def _has(view: RunView, features: Mapping[str, str]) -> bool:
    if view.run.framework is None or view.run.framework not in features:
        raise Unsettled("run.framework")
    return view.has(features[view.run.framework])


def _factors(view: RunView) -> dict[str, int]:
    """The options whose product, with the processes, is the number of completions generated at once."""
    factors = {_BATCH: view.number(_BATCH)}
    if steps := view.limit("steps_per_generation"):
        factors["steps_per_generation"] = steps
    elif _has(view, _WHOLE_STEP):
        factors["gradient_accumulation_steps"] = view.number("gradient_accumulation_steps")
    return factors


@run_check
def train(view: RunView) -> Iterator[Fault]:
    generations = view.number("num_generations")
    if not _has(view, _COUNTS_COMPLETIONS):
        return
    if batch := view.limit("generation_batch_size"):
        factors, formula = {"generation_batch_size": batch}, "generation_batch_size"
    else:
        factors = _factors(view)
        if prod(factors.values()) % generations == 0:
            return  # on any number of GPUs
        processes = view.count("processes")
        batch = processes * prod(factors.values())
        formula = " x ".join(
            [f"{processes} training process(es)", *(f"{key} {factors[key]}" for key in factors)]
        )
    if batch % generations:
        knob, value = list(factors.items())[-1]
        yield _uneven(view, "num_generations", batch, formula, knob, value)


@run_check
def evaluation(view: RunView) -> Iterator[Fault]:
    strategy = view.option("evaluation_strategy", None) or view.option("eval_strategy", "no")
    unchecked = not _has(view, _COUNTS_COMPLETIONS) or (
        view.run.framework == "trl" and view.has("trl.eval_batch_unchecked")
    )
    if unchecked or strategy in ("no", None, False):
        return
    name = "num_generations_eval" if view.limit("num_generations_eval") else "num_generations"
    knob = "per_device_eval_batch_size"
    generations, each = view.number(name), view.number(knob)
    if each % generations and (batch := each * view.count("processes")) % generations:
        yield _uneven(view, name, batch, f"{batch // each} training process(es) x {knob} {each}", knob, each)


def _uneven(view: RunView, name: str, batch: int, formula: str, knob: str, value: int) -> Fault:
    generations = view.number(name)
    step = generations // gcd(generations, batch // value)
    fix = f"Set {view.spell(knob, -(-value // step) * step)}."
    if valid := divisors(batch, least=2):
        other = view.spell(name, nearest(generations, valid))
        fix = f"Set {other} (valid: {listed(valid)}). To keep {generations}: {fix}"
    where = view.where(name, knob, _BATCH)
    return view.fault(where, name=name, generations=generations, batch=batch, formula=formula, fix=fix)


@run_check
def generation_batch(view: RunView) -> Iterator[Fault]:
    name = "generation_batch_size"
    if batch := view.limit(name):
        step = view.number(_BATCH)
        if _has(view, _COUNTS_PROCESSES):
            step *= view.count("processes")
        if batch % step:
            generations = view.number("num_generations")
            valid = nearest_multiple(batch, step * generations // gcd(step, generations))
            yield view.fault(view.where(name), batch=batch, step=step, edit=view.spell(name, valid))


@run_check
def reward_weights(view: RunView) -> Iterator[Fault]:
    """The rewards are a script's list, or are named by options as in open-r1, TRL's script and ms-swift."""
    weights, rewards = view.option("reward_weights", None), view.option("reward_funcs", None)
    models = any(view.option(name, None) for name in ("reward_model_name_or_path", "reward_model"))
    if weights is not None and "rewards" in view.run.settings:
        rewards, models = [None] * view.get("rewards"), False
    if weights is not None and rewards is not None and not models:
        given, needed = (len(each) if isinstance(each, list) else 1 for each in (weights, rewards))
        if given != needed:
            yield view.fault(view.where("reward_weights"), given=given, needed=needed)
