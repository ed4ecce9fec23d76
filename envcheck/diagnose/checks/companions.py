"""Packages that work only beside one version of another, and do not declare it."""

import re
from collections.abc import Iterator

from packaging.requirements import Requirement

from envcheck.catalog import index
from envcheck.catalog.rules import Remedy
from envcheck.diagnose import rule_facts
from envcheck.diagnose.outcome import Fault
from envcheck.records.facts import Facts
from envcheck.versions import canonical, parse_version, within

_SGLANG_KERNELS = ("sgl-kernel", "sglang-kernel")
# Models whose vision tower vLLM runs through xformers on any GPU.
_XFORMERS_TOWERS = re.compile(r"gemma-?3-(4|12|27)b|llava|minicpm-v|internvl", re.IGNORECASE)


def flashinfer_kernels(facts: Facts) -> Iterator[Fault]:
    own = _public(facts.version("flashinfer-python"))
    for name in ("flashinfer-cubin", "flashinfer-jit-cache"):
        version = facts.version(name)
        if version and _public(version) != own:
            # Not every version is on PyPI, and without them FlashInfer fetches or compiles its kernels.
            remove = Remedy(f"or install its version {own}", uninstall=(name,))
            packages = frozenset({name, "flashinfer-python"})
            yield Fault({"companion": f"{name} {version}"}, packages, remedies=(remove,))


def flashinfer_label(facts: Facts) -> Iterator[Fault]:
    label = re.search(r"torch(\d+\.\d+)", facts.version("flashinfer-python") or "")
    if label and within(facts.version("torch"), f"=={label[1]}.*") is False:
        yield Fault({"built_for": label[1]})


def sglang_kernels(facts: Facts) -> Iterator[Fault]:
    for name in _SGLANG_KERNELS:
        package = facts.packages.get(name)
        # Where the binary was read, the link proof has the answer.
        if package is None or package.linkage is not None:
            continue
        torches = _torches_pinned_beside(name, _public(package.version))
        series = [".".join(torch.split(".")[:2]) for torch in torches]
        if torches and all(within(facts.version("torch"), f"=={one}.*") is False for one in series):
            values = {"kernels": f"{name} {package.version}", "built_for": torches[0]}
            yield Fault(values, frozenset({name, "torch"}))


def xformers_in_use(facts: Facts) -> Iterator[Fault]:
    """Most runs never import the xformers that vLLM brings, so the files can show that it is harmless."""
    imported = (
        facts.run is None
        or rule_facts.read(facts, "env.VLLM_ATTENTION_BACKEND").value == "XFORMERS"
        or within(rule_facts.read(facts, "gpu.capability").value, "<8")
        or _XFORMERS_TOWERS.search(str(rule_facts.read(facts, "run.model").value))
        or any("xformers" in text for text in facts.run.scripts.values())
    )
    yield Fault(severity=None if imported else "note")


def _torches_pinned_beside(kernels: str, version: str | None) -> list[str]:
    """The torch of each SGLang release that pins this version of its kernels."""
    torches = []
    for release in index.releases("sglang"):
        lines = release.requires or ()
        if any(line.startswith(f"{kernels}=={version}") for line in lines):
            requirements = [Requirement(line) for line in lines if line.startswith((kernels, "torch=="))]
            pins = [(canonical(one.name), pin.version) for one in requirements for pin in one.specifier]
            if (kernels, version) in pins:
                torches += [pin for name, pin in pins if name == "torch"]
    return torches


def _public(version: str | None) -> str | None:
    parsed = parse_version(version)
    return parsed.public if parsed else version
