"""The vLLM engines that a run's processes form."""

from collections.abc import Iterator

from envcheck.catalog.features import has
from envcheck.diagnose import rule_facts
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Facts


def several_colocated(facts: Facts) -> Iterator[Fault | Unknown]:
    early_swift = (
        facts.run
        and facts.run.framework == "swift"
        and has(facts, "swift.vllm_tensor_parallel_option") is False
    )
    size_name = "option.tensor_parallel_size" if early_swift else "run.tensor_parallel"
    processes, size = (rule_facts.read(facts, name).value for name in ("run.processes", size_name))
    if not isinstance(processes, int):
        yield rule_facts.unknown("run.processes")
    elif not isinstance(size, int):
        yield rule_facts.unknown(size_name)
    elif processes > size:
        yield Fault({"processes": processes, "size": size})
