"""Faults of one GPU model or generation that depend on how the run is set up."""

from collections.abc import Iterator

from envcheck.catalog.features import has
from envcheck.catalog.frameworks import framework_named
from envcheck.catalog.options import option
from envcheck.diagnose import rule_facts
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Facts
from envcheck.records.run import Setting

_NCCL_SWITCHES = ("env.NCCL_P2P_DISABLE", "env.NCCL_IB_DISABLE")


def rtx40_without_p2p(facts: Facts) -> Iterator[Fault | Unknown]:
    # accelerate counts the GPUs with nvidia-smi, so the hidden ones count too.
    count = facts.machine.gpu_count
    if count is None:
        yield rule_facts.unknown("gpu.count")
    elif count + facts.machine.hidden_gpus > 1:
        present = [rule_facts.read(facts, name).present for name in _NCCL_SWITCHES]
        if not all(present):
            location = facts.run.location if facts.run else None
            yield Fault(severity=None if False in present else "warning", location=location)


def volta_prefill_kernel(facts: Facts) -> Iterator[Fault]:
    run = facts.run
    if run is None:
        return
    if run.engine:
        settings = [
            run.engine.options.get(name) for name in ("enable_prefix_caching", "enable_chunked_prefill")
        ]
    else:
        framework = framework_named(run.framework)
        settings = [option(facts, name) for name in framework.prefill_options] if framework else []
    if run.framework == "trl" and has(facts, "trl.always_caches_prefixes"):
        yield _forced_by(f"TRL {facts.version('trl')}", "TRL 0.16, where `trl vllm-serve` leaves it off")
    elif on := next((setting for setting in settings if setting and setting.value is True), None):
        yield _set_by(on)


def _forced_by(framework: str, way_out: str) -> Fault:
    change = f"Generate without vLLM, or move to {way_out}."
    return Fault({"cause": f"{framework} always turns on prefix caching", "change": change})


def _set_by(setting: Setting) -> Fault:
    values = {"cause": f"{setting.name} is on", "change": f"Set {setting.name} to False."}
    return Fault(values, location=setting.location, severity=None if setting.certain else "warning")
