"""Extensions that hold no code for a GPU, or only PTX that its driver cannot compile."""

from collections.abc import Iterator
from dataclasses import replace

from envcheck.catalog.builds import build_of, torch_build
from envcheck.catalog.cuda import driver_ceiling, matching_driver, runs_on
from envcheck.catalog.features import version_has
from envcheck.catalog.rules import Remedy
from envcheck.diagnose import rule_facts
from envcheck.diagnose.checks.links import NEEDS_FILES
from envcheck.diagnose.extensions import extensions
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Build, Facts, Gpu, Package
from envcheck.records.findings import Severity
from envcheck.versions import within

# Training launches no kernel of the first two. The others are for Hopper, and chosen only there.
_NOT_JUDGED = ("torchvision", "torchaudio", "flash-attn-3", "deep-ep")
# The setting, and its value, by which a run uses a package's kernels.
_USED_BY = {"vllm": ("vllm", True), "flash-attn": ("attention", "flash_attention_2")}


def no_kernel(facts: Facts) -> Iterator[Fault | Unknown]:
    for package, build, gpu in _pairs(facts):
        runs = runs_on(build, str(gpu.capability))
        if runs is None:
            yield NEEDS_FILES
        elif not runs and build.sms:
            rebuild = Remedy(
                f"Compile {package.name} with TORCH_CUDA_ARCH_LIST={gpu.capability}, or use another GPU."
            )
            releases = [Remedy(install=(package.name,))] if package.name in ("vllm", "xformers") else []
            held = ", ".join(f"sm_{code}" for code in build.sms)
            yield _fault(facts, package, gpu, {"held": held}, (*releases, rebuild))


def ptx_too_new(facts: Facts) -> Iterator[Fault | Unknown]:
    ceiling = driver_ceiling(facts.machine)
    for package, build, gpu in _pairs(facts):
        if not build.ptx_cuda or not _needs_ptx(package, build, str(gpu.capability)):
            continue
        if ceiling is None:
            yield rule_facts.unknown("gpu.driver")
        elif within(ceiling, f"<{build.ptx_cuda}"):
            driver = matching_driver(build.ptx_cuda)
            upgrade = Remedy(f"Upgrade the driver to {driver or f'one for CUDA {build.ptx_cuda}'}.")
            yield _fault(facts, package, gpu, {"toolkit": build.ptx_cuda, "ceiling": ceiling}, (upgrade,))


def _needs_ptx(package: Package, build: Build, capability: str) -> bool:
    if not runs_on(build, capability):
        return False
    # vLLM's default attention on these GPUs, _vllm_fa2_C, is built for sm_80 and PTX alone.
    if (
        package.name == "vllm"
        and within(capability, "==12.*")
        and version_has(package.version, "vllm.fa2_ptx_on_sm120")
    ):
        return True
    return not runs_on(replace(build, ptx=()), capability)


def _pairs(facts: Facts) -> Iterator[tuple[Package, Build, Gpu]]:
    """Each CUDA extension with each kind of GPU that torch itself can use."""
    host = torch_build(facts)
    kinds = {gpu.capability: gpu for gpu in facts.machine.gpus or () if gpu.capability}
    for package in extensions(facts):
        build = build_of(facts, package.name)
        for capability, gpu in kinds.items() if package.name not in _NOT_JUDGED else ():
            # flash-attn refuses older GPUs by itself, which is another rule's finding.
            refused = package.name == "flash-attn" and within(capability, "<8")
            if build.backend in (None, "cuda") and not refused and runs_on(host, capability) is not False:
                yield package, build, gpu


def _fault(
    facts: Facts, package: Package, gpu: Gpu, values: dict[str, str], remedies: tuple[Remedy, ...]
) -> Fault:
    names = {"package": package.name, "version": package.version, "gpu": gpu.name or "this GPU"}
    return Fault(
        {**names, **values, "sm": f"sm_{str(gpu.capability).replace('.', '')}"},
        frozenset({package.name}),
        key=str(gpu.capability),
        remedies=remedies,
        severity=_severity(facts, package.name),
    )


def _severity(facts: Facts, name: str) -> Severity:
    setting = facts.run.get(_USED_BY[name][0]) if facts.run and name in _USED_BY else None
    if setting is None:
        return "warning"
    return "note" if setting.value != _USED_BY[name][1] else "error" if setting.certain else "warning"
