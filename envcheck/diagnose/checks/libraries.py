"""Shared libraries that the loader would not find in a live environment, or would find too old."""

from collections.abc import Iterator

from envcheck.catalog.builds import build_of, torch_build
from envcheck.catalog.declared import declared
from envcheck.catalog.rules import Remedy
from envcheck.diagnose.checks.links import NEEDS_FILES, cuda_differs
from envcheck.diagnose.extensions import extensions, matching_remedies, observed, severity_of
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.diagnose.wording import command
from envcheck.interfaces.mangling import is_torch_symbol, readable
from envcheck.records.facts import Facts, Package, Unresolved
from envcheck.records.findings import Severity
from envcheck.versions import canonical

_REINSTALL = "install --force-reinstall --no-deps"
_WHOSE = {
    "LD_LIBRARY_PATH": "LD_LIBRARY_PATH's",
    "environment": "the environment's",
    "system": "the system's",
}


def missing(facts: Facts) -> Iterator[Fault | Unknown]:
    if facts.packages["torch"].linkage is None:
        yield NEEDS_FILES
    for package, found in _unresolved(facts):
        if found.kind == "damaged":
            problem = f"{found.file} is damaged: {found.name}"
            outside = Remedy(f"Restore {found.file}, which comes from outside the environment.")
            remedy = _reinstall(facts, package) if found.provider_from == "environment" else outside
            yield _fault(facts, package, found, problem, found.file, [remedy])
        elif found.kind == "library" and not cuda_differs(
            package, build_of(facts, package.name), torch_build(facts)
        ):
            problem = f"{found.file} needs {found.name}, which is nowhere that the loader looks"
            advice = Remedy(f"Install what provides {found.name}, or add its folder to LD_LIBRARY_PATH.")
            yield _fault(facts, package, found, problem, found.name, [advice])


def outdated(facts: Facts) -> Iterator[Fault | Unknown]:
    if facts.packages["torch"].linkage is None:
        yield NEEDS_FILES
    for package, found in _unresolved(facts):
        mismatched = package.name != "torch" and is_torch_symbol(found.name)
        if found.kind in ("version", "symbol") and not mismatched:
            whose = _WHOSE.get(found.provider_from or "")
            lacker = f"{whose} {found.provider} lacks" if whose else "no library defines"
            problem = f"{found.file} needs the {found.kind} {readable(found.name)}, which {lacker}"
            yield _fault(facts, package, found, problem, found.provider, _newer(facts, package, found))


def _unresolved(facts: Facts) -> Iterator[tuple[Package, Unresolved]]:
    for package in (facts.packages["torch"], *extensions(facts)):
        if (linkage := observed(facts, package)) and linkage.unresolved:
            yield package, linkage.unresolved


def _fault(
    facts: Facts,
    package: Package,
    found: Unresolved,
    problem: str,
    library: str | None,
    remedies: list[Remedy],
) -> Fault:
    packages = {package.name}
    if wheel := _wheel_of(facts, library):
        packages.add(wheel[0])
        if found.provider_from != "LD_LIBRARY_PATH":
            remedies = [Remedy(command(_REINSTALL, [wheel[1]], facts))]
    severity: Severity = severity_of(facts, package.name)
    # The loader was followed with this shell's variable, and the run will have another.
    if facts.run and "LD_LIBRARY_PATH" in facts.run.variables and found.provider_from != "environment":
        severity = "warning"
    values = {"package": package.name, "version": package.version, "problem": problem}
    return Fault(values, frozenset(packages), remedies=tuple(remedies), severity=severity)


def _wheel_of(facts: Facts, library: str | None) -> tuple[str, str] | None:
    """The name and pin of the NVIDIA package that gives torch this library."""
    stem = (library or "").removeprefix("lib").partition(".")[0].partition("_")[0].lower()
    stem = {"cudart": "runtime", "cublaslt": "cublas", "nvtoolsext": "nvtx"}.get(stem, stem)
    pins = {canonical(need.name): str(need.specifier) for need in declared(facts.packages["torch"], facts)}
    # From CUDA 13, torch asks for most of them through the extras of cuda-toolkit.
    installed = {name: f"=={package.version}" for name, package in facts.packages.items() if package.version}
    for name, pin in (*pins.items(), *installed.items()):
        if name.startswith("nvidia-") and stem in name.split("-"):
            return name, f"{name}{pin}"
    return None


def _newer(facts: Facts, package: Package, found: Unresolved) -> list[Remedy]:
    if found.provider_from == "LD_LIBRARY_PATH":
        return [Remedy(f"Take the folder that holds {found.provider} out of LD_LIBRARY_PATH.")]
    if found.provider == "libstdc++.so.6" and facts.installer == "conda":
        return [Remedy("conda install -c conda-forge libstdcxx-ng")]
    if found.provider_from != "system":
        return [_reinstall(facts, package)]
    if package.name == "torch":
        return [Remedy(f"Run in a container, or on a system, with a newer {found.provider}.")]
    wheels = matching_remedies(facts, package) if package.name == "flash-attn" else ()
    return [
        *wheels,
        Remedy(f"Compile {package.name} on this machine, or use one with a newer {found.provider}."),
    ]


def _reinstall(facts: Facts, package: Package) -> Remedy:
    if package.origin not in (None, "index"):
        return Remedy(f"Install {package.name} again, from where it came.")
    return Remedy(command(_REINSTALL, [f"{package.name}=={package.version}"], facts))
