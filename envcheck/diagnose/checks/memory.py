"""Whether the run fits in the GPUs' memory, and what it offloads in the host's."""

from collections.abc import Iterator

from envcheck.catalog.rules import Remedy
from envcheck.diagnose import rule_facts
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.memory.estimate import Estimate, advised, estimate_memory, family
from envcheck.memory.remedy import remedy
from envcheck.records.facts import Facts

_last: list[tuple[Facts, Estimate]] = []


def overflow(facts: Facts) -> Iterator[Fault | Unknown]:
    found = _prediction(facts)
    memory = found.memory
    if memory.needs:
        yield _unknown(facts, memory.needs)
    elif memory.peak_gib and memory.capacity_gib and memory.verdict == "oom" and not memory.vllm_lacks_gib:
        [phase] = (each for each in memory.phases if each.name == memory.phase)
        largest = sorted(phase.parts, key=phase.parts.__getitem__, reverse=True)[:3]
        yield _fault(
            facts,
            found,
            verb="will" if found.certain else "may" if found.hinges else "is likely to",
            phase=phase.name,
            need=f"{phase.peak_gib:.0f}",
            parts=", ".join(f"{part} {phase.parts[part]:.0f}" for part in largest),
            capacity=f"{memory.capacity_gib:.0f}",
            least=f"{memory.low_gib:.0f}",
            worst=f"{memory.worst_gib:.0f}",
        )


def engine_share(facts: Facts) -> Iterator[Fault | Unknown]:
    found = _prediction(facts)
    if found.memory.needs:
        yield _unknown(facts, found.memory.needs)
    elif found.memory.vllm_lacks_gib and found.workload:
        yield _fault(facts, found, share=found.workload.share, lacks=found.memory.vllm_lacks_gib)


def host(facts: Facts) -> Iterator[Fault | Unknown]:
    found = _prediction(facts)
    need, machine = found.memory.host_gib, facts.machine
    # With no working GPU, this is a login node or a laptop, and not where the run will be.
    elsewhere = facts.site is not None and machine.driver_state != "ok"
    ram = 0 if elsewhere else (machine.ram_limit_mib or machine.ram_mib or 0) / 1024
    if need is None:
        yield _unknown(facts, found.memory.needs or "")
    elif need and not ram:
        yield rule_facts.unknown("host.ram_mib")
    elif need > ram:
        location = facts.run.location if facts.run else None
        values = {"need": f"{need:.0f}", "ram": f"{ram:.0f}"}
        yield Fault(values, severity=None if found.least_host > ram else "warning", location=location)


def _prediction(facts: Facts) -> Estimate:
    """The three checks ask in turn about the same facts, which cannot be hashed."""
    if not (_last and _last[0][0] is facts):
        _last[:] = [(facts, estimate_memory(facts))]
    return _last[0][1]


def _fault(facts: Facts, found: Estimate, **values: object) -> Fault:
    return Fault(
        {"gpus": found.memory.gpu, **values},
        remedies=(Remedy(remedy(advised(found, facts.run))),),
        severity=None if found.certain else "note" if found.hinges else "warning",
        location=facts.run.location if facts.run else None,
    )


def _unknown(facts: Facts, needs: str) -> Unknown:
    if family(facts.run) and facts.model is None:
        return rule_facts.unknown("model.type")
    what, _, how = needs.rpartition(": ")
    return Unknown(what, how.replace("--model with its folder", "download the model"))
