"""The CUDA toolkit, with which DeepSpeed and FlashInfer compile their kernels on first use."""

from collections.abc import Iterator

from envcheck.catalog.builds import torch_build
from envcheck.catalog.cuda import first_toolkit, major
from envcheck.diagnose import rule_facts
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Facts
from envcheck.versions import within

# op_builder/builder.py's cuda_minor_mismatch_ok: the release that admitted each toolkit.
_ADMITTED = {"12.4": "0.14.3", "12.5": "0.14.3", "12.6": "0.15.3", "12.8": "0.16.4", "12.9": "0.17.2"}
_ONLY_MAJORS_COMPARED = ">=0.20.2"


def differs_from_torch(facts: Facts) -> Iterator[Fault | Unknown]:
    nvcc, cuda = facts.machine.nvcc, torch_build(facts).cuda
    if nvcc is None or cuda is None or "." not in cuda:
        yield rule_facts.unknown("build.cuda" if nvcc else "host.nvcc")
    elif nvcc != cuda and not _accepted(facts.version("deepspeed"), nvcc, cuda):
        yield from _if_it_compiles(facts, {})


def too_old_for_gpu(facts: Facts) -> Iterator[Fault]:
    for gpu in dict.fromkeys(facts.machine.gpus or ()):
        first = first_toolkit(gpu.capability or "")
        if first and within(facts.machine.nvcc, f"<{first}"):
            yield from _if_it_compiles(facts, {"name": gpu.name or "GPU", "first": first})
            return


def missing(facts: Facts) -> Iterator[Fault | Unknown]:
    if facts.machine.nvcc or _script_chooses_toolkit(facts):
        return
    # Only a live probe or its snapshot shows that there is none.
    yield Fault() if facts.variables_whole else rule_facts.unknown("host.nvcc")


def _accepted(deepspeed: str | None, nvcc: str, cuda: str) -> bool:
    if major(nvcc) != major(cuda):
        return False
    if within(deepspeed, _ONLY_MAJORS_COMPARED) is not False:
        return True
    return major(cuda) < 13 and all(
        within(deepspeed, f">={_ADMITTED.get(toolkit, '0')}") is not False for toolkit in (nvcc, cuda)
    )


def _if_it_compiles(facts: Facts, values: dict[str, str]) -> Iterator[Fault]:
    compiles = _compiles_an_optimizer(facts)
    if compiles is not False and not _script_chooses_toolkit(facts):
        yield Fault(values, frozenset({"deepspeed"}), severity=None if compiles else "warning")


def _compiles_an_optimizer(facts: Facts) -> bool | None:
    run = facts.run
    if run is None:
        return None
    if run.framework in ("openrlhf", "verl"):  # the one always trains with DeepSpeed's Adam, the other never
        return run.framework == "openrlhf"
    stage, offload = run.get("zero_stage"), run.get("offload_optimizer")
    if stage is None or stage.value is False:
        return None if stage is None else False
    if offload and offload.value:  # CPUAdam, which needs no nvcc from 0.19.8
        return within(facts.version("deepspeed"), "<0.19.8")
    kind, torchs = run.deepspeed.get("optimizer.type"), run.deepspeed.get("optimizer.params.torch_adam")
    return kind is not None and str(kind.value).lower() in ("adam", "adamw") and not (torchs and torchs.value)


def _script_chooses_toolkit(facts: Facts) -> bool:
    return facts.run is not None and "CUDA_HOME" in facts.run.variables
