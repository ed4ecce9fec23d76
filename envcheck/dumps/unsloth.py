"""The banner that Unsloth prints as it loads a model."""

import re
from collections.abc import Sequence
from dataclasses import replace

from envcheck.dumps.merge import with_gpus
from envcheck.dumps.names import VERSION, leading_version, package_name
from envcheck.records.facts import Build, Facts, Machine, Package

_START = re.compile(rf"Unsloth(?: ({VERSION}))?: Fast .* patching")
_VERSIONS = re.compile(rf"\b(Transformers|vLLM|Torch|Pytorch|Triton|Xformers)(?::| =) ?({VERSION})")
_GPU = re.compile(r"/\|\s+(?:GPU: )?(.+?)\. (?:Num GPUs = ([1-9]\d?)\. )?Max memory: (\d{1,4}(?:\.\d+)?) GB")


def read(lines: Sequence[str]) -> Facts:
    start = next(((at, found) for at, line in enumerate(lines) if (found := _START.search(line))), None)
    if start is None:
        return Facts()
    at, heading = start
    banner = "\n".join(lines[at : at + 5])
    versions = [("unsloth", heading[1] or ""), *_VERSIONS.findall(banner)]
    packages = {
        package_name(name): Package(package_name(name), leading_version(version))
        for name, version in versions
    }
    # "CUDA Toolkit" is torch's own CUDA, and plain "CUDA" is the GPU's compute capability.
    if (cuda := _number("CUDA Toolkit", banner)) and "torch" in packages:
        packages["torch"] = replace(packages["torch"], build=Build("cuda", cuda))
    if "FA2 = True" in banner:
        packages["flash-attn"] = Package("flash-attn", None)
    system = re.search(r"Platform(?::| =) (Linux|Windows)", banner)
    return Facts(packages, machine=replace(_machine(banner), system=system[1] if system else None))


def _machine(banner: str) -> Machine:
    found = _GPU.search(banner)
    if found is None:
        return Machine()
    count = int(found[2] or 1)
    machine = with_gpus([found[1]] * count, [round(float(found[3]) * 1024)] * count, counted=bool(found[2]))
    if machine.vendor != "nvidia":
        return machine
    gpus = (replace(gpu, capability=_number("CUDA", banner) or gpu.capability) for gpu in machine.gpus or ())
    return replace(machine, gpus=tuple(gpus), cuda_works=True)


def _number(label: str, banner: str) -> str | None:
    found = re.search(rf"\b{label}(?::| =) (\d{{1,2}}\.\d)", banner)
    return found[1] if found else None
