"""torch and the packages compiled against it: which binaries matter, and what each was built for."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Literal

from envcheck.interfaces.elf import Elf
from envcheck.interfaces.fatbin import Image, images
from envcheck.interfaces.files import PackageFiles
from envcheck.interfaces.mangling import cxx11_abi, is_unstable
from envcheck.records.facts import Build

# The binaries that a package cannot work without, as a folder and a pattern for their names.
# A scan of every binary raises false alarms: some packages ship one for each torch, and pick.
EXTENSIONS = {
    "apex": ("", r"amp_C|fused_layer_norm_cuda"),
    "causal-conv1d": ("", r"causal_conv1d_cuda"),
    "deep-ep": ("", r"deep_ep_cpp"),
    "flash-attn": ("", r"flash_attn_2_cuda"),
    "flash-attn-3": ("flash_attn_3", r"_C"),
    "mamba-ssm": ("", r"selective_scan_cuda"),
    "torchaudio": ("torchaudio/lib", r"libtorchaudio"),
    "torchvision": ("torchvision", r"_C|_C_stable"),
    "vllm": ("vllm", r"_C|_C_stable_libtorch"),
    "xformers": ("xformers", r"_C"),
}
TORCH_LIBRARIES = tuple(
    f"torch/lib/lib{name}.so"
    for name in ("c10", "c10_cuda", "torch", "torch_cpu", "torch_cuda", "torch_python")
)

# By the variable that torch/version.py sets. The first that is set decides.
_BACKENDS: dict[str, Literal["cuda", "rocm", "xpu"]] = {"hip": "rocm", "cuda": "cuda", "xpu": "xpu"}

# An architecture that few source files were compiled for is not one that the package runs on:
# torch 2.14 holds 1 image for sm_89 and 475 for sm_86.
_COMMON = 0.25


def extension_names(package: str, names: Iterable[str]) -> list[str]:
    """Those of a package's file names that are its extensions."""
    folder, stems = EXTENSIONS[package]
    pattern = re.compile(rf"{folder}/?(?:{stems})(?:\.[\w-]+)?\.so")
    return sorted(filter(pattern.fullmatch, names))


def extension_build(package: str, files: PackageFiles, binaries: Collection[Elf]) -> Build:
    libraries = {library for binary in binaries for library in binary.needed}
    symbols = [symbol for binary in binaries for symbol in binary.imports()]
    kernels = [image for binary in binaries for image in images(binary)]
    build = Build(backend=_backend(libraries, kernels), cxx11_abi=_cxx11_abi(symbols))
    if build.backend != "cuda":
        return build
    # auditwheel renames the copy that it bundles: libcudart.41118559.so.12
    runtime = re.search(r"libcudart\S*\.so\.(\d+)", " ".join(sorted(libraries)))
    label = re.search(r"""__version__ = ['"].*\+cu(\d+)(\d)\b""", _source(files, f"{package}/version.py"))
    cuda = runtime[1] if runtime else None
    if label:
        cuda = f"{label[1]}.{label[2]}"
    return _with_kernels(replace(build, cuda=cuda), kernels)


def torch_build(files: PackageFiles, libraries: Mapping[str, Elf]) -> Build:
    """`libraries` are those of TORCH_LIBRARIES that are there, by name."""
    source = _source(files, "torch/version.py")
    if not re.search(r"^cuda\b", source, re.MULTILINE):
        return Build()
    labels = dict(re.findall(r"""^(cuda|hip|xpu)\b[^=\n]*= *['"]([^'"]+)""", source, re.MULTILINE))
    backend: Literal["cuda", "rocm", "xpu", "cpu"] = next(
        (name for label, name in _BACKENDS.items() if label in labels), "cpu"
    )
    build = Build(backend=backend, cuda=labels["cuda"] if backend == "cuda" else None)
    if c10 := libraries.get("torch/lib/libc10.so"):
        build = replace(build, cxx11_abi=_cxx11_abi(c10.exports()))
    gpu = libraries.get("torch/lib/libtorch_cuda.so")
    return _with_kernels(build, list(images(gpu))) if gpu else build


@contextmanager
def open_binaries(files: PackageFiles, names: Iterable[str]) -> Iterator[dict[str, Elf]]:
    """Those of the files that exist, by name."""
    with ExitStack() as stack:
        yield {name: Elf(stack.enter_context(files.open(name))) for name in names if files.exists(name)}


def build_from(record: Mapping[str, Any]) -> Build:
    """A Build that was stored as JSON."""
    fields: dict[str, Any] = {
        key: tuple(each) if isinstance(each, list) else each for key, each in record.items()
    }
    return Build(**fields)


def _backend(libraries: set[str], kernels: Sequence[Image]) -> Literal["cuda", "rocm"] | None:
    if kernels or libraries & {"libc10_cuda.so", "libtorch_cuda.so"}:
        return "cuda"
    return "rocm" if libraries & {"libc10_hip.so", "libtorch_hip.so"} else None


def _cxx11_abi(symbols: Iterable[str]) -> bool | None:
    """None if no std::string passes to or from torch, so that either ABI will do."""
    shown = {cxx11_abi(symbol) for symbol in symbols if is_unstable(symbol)}
    if True in shown:
        return True
    return False if False in shown else None


def _with_kernels(build: Build, kernels: Sequence[Image]) -> Build:
    if not kernels:
        return build
    counts = Counter(kernels)
    enough = _COMMON * max(counts.values())
    common = sorted((image for image in counts if counts[image] >= enough), key=_age)
    languages = [image.ptx for image in counts if image.ptx]
    return replace(
        build,
        sms=tuple(image.sm for image in common if image.ptx is None),
        ptx=tuple(image.sm for image in common if image.ptx),
        ptx_cuda=_cuda_of(max(languages)) if languages else None,
    )


def _age(image: Image) -> tuple[int, str]:
    return int(image.sm.rstrip("af")), image.sm


def _cuda_of(ptx: tuple[int, int]) -> str:
    """The CUDA release that brought a version of PTX. 12.6 brought none, so 8.6 is 12.7."""
    major, minor = ptx
    if major == 8 and minor >= 6:
        minor += 1
    return f"{major + 4}.{minor}"


def _source(files: PackageFiles, name: str) -> str:
    return files.read(name).decode(errors="replace") if files.exists(name) else ""
