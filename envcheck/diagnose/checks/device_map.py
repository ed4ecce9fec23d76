"""A model placed on GPUs by from_pretrained, in a run whose launcher or DeepSpeed must place it."""

from collections.abc import Iterator

from envcheck.catalog.features import has
from envcheck.diagnose import rule_facts
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Facts
from envcheck.records.run import ModelLoad, Run, Setting

_SPLITS = ("auto", "balanced", "balanced_low_0")
_UNSEEN_LOAD = Unknown(
    "the code that loads the model", "name that Python file too, or envcheck rehearse the run"
)


def under_zero3(facts: Facts) -> Iterator[Fault | Unknown]:
    run = facts.run
    stage = run.get("zero_stage") if run else None
    if not (run and stage):
        return
    if not run.policy_in_sight:
        yield _UNSEEN_LOAD
    active = _zero3_while_loading(facts, run)
    for load in run.loads:
        refusals = [(load.keywords.get("device_map"), _passes_device_map(facts, load))]
        if (low_memory := load.keywords.get("low_cpu_mem_usage")) and low_memory.value:
            refusals.append((low_memory, _lacks(facts, "transformers.ignores_low_cpu_mem_usage")))
        refused = [(keyword, sure) for keyword, sure in refusals if keyword and sure is not False]
        if active is False or load.after_setup is False or not refused:
            continue
        given = [(keyword, sure) for keyword, sure in refused if keyword.value is not None]
        if not given:
            if not refused[0][0].known:
                yield Unknown(f"the device_map at {refused[0][0].location}", "it must be None under ZeRO-3")
            continue
        keyword, sure = given[0]
        proven = all((sure, active, load.after_setup, load.certain, keyword.certain, stage.certain))
        yield Fault(
            {"keywords": " and ".join(each.name for each, _ in given), "stage_at": stage.location},
            key=str(keyword.location),
            location=keyword.location,
            severity=None if proven else "warning",
        )
        return  # the same mistake is often repeated for the reference model, or in each branch


def under_several_processes(facts: Facts) -> Iterator[Fault | Unknown]:
    run = facts.run
    policy = run.get("device_map") if run else None
    if run and not run.policy_in_sight:
        yield _UNSEEN_LOAD
    if not (run and policy and run.entry) or _is_true(run.variables.get("ACCELERATE_BYPASS_DEVICE_MAP")):
        return
    for load in run.loads:
        keyword = load.keywords.get("device_map")
        if not keyword or keyword.location != policy.location or keyword.value not in _SPLITS:
            continue
        if load.by_trainer and not _lacks(facts, "trl.sets_device_map"):
            return
        processes, nodes = run.get("processes"), run.get("nodes")
        if processes is None:
            yield rule_facts.unknown("run.processes")
        elif processes.value > (nodes.value if nodes else 1):
            yield Fault(
                {"device_map": keyword.value, "processes": processes.value},
                location=keyword.location,
                severity=None if load.certain and keyword.certain else "warning",
            )
        return


def _zero3_while_loading(facts: Facts, run: Run) -> bool | None:
    """Whether transformers knows of ZeRO-3 as it loads a model."""
    flag = run.accelerate.get("deepspeed_config.zero3_init_flag")
    if run.deepspeed_from == "trainer" or flag is None or _is_true(flag):
        return True
    return has(facts, "accelerate.always_tells_zero3")


def _passes_device_map(facts: Facts, load: ModelLoad) -> bool | None:
    return _lacks(facts, "trl.sets_device_map") if load.by_trainer else True


def _is_true(setting: Setting | None) -> bool:
    return setting is not None and str(setting.value).lower() == "true"


def _lacks(facts: Facts, feature: str) -> bool | None:
    answer = has(facts, feature)
    return None if answer is None else not answer
