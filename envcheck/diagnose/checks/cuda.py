"""torch's and vLLM's builds against the driver and the GPUs."""

from collections.abc import Iterator

from envcheck.catalog import cuda
from envcheck.catalog.builds import build_of, torch_build
from envcheck.catalog.hardware import find_model, generation
from envcheck.diagnose.extensions import vllm_for_cuda12
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.diagnose.rule_facts import unknown
from envcheck.diagnose.torch_remedies import working_torch
from envcheck.records.facts import Build, Facts
from envcheck.records.findings import Severity

_TORCH = frozenset({"torch"})
_TORCH_KERNELS = Unknown("the GPUs that torch was built for", "run envcheck on that machine")
_VLLM_BUILD = Unknown("the CUDA that vLLM was built with", "run envcheck on that machine")
_BACKENDS = {"cpu": "the CPU only", "rocm": "AMD GPUs", "xpu": "Intel GPUs"}


def driver_too_old_for_torch(facts: Facts) -> Iterator[Fault | Unknown]:
    # What was observed outranks the table: a forward-compatibility libcuda does not show in a listing.
    if not facts.machine.cuda_works:
        yield from _driver_against(facts, "torch", torch_build(facts))


def driver_too_old_for_vllm(facts: Facts) -> Iterator[Fault | Unknown]:
    build, torch = build_of(facts, "vllm"), torch_build(facts)
    # On torch's own CUDA, vLLM stands or falls with torch.
    if not (build.cuda and torch.cuda and cuda.major(build.cuda) <= cuda.major(torch.cuda)):
        yield from _driver_against(facts, "vllm", build)


def torch_without_kernel(facts: Facts) -> Iterator[Fault | Unknown]:
    build = torch_build(facts)
    if not _may_use_cuda(facts, "torch", build):
        return
    gpus = facts.machine.gpus
    names = {gpu.capability: gpu.name for gpu in gpus or () if gpu.capability}
    if gpus is None or not all(gpu.capability for gpu in gpus):
        yield unknown("gpu.capability")
    runs = {capability: cuda.runs_on(build, capability) for capability in names}
    if None in runs.values():
        yield _TORCH_KERNELS
    elif lacking := next((capability for capability in runs if not runs[capability]), None):
        values = {
            "name": names[lacking] or "GPU",
            "generation": generation(lacking),
            "sm": lacking.replace(".", ""),
            "sms": " ".join(f"sm_{sm}" for sm in build.sms or ()),
            "built": f"CUDA {build.cuda} build" if build.cuda else "build",
        }
        # Beside cards that work, this one may only drive the display.
        severity: Severity = "warning" if any(runs.values()) else "error"
        yield Fault(values, _TORCH, remedies=working_torch(facts), severity=severity)


def torch_without_cuda(facts: Facts) -> Iterator[Fault | Unknown]:
    backend = torch_build(facts).backend
    if backend is None and not facts.machine.cuda_works:
        yield unknown("build.backend")
    elif backend in _BACKENDS and not facts.machine.cuda_works:
        torch = facts.packages["torch"]
        # On Windows and Jetson an unlabelled torch often comes from conda or NVIDIA, not from PyPI.
        guessed = torch.build is None and "+" not in (torch.version or "")
        doubtful = guessed and (facts.machine.system == "Windows" or _is_jetson(facts))
        yield Fault(
            {"backend": _BACKENDS[backend]},
            _TORCH,
            remedies=working_torch(facts),
            severity="warning" if doubtful else None,
        )


def cuda_unavailable(facts: Facts) -> Iterator[Fault]:
    if facts.machine.cuda_works is False:
        yield Fault(packages=_TORCH)


def _driver_against(facts: Facts, name: str, build: Build) -> Iterator[Fault | Unknown]:
    if not _may_use_cuda(facts, name, build):
        return
    if build.cuda is None:
        yield unknown("build.cuda") if name == "torch" else _VLLM_BUILD
    elif (runs := cuda.driver_runs(facts.machine, build.cuda)) is None:
        yield unknown("gpu.driver")
    elif not runs:
        values = {
            "cuda": build.cuda,
            "ceiling": cuda.driver_ceiling(facts.machine),
            "minimum": cuda.minimum_driver(build.cuda) or "a newer one",
        }
        yield Fault(
            values,
            frozenset({name}),
            remedies=(*(vllm_for_cuda12(facts) if name == "vllm" else ()), *working_torch(facts)),
            severity="warning" if _may_have_compat(facts) else None,
        )


def _may_use_cuda(facts: Facts, name: str, build: Build) -> bool:
    nvidia = facts.machine.vendor in ("nvidia", None)
    return nvidia and facts.has(name) is not False and build.backend in ("cuda", None)


def _may_have_compat(facts: Facts) -> bool:
    """NVIDIA's containers bring a newer libcuda, which only a live probe or a working torch would show."""
    script = facts.run.variables.get("LD_LIBRARY_PATH") if facts.run else None
    if script and "compat" in str(script.value):
        return True
    in_container = ".nv" in (facts.version("torch") or "")
    return facts.site is None and (in_container or "compat" in facts.variables.get("LD_LIBRARY_PATH", ""))


def _is_jetson(facts: Facts) -> bool:
    models = (find_model(gpu.name or "") for gpu in facts.machine.gpus or ())
    return any(model and model.name in ("Orin", "Thor") for model in models)
