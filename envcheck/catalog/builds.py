"""What each compiled package was built for: as observed, then by its label, then by the index and tables."""

from dataclasses import fields, replace

from envcheck.catalog.hardware import needs_arm_host
from envcheck.catalog.index import release
from envcheck.catalog.labels import labelled_build
from envcheck.catalog.torch_builds import cuda_builds, pypi_build
from envcheck.records.facts import Build, Facts, Package
from envcheck.versions import parse_version


def torch_build(facts: Facts) -> Build:
    torch = facts.packages.get("torch")
    if torch is None:
        return Build()
    seen = _seen(torch)
    version = parse_version(torch.version)
    if version is None or version.is_prerelease or torch.origin in ("editable", "vcs", "conda"):
        return seen
    system, arch = facts.machine.system or "Linux", host_arch(facts)
    if version.local is None and torch.origin != "file" and facts.machine.vendor not in ("amd", "ascend"):
        default = pypi_build(version.public, system, arch)
        if default.backend and _agree(seen, default):
            return _merged(seen, default)
    if system == "Linux" and (version.local is None or version.local.startswith("cu")):
        for build in cuda_builds(version.public, arch):
            if build.cuda == seen.cuda and _agree(seen, build):
                return _merged(seen, build)
    return seen


def build_of(facts: Facts, name: str) -> Build:
    if name == "torch":
        return torch_build(facts)
    package = facts.packages.get(name)
    if package is None:
        return Build()
    seen = _seen(package)
    if package.version is None or not _from_pypi(facts, package):
        return seen
    indexed = release(name, package.version)
    if indexed is None or indexed.build is None or not _agree(seen, indexed.build):
        return seen
    # The index measures x86_64 wheels; those for Arm hold code for other GPUs.
    on_x86 = host_arch(facts) == "x86_64"
    return _merged(seen, indexed.build if on_x86 else replace(indexed.build, sms=None, ptx=None))


def host_arch(facts: Facts) -> str:
    """The machine's architecture. Where no fact shows it, x86_64, unless the GPU comes with an Arm CPU."""
    return facts.machine.arch or ("aarch64" if needs_arm_host(facts.machine.gpus) else "x86_64")


def _from_pypi(facts: Facts, package: Package) -> bool:
    return (
        package.origin in (None, "index")
        and "+" not in (package.version or "")
        and facts.machine.system in (None, "Linux")
        and facts.machine.vendor not in ("amd", "ascend", "apple")
    )


def _seen(package: Package) -> Build:
    labels = (text.partition("+")[2] for text in (package.source, package.version) if text)
    return _merged(package.build or Build(), *map(labelled_build, labels))


def _agree(seen: Build, known: Build) -> bool:
    same_cuda = (
        not (seen.cuda and known.cuda) or seen.cuda.startswith(known.cuda) or known.cuda.startswith(seen.cuda)
    )
    return same_cuda and seen.backend in (None, known.backend)


def _merged(*builds: Build) -> Build:
    """Each field from the first build that knows it."""
    known = {
        field.name: value
        for build in reversed(builds)
        for field in fields(Build)
        if (value := getattr(build, field.name)) is not None
    }
    return Build(**known)
