"""Keys of the DeepSpeed config on which a release's fault depends."""

from collections.abc import Iterator

from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Facts


def overlapped_reduction(facts: Facts) -> Iterator[Fault | Unknown]:
    return _set_to(facts, "overlap_comm", True)


def automatic_prefetch(facts: Facts) -> Iterator[Fault | Unknown]:
    return _set_to(facts, "stage3_prefetch_bucket_size", "auto")


def _set_to(facts: Facts, key: str, value: object) -> Iterator[Fault | Unknown]:
    run = facts.run
    if run is None or not (run.deepspeed or run.accelerate):
        yield Unknown("the DeepSpeed config", "name it with your launch script: envcheck doctor ds.json")
    elif (setting := run.deepspeed.get(f"zero_optimization.{key}")) and setting.value == value:
        yield Fault(location=setting.location)
