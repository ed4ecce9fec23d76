"""The builds of each torch release, on PyPI and on PyTorch's own index."""

from functools import cache

from envcheck.catalog.index import release
from envcheck.catalog.tables import table
from envcheck.records.facts import Build
from envcheck.versions import within


@cache
def cuda_builds(version: str, arch: str, *, advertised_only: bool = False) -> tuple[Build, ...]:
    """The CUDA builds of a release for Linux on PyTorch's index, oldest CUDA first."""
    return tuple(
        Build("cuda", row["cuda"], row["cxx11_abi"], tuple(row[arch].split()), ptx=())
        for row in table("torch")["builds"]
        if arch in row
        and within(version, row["torch"])
        and (row.get("advertised", True) or not advertised_only)
    )


def pypi_build(version: str, system: str, arch: str) -> Build:
    """What a plain `pip install torch==VERSION` brings."""
    if system != "Linux" or (arch == "aarch64" and not within(version, table("torch")["aarch64_cuda"])):
        return Build("cpu")
    indexed = release("torch", version)
    measured = indexed.build if indexed and indexed.build else Build()
    if arch == "x86_64":
        return measured
    return next((build for build in cuda_builds(version, arch) if build.cuda == measured.cuda), Build())


def local_tag(cuda: str) -> str:
    return "cu" + cuda.replace(".", "")


def index_url(tag: str) -> str:
    """Where the builds with a local tag such as "cu126" or "cpu" are."""
    return f"{table('torch')['index']}/{tag}"
