"""The CUDA toolkit, with which DeepSpeed and FlashInfer compile their kernels on first use."""

from collections.abc import Iterator

from envcheck.catalog.builds import torch_build
from envcheck.catalog.cuda import first_toolkit, major
from envcheck.catalog.features import has, version_has
from envcheck.catalog.frameworks import framework_named
from envcheck.diagnose import rule_facts
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Facts
from envcheck.versions import within

# The toolkits that DeepSpeed added, one by one, to those whose minor may differ from torch's.
_ADMITTED = {
    "12.4": "deepspeed.admits_cuda_12_4",
    "12.5": "deepspeed.admits_cuda_12_5",
    "12.6": "deepspeed.admits_cuda_12_6",
    "12.8": "deepspeed.admits_cuda_12_8",
    "12.9": "deepspeed.admits_cuda_12_9",
}


def differs_from_torch(facts: Facts) -> Iterator[Fault | Unknown]:
    nvcc, cuda = facts.machine.nvcc, torch_build(facts).cuda
    if nvcc is None or cuda is None or "." not in cuda:
        yield rule_facts.unknown("build.cuda" if nvcc else "host.nvcc")
    elif nvcc != cuda and not _accepted(facts.version("deepspeed"), nvcc, cuda):
        yield from _if_it_compiles(facts, {}, "deepspeed.cpu_adam_without_nvcc")


def too_old_for_gpu(facts: Facts) -> Iterator[Fault]:
    for gpu in dict.fromkeys(facts.machine.gpus or ()):
        first = first_toolkit(gpu.capability or "")
        if first and within(facts.machine.nvcc, f"<{first}"):
            values = {"name": gpu.name or "GPU", "first": first}
            yield from _if_it_compiles(facts, values, "deepspeed.cpu_adam_without_kernels")
            return


def compiles_as_cxx17(facts: Facts) -> Iterator[Fault]:
    # nvcc 12.5 to 12.9 always got C++20, and nvcc 13 did not.
    cuda = facts.machine.nvcc or torch_build(facts).cuda
    if has(facts, "deepspeed.host_code_in_cxx20") and within(cuda, ">=12.5,<13"):
        return
    compiles = _compiles_an_optimizer(facts, "deepspeed.host_code_in_cxx20")
    if compiles is not False:
        yield Fault(severity=None if compiles else "warning")


def missing(facts: Facts) -> Iterator[Fault | Unknown]:
    if facts.machine.nvcc or _script_chooses_toolkit(facts):
        return
    # Only a live probe or its snapshot shows that there is none.
    yield Fault() if facts.variables_whole and not facts.host_is_unseen else rule_facts.unknown("host.nvcc")


def _accepted(deepspeed: str | None, nvcc: str, cuda: str) -> bool:
    if major(nvcc) != major(cuda):
        return False
    if version_has(deepspeed, "deepspeed.compares_cuda_major_only") is not False:
        return True
    return major(cuda) < 13 and all(
        version_has(deepspeed, _ADMITTED[toolkit]) is not False
        for toolkit in (nvcc, cuda)
        if toolkit in _ADMITTED
    )


def _if_it_compiles(facts: Facts, values: dict[str, str], spares_cpu_adam: str) -> Iterator[Fault]:
    compiles = _compiles_an_optimizer(facts, spares_cpu_adam)
    if compiles is not False and not _script_chooses_toolkit(facts):
        yield Fault(values, frozenset({"deepspeed"}), severity=None if compiles else "warning")


def _compiles_an_optimizer(facts: Facts, spares_cpu_adam: str) -> bool | None:
    """Whether the run builds an optimizer that has the fault. The feature takes the fault from CPUAdam."""
    run = facts.run
    if run is None:
        return None
    framework = framework_named(run.framework)
    own = framework.uses_deepspeed_adam if framework and framework.shards_itself else None
    stage, offload = run.get("zero_stage"), run.get("offload_optimizer")
    if own is False or (stage and stage.value is False):
        return False
    if stage is None and not own:
        return None
    if offload and offload.value:
        spared = has(facts, spares_cpu_adam)
        return None if spared is None else not spared
    if own:
        return True
    kind, torchs = run.deepspeed.get("optimizer.type"), run.deepspeed.get("optimizer.params.torch_adam")
    return kind is not None and str(kind.value).lower() in ("adam", "adamw") and not (torchs and torchs.value)


def _script_chooses_toolkit(facts: Facts) -> bool:
    return facts.run is not None and "CUDA_HOME" in facts.run.variables
