"""The packages compiled against torch, and the releases of each that fit a given torch."""

from collections.abc import Iterator
from itertools import islice

from envcheck.catalog import index
from envcheck.catalog.builds import host_arch, torch_build
from envcheck.catalog.cuda import major
from envcheck.catalog.declared import binding
from envcheck.catalog.features import has
from envcheck.catalog.flash_attn import official_wheels
from envcheck.catalog.rules import Remedy
from envcheck.catalog.torch_builds import local_tag
from envcheck.interfaces.compiled import EXTENSIONS
from envcheck.records.facts import Facts, Linkage, Package
from envcheck.records.findings import Severity
from envcheck.versions import canonical, parse_version, within

# PyTorch's index has these for each CUDA, under a local tag such as +cu126.
COMPANIONS = ("torchvision", "torchaudio")

# transformers and TRL import these whenever they are installed. The others fail only when used.
_ALWAYS_IMPORTED = ("torch", "torchvision", "flash-attn", "vllm")


def extensions(facts: Facts) -> list[Package]:
    return [facts.packages[name] for name in EXTENSIONS if name in facts.packages]


def severity_of(facts: Facts, name: str) -> Severity:
    """How serious it is that this package cannot be loaded."""
    unused = name == "vllm" and facts.run and (setting := facts.run.get("vllm")) and not setting.value
    return "error" if name in _ALWAYS_IMPORTED and not unused else "warning"


def observed(facts: Facts, package: Package) -> Linkage | None:
    """How the probe found that the package links. That no longer holds once a fix has replaced torch."""
    torch = facts.packages.get("torch")
    return package.linkage if torch and torch.linkage else None


def is_published(facts: Facts, package: Package) -> bool:
    """Whether this is a release as PyPI or PyTorch's index has it for Linux, and no build from source."""
    version = parse_version(package.version)
    return (
        version is not None
        and (version.local is None or version.local == "cpu" or version.local.removeprefix("cu").isdigit())
        and package.origin in (None, "index")
        and facts.machine.system in (None, "Linux")
        and facts.machine.vendor not in ("amd", "ascend", "apple")
    )


def declared_torch(facts: Facts, name: str, version: str | None) -> str | None:
    """The range of torch that a release asks for, such as "==2.5.1"."""
    release = index.release(name, version)
    lines = [line for line in release.requires or () if line.startswith("torch")] if release else []
    needs = (str(need.specifier) for need in binding(lines, facts) if canonical(need.name) == "torch")
    return next(needs, None)


def matching_remedies(facts: Facts, package: Package) -> Iterator[Remedy]:
    """The extension's release for this torch; failing that, the torch for this extension."""
    torch = facts.packages["torch"]
    if not is_published(facts, torch):
        return
    if package.name == "flash-attn":
        wheels = official_wheels(str(torch.version), torch_build(facts), facts.python, host_arch(facts))
        usable = (wheel for wheel in wheels if wheel.url and wheel.serves(facts.machine.glibc, None))
        yield from (Remedy(install=(f"flash-attn @ {wheel.url}",)) for wheel in islice(usable, 1))
    if fitting := _releases_for(facts, package.name):
        if package.name in COMPANIONS:
            yield Remedy(install=(f"{package.name}=={fitting[-1]}{torch_tag(facts)}",))
        else:
            yield from (Remedy(install=(f"{package.name}=={each}",)) for each in _nearest(fitting, package))
    if is_published(facts, package) and (wanted := declared_torch(facts, package.name, package.version)):
        yield Remedy(install=(f"torch{wanted}",))


def public_version(package: Package) -> str:
    return str(package.version).partition("+")[0]


def vllm_for_cuda12(facts: Facts) -> Iterator[Remedy]:
    """PyPI's vLLM is for CUDA 13 from 0.20. Upstream also builds it for 12.9, which serves a 12.8 torch."""
    vllm = facts.packages["vllm"]
    offered = is_published(facts, vllm) and has(facts, "vllm.cuda12_wheel")
    if offered and torch_build(facts).cuda in ("12.8", "12.9"):
        yield Remedy(install=(f"vllm=={public_version(vllm)}+cu129",))


def rebuild_remedy(name: str) -> Remedy:
    # A cached wheel, or an isolated build, would be for another torch again.
    return Remedy(f"Compile {name} against this torch, with --no-build-isolation --no-cache-dir.")


def torch_tag(facts: Facts) -> str:
    """The local tag that a companion of this torch needs, such as "+cu126"; empty if PyPI's will do."""
    build, release = torch_build(facts), index.release("torch", facts.version("torch"))
    if build.backend == "cpu":
        return "+cpu" if "+cpu" in (facts.version("torch") or "") else ""
    default = release.build.cuda if release and release.build else None
    return f"+{local_tag(build.cuda)}" if build.cuda and "." in build.cuda and build.cuda != default else ""


def is_pure_python(release: index.Release) -> bool:
    return any(wheels.arch == "any" for wheels in release.wheels)


def _nearest(versions: list[str], package: Package) -> list[str]:
    """A few of the ascending versions, starting with the least change."""
    older = [version for version in versions if within(package.version, f">{version}")]
    return [*reversed(older), *versions[len(older) :]][:4]


def _releases_for(facts: Facts, name: str) -> list[str]:
    torch, cuda = facts.version("torch"), torch_build(facts).cuda

    def fits(release: index.Release) -> bool:
        if release.build is None:
            # An old pure wheel is a placeholder, and asks for no torch.
            return is_pure_python(release) and bool(declared_torch(facts, name, release.version))
        # torchvision and torchaudio are built for each CUDA. The others have only PyPI's build.
        same_cuda = name in COMPANIONS or cuda is None or major(release.build.cuda or cuda) == major(cuda)
        return same_cuda and index.missing_symbols(name, release.version, torch) == (0, "")

    return [
        release.version
        for release in filter(fits, index.releases(name))
        if not release.yanked and within(torch, declared_torch(facts, name, release.version) or "")
    ]
