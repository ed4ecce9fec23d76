"""What follows from the facts of a listing, though no line of it says so."""

import re
from dataclasses import replace

from envcheck.catalog.labels import labelled_build
from envcheck.catalog.torch_builds import cuda_builds, pypi_build
from envcheck.records.facts import Build, Facts, Machine, Vendor
from envcheck.versions import parse_version


def with_implied_facts(facts: Facts) -> Facts:
    machine = replace(_visible_only(facts), vendor=facts.machine.vendor or _vendor(facts))
    packages = dict(facts.packages)
    if build := _torch_build_by_runtime(facts):
        packages["torch"] = replace(packages["torch"], build=build)
    elif _torch_lacks_its_libraries(facts):
        packages["torch"] = replace(packages["torch"], origin="file")
    return replace(facts, packages=packages, machine=machine, python=facts.python or _python_by_wheels(facts))


def _python_by_wheels(facts: Facts) -> str | None:
    tags = (re.search(r"-cp3(\d+)-cp3\1-", package.source or "") for package in facts.packages.values())
    return next((f"3.{tag[1]}" for tag in tags if tag), None)


def _torch_lacks_its_libraries(facts: Facts) -> bool:
    """PyPI's Linux wheel brings NVIDIA's packages, so this torch is conda's, a cluster's or a Mac's."""
    torch = facts.packages.get("torch")
    if not facts.whole or torch is None or torch.origin or "+" in (torch.version or ""):
        return False
    return not any(name.startswith("nvidia-cublas") for name in facts.packages)


def _vendor(facts: Facts) -> Vendor | None:
    torch = facts.packages.get("torch")
    if torch and (torch.build or labelled_build(torch.version or "")).backend == "rocm":
        return "amd"
    if facts.has("torch-npu") or facts.has("vllm-ascend"):
        return "ascend"
    return "apple" if facts.machine.system == "Darwin" and facts.machine.arch == "aarch64" else None


def _visible_only(facts: Facts) -> Machine:
    """nvidia-smi and collect_env list every GPU, whatever CUDA_VISIBLE_DEVICES says."""
    gpus, chosen = facts.machine.gpus, facts.variables.get("CUDA_VISIBLE_DEVICES", "")
    if not (gpus and re.fullmatch(r"\d\d?(,\d\d?)*", chosen)):
        return facts.machine
    numbers = dict.fromkeys(map(int, chosen.split(",")))
    if max(numbers) >= len(gpus):  # the list is of the visible ones already
        return facts.machine
    return replace(
        facts.machine, gpus=tuple(gpus[at] for at in numbers), hidden_gpus=len(gpus) - len(numbers)
    )


def _torch_build_by_runtime(facts: Facts) -> Build | None:
    """A torch whose label was dropped still shows its CUDA in the one runtime package that it pinned."""
    torch = facts.packages.get("torch")
    if torch is None or torch.build or torch.version is None or "+" in torch.version:
        return None
    names = [name for name in facts.packages if re.fullmatch(r"nvidia-cuda-runtime(-cu\d+)?", name)]
    runtime = parse_version(facts.version(names[0])) if len(names) == 1 else None
    if runtime is None:
        return None
    cuda = f"{runtime.major}.{runtime.minor}"
    default = pypi_build(torch.version, "Linux", "x86_64").cuda
    if default is None or cuda == default:
        return None
    # An excerpt may show only a runtime that an earlier torch left behind.
    if default[:2] != cuda[:2] and any(name.endswith(f"-cu{default[:2]}") for name in facts.packages):
        return None
    built = any(build.cuda == cuda for build in cuda_builds(torch.version, "x86_64"))
    return Build("cuda", cuda) if built else None
