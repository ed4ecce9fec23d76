"""The installs that give a machine a torch which its driver and GPUs can run."""

from collections.abc import Iterator, Mapping
from itertools import islice

from envcheck.catalog import index
from envcheck.catalog.builds import build_of, host_arch
from envcheck.catalog.cuda import driver_ceiling, driver_runs, major, runs_on
from envcheck.catalog.features import has
from envcheck.catalog.rules import Remedy
from envcheck.catalog.torch_builds import cuda_builds, local_tag, pypi_build
from envcheck.diagnose.extensions import COMPANIONS, is_published, public_version
from envcheck.records.facts import Build, Facts
from envcheck.versions import parse_version, within

_RELEASES_OFFERED = 3


def working_torch(facts: Facts) -> tuple[Remedy, ...]:
    """Least change first: another build of the same release, then the nearest releases that have one."""
    installed = parse_version(facts.version("torch"))
    same = dict(_other_builds(facts, installed.public)) if installed else {}
    torch_alone = (*islice(same.values(), 1), *islice(_torch_releases(facts), _RELEASES_OFFERED))
    if not facts.has("vllm"):
        return torch_alone
    # vLLM pins its torch and is linked to one major of CUDA, so it may have to move first.
    linked = build_of(facts, "vllm").cuda
    kept = (remedy for cuda, remedy in same.items() if linked is None or major(cuda) == major(linked))
    others = islice(_vllm_releases(facts), _RELEASES_OFFERED)
    return (*islice(kept, 1), *others, *_both_for_cuda12(facts, same), *torch_alone)


def _both_for_cuda12(facts: Facts, torch_builds: Mapping[str, Remedy]) -> Iterator[Remedy]:
    """The same releases of torch and vLLM, each in upstream's build for CUDA 12, which PyPI lacks."""
    torch = torch_builds.get("12.9") or torch_builds.get("12.8")
    vllm = facts.packages["vllm"]
    if torch and is_published(facts, vllm) and has(facts, "vllm.cuda12_wheel"):
        yield Remedy(install=(*torch.install, f"vllm=={public_version(vllm)}+cu129"))


def _suits(build: Build, facts: Facts) -> bool:
    capabilities = {gpu.capability for gpu in facts.machine.gpus or () if gpu.capability}
    return (
        build.cuda is not None
        and driver_runs(facts.machine, build.cuda) is not False
        and all(runs_on(build, capability) is not False for capability in capabilities)
    )


def _other_builds(facts: Facts, version: str) -> Iterator[tuple[str, Remedy]]:
    """This release's builds that suit the machine, by CUDA version.

    Those up to the driver's own CUDA come first, newest first. The rest follow oldest first, since
    an older CUDA asks less of the driver.
    """
    ceiling = driver_ceiling(facts.machine)
    builds = cuda_builds(version, host_arch(facts), advertised_only=True)
    cudas = [build.cuda for build in builds if build.cuda and _suits(build, facts)]
    known = [cuda for cuda in reversed(cudas) if ceiling and within(cuda, f"<={ceiling}")]
    # Most extensions have no CUDA 11 build any more.
    for cuda in sorted(dict.fromkeys(known + cudas), key=lambda cuda: major(cuda) < 12):
        yield cuda, _install(facts, version, f"+{local_tag(cuda)}")


def _torch_releases(facts: Facts) -> Iterator[Remedy]:
    for release in _nearest_first(facts, "torch"):
        if _suits(_from_pypi(facts, release.version), facts):
            yield _install(facts, release.version, "")
        else:
            yield from (remedy for _, remedy in islice(_other_builds(facts, release.version), 1))


def _vllm_releases(facts: Facts) -> Iterator[Remedy]:
    for release in _nearest_first(facts, "vllm"):
        torch = _pinned_torch(release)
        cuda = release.build.cuda if release.build else None
        runs = cuda is None or driver_runs(facts.machine, cuda) is not False
        if torch and runs and _suits(_from_pypi(facts, torch), facts):
            yield Remedy(install=(f"vllm=={release.version}",))


def _from_pypi(facts: Facts, version: str) -> Build:
    return pypi_build(version, facts.machine.system or "Linux", host_arch(facts))


def _nearest_first(facts: Facts, name: str) -> list[index.Release]:
    """The other releases that this machine can install. Of two as near, the newer comes first."""
    installed = parse_version(facts.version(name))
    releases = list(index.releases(name))
    here = sum(
        1 for each in releases if installed is None or within(each.version, f"<{installed.base_version}")
    )
    ordered = sorted(enumerate(releases), key=lambda pair: (abs(pair[0] - here), -pair[0]))
    return [
        release
        for _, release in ordered
        if not (release.yanked or (installed and release.version == installed.public))
        and release.has_wheel(facts.python, host_arch(facts), facts.machine.glibc)
    ]


def _install(facts: Facts, torch: str, tag: str) -> Remedy:
    specs = [f"torch=={torch}{tag}"]
    # These are compiled for one release and one CUDA of torch, and no installer moves them along with it.
    for name in filter(facts.has, COMPANIONS):
        if version := _companion(facts, name, torch):
            specs.append(f"{name}=={version}{tag}")
    return Remedy(install=tuple(specs))


def _companion(facts: Facts, name: str, torch: str) -> str | None:
    paired = (release for release in reversed(index.releases(name)) if _pinned_torch(release) == torch)
    installed = parse_version(facts.version(name))
    # torchaudio pins no torch from 2.11 on.
    return next((release.version for release in paired), installed.public if installed else None)


def _pinned_torch(release: index.Release) -> str | None:
    pins = (
        line.partition(";")[0].replace(" ", "").replace("(", "").rstrip(")")
        for line in release.requires or ()
    )
    return next((pin.removeprefix("torch==") for pin in pins if pin.startswith("torch==")), None)
