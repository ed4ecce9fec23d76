"""Extensions that were built for another torch or another CUDA than the installed torch."""

from collections.abc import Iterator
from dataclasses import replace

from envcheck.catalog import index
from envcheck.catalog.builds import build_of, host_arch, torch_build
from envcheck.catalog.cuda import major
from envcheck.catalog.features import version_has
from envcheck.catalog.rules import Remedy
from envcheck.catalog.torch_builds import cuda_builds, local_tag
from envcheck.diagnose.extensions import (
    COMPANIONS,
    declared_torch,
    extensions,
    is_published,
    is_pure_python,
    matching_remedies,
    observed,
    public_version,
    rebuild_remedy,
    severity_of,
    torch_tag,
    vllm_for_cuda12,
)
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.interfaces.mangling import is_torch_symbol, readable
from envcheck.records.facts import Build, Facts, Package, Unresolved
from envcheck.records.findings import Severity
from envcheck.versions import within

NEEDS_FILES = Unknown(
    "the installed binaries", "run envcheck on that machine, or pass its snapshot to --from"
)

_ABI = {True: "the C++11 ABI", False: "the pre-C++11 ABI"}
_BACKENDS = {"cuda": "CUDA", "rocm": "ROCm", "xpu": "Intel GPUs", "cpu": "the CPU only"}


def other_torch(facts: Facts) -> Iterator[Fault | Unknown]:
    for package in extensions(facts):
        if linkage := observed(facts, package):
            found = linkage.unresolved
            if found and found.kind == "symbol" and is_torch_symbol(found.name):
                yield _torch_fault(facts, package, _lacking(found.file, found.name, found.count))
        elif not _has_own_rules(package) and not _has_no_binary(package):
            yield from _other_torch_by_index(facts, package)


def _other_torch_by_index(facts: Facts, package: Package) -> Iterator[Fault | Unknown]:
    torch, build, host = facts.packages["torch"], build_of(facts, package.name), torch_build(facts)
    published = is_published(facts, package) and is_published(facts, torch)
    missing = index.missing_symbols(package.name, package.version, torch.version) if published else None
    measured = index.release("torch", torch.version)
    # The index holds PyPI's build of each torch, and another build may have the other ABI.
    if missing and missing[0] and measured and measured.build and not _abis_differ(measured.build, host):
        fault = _torch_fault(facts, package, _lacking("Its wheel", missing[1], missing[0]))
        yield fault if host_arch(facts) == "x86_64" else replace(fault, severity="warning")
    elif _abis_differ(build, host) and _shows_its_build(facts, package):
        yield _torch_fault(facts, package, "Each symbol of torch's that takes a string is undefined.")
    elif missing is None and build.torch is None:
        yield NEEDS_FILES
    elif missing is None and within(torch.version, f"=={build.torch}.*") is False:
        yield _torch_fault(facts, package, "torch's C++ interface changes with each minor release.")


def _lacking(binary: str, symbol: str, count: int) -> str:
    name = symbol if readable(symbol) == symbol else f"{readable(symbol)} ({symbol})"
    return f"{binary} needs the undefined symbol {name}" + (f" and {count - 1} more." if count > 1 else ".")


def _abis_differ(build: Build, host: Build) -> bool:
    return {build.cxx11_abi, host.cxx11_abi} == {True, False}


def _torch_fault(facts: Facts, package: Package, evidence: str) -> Fault:
    build, host = build_of(facts, package.name), torch_build(facts)
    wanted = _built_for(facts, package)
    causes = [f"It was built for torch {wanted}."] if wanted else []
    if _abis_differ(build, host):
        causes.append(f"It uses {_ABI[bool(build.cxx11_abi)]}, and this torch {_ABI[bool(host.cxx11_abi)]}.")
    remedies = [*matching_remedies(facts, package)]
    if _abis_differ(build, host):
        remedies += _torch_builds(facts, build)
    return Fault(
        {"package": package.name, "version": package.version, "why": " ".join([evidence, *causes])},
        frozenset({package.name, "torch"}),
        remedies=(*remedies, rebuild_remedy(package.name)),
        severity=severity_of(facts, package.name),
    )


def _built_for(facts: Facts, package: Package) -> str | None:
    """By the extension's own word, where that rules this torch out."""
    label = build_of(facts, package.name).torch
    declared = declared_torch(facts, package.name, package.version) if is_published(facts, package) else None
    wanted = declared or (label and f"=={label}.*")
    if not wanted or within(facts.version("torch"), wanted):
        return None
    return wanted.removeprefix("==").removesuffix(".*")


def other_cuda(facts: Facts) -> Iterator[Fault]:
    host = torch_build(facts)
    for package in extensions(facts):
        build = build_of(facts, package.name)
        if not cuda_differs(package, build, host) or not (severity := _cuda_severity(facts, package)):
            continue
        remedies = [*_torch_builds(facts, build), *matching_remedies(facts, package)]
        if package.name in COMPANIONS and (tag := torch_tag(facts)):
            remedies.insert(0, Remedy(install=(f"{package.name}=={public_version(package)}{tag}",)))
        if package.name == "vllm":
            remedies[:0] = vllm_for_cuda12(facts)
        values = {"package": package.name, "version": package.version}
        yield Fault(
            values
            | {"needs": _platform(build), "has": _platform(host), "why": _cuda_why(package, build, host)},
            frozenset({package.name, "torch"}),
            remedies=(*remedies, rebuild_remedy(package.name)),
            severity=severity,
        )


def cuda_differs(package: Package, build: Build, host: Build) -> bool:
    if build.backend in (None, "cpu") or host.backend is None:
        return False
    if build.backend != host.backend or not (build.cuda and host.cuda):
        return build.backend != host.backend
    exact = (
        package.name == "torchaudio"
        and version_has(package.version, "torchaudio.compares_cuda_minor")
        and "." in build.cuda
    )
    return build.cuda != host.cuda if exact and "." in host.cuda else major(build.cuda) != major(host.cuda)


def _cuda_severity(facts: Facts, package: Package) -> Severity | None:
    """None if the mismatch does no harm, or if the facts do not really show one."""
    build, host = build_of(facts, package.name), torch_build(facts)
    severity = severity_of(facts, package.name)
    refuses = package.name in COMPANIONS or build.backend != host.backend
    if linkage := observed(facts, package):
        return severity if refuses or _lacks_library(linkage.unresolved) else None
    if _has_own_rules(package) or not _shows_its_build(facts, package):
        return None
    if refuses:
        return severity if _tagged(package) or facts.machine.system else "warning"
    # The extension loads after all if it finds a runtime of its own major.
    runtimes = (facts.version(f"nvidia-cuda-runtime{suffix}") for suffix in ("", "-cu11", "-cu12"))
    if major(build.cuda or "") in (major(each) for each in (facts.machine.nvcc, *runtimes) if each):
        return "warning" if major(build.cuda or "") > major(host.cuda or "") else None
    return severity if facts.whole and facts.machine.nvcc else "warning"


def _lacks_library(found: Unresolved | None) -> bool:
    return found is not None and found.kind == "library"


def _shows_its_build(facts: Facts, package: Package) -> bool:
    """A version without a tag is PyPI's x86_64 wheel, except where other builds go untagged too."""
    if _tagged(package) or package.build:
        return True
    if package.name == "xformers" or host_arch(facts) != "x86_64":
        return False
    if torch_build(facts).backend == "cpu":  # as PyPI's wheels are for Windows, macOS and Arm
        return facts.machine.system == "Linux" and facts.machine.arch == "x86_64"
    # conda's torch and its companions have no tags, whatever their CUDA.
    return package.name not in COMPANIONS or _tagged(facts.packages["torch"]) or not torch_tag(facts)


def _torch_builds(facts: Facts, build: Build) -> Iterator[Remedy]:
    """The same torch, and its companions, in the builds that suit an extension: newest CUDA first."""
    torch = facts.packages["torch"]
    names = [name for name in ("torch", *COMPANIONS) if name in facts.packages]
    offered = cuda_builds(public_version(torch), host_arch(facts), advertised_only=True)
    for other in reversed(offered) if is_published(facts, torch) else ():
        if other.cuda and major(other.cuda) == major(build.cuda or "") and not _abis_differ(build, other):
            tag = local_tag(other.cuda)
            yield Remedy(
                install=tuple(f"{name}=={public_version(facts.packages[name])}+{tag}" for name in names)
            )


def _cuda_why(package: Package, build: Build, host: Build) -> str:
    if build.backend != host.backend:
        return "It links to GPU libraries that this torch does not have, so its operators do not load."
    if package.name in COMPANIONS:
        return "It compares the two as it is imported, and raises."
    return f"It needs libcudart.so.{major(build.cuda or '')}, and this torch brings another."


def _platform(build: Build) -> str:
    return f"CUDA {build.cuda}" if build.cuda else _BACKENDS[str(build.backend)]


def _has_own_rules(package: Package) -> bool:
    """flash-attn's wheels are not on PyPI. Unless its files were read, they are judged by their names."""
    return package.name == "flash-attn" and package.linkage is None


def _has_no_binary(package: Package) -> bool:
    release = index.release(package.name, package.version)
    return release is not None and is_pure_python(release)


def _tagged(package: Package) -> bool:
    return "+" in f"{package.version}{package.source}"
