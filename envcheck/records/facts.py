"""What is known about an environment and its machine. None always means unknown."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from envcheck.records.installs import Prediction
from envcheck.records.run import Run

Vendor = Literal["nvidia", "amd", "ascend", "apple", "none"]
Origin = Literal["index", "editable", "vcs", "file", "conda"]
DriverState = Literal["ok", "missing", "mismatch", "hung", "error"]


@dataclass(frozen=True)
class Build:
    """What a compiled package was built for."""

    backend: Literal["cuda", "rocm", "xpu", "cpu"] | None = None
    cuda: str | None = None  # "12.4", or "12" when only the major is known
    cxx11_abi: bool | None = None
    sms: tuple[str, ...] | None = None  # machine code: "80", "90a"
    ptx: tuple[str, ...] | None = None
    ptx_cuda: str | None = None  # the oldest CUDA whose driver can compile that PTX
    torch: str | None = None  # for an extension, the torch it was compiled against: "2.6"


@dataclass(frozen=True)
class Unresolved:
    """Why the dynamic loader would refuse a binary."""

    kind: Literal["library", "version", "symbol", "damaged"]
    file: str  # the binary that needs it, without its folder
    name: str  # of the library, version or symbol
    count: int = 1  # of missing symbols
    provider: str | None = None  # the library that was found, and should have held it
    provider_from: Literal["LD_LIBRARY_PATH", "environment", "system"] | None = None


@dataclass(frozen=True)
class Linkage:
    """The outcome of loading a package's binaries on paper, as they are installed."""

    unresolved: Unresolved | None = None


@dataclass(frozen=True)
class Copy:
    """Another installation of a package, which the one in use hides."""

    version: str | None
    same_folder: bool  # two metadata folders side by side: which one the code belongs to is unknown


@dataclass(frozen=True)
class Package:
    name: str  # canonical: "flash-attn"
    version: str | None  # as listed, local part included
    requires: tuple[str, ...] | None = None  # Requires-Dist, extras and markers included
    requires_python: str | None = None
    origin: Origin | None = None
    source: str | None = None  # the wheel's file name or the VCS commit, never a path or a URL
    build: Build | None = None  # as observed; diagnose/builds.py adds what labels and tables imply
    linkage: Linkage | None = None
    hidden: tuple[Copy, ...] = ()


@dataclass(frozen=True)
class Gpu:
    name: str | None
    memory_mib: int | None = None
    capability: str | None = None  # "8.0"


@dataclass(frozen=True)
class Machine:
    system: str | None = None  # "Linux", "Darwin", "Windows"
    arch: str | None = None  # "x86_64", "aarch64"
    glibc: str | None = None
    ram_mib: int | None = None
    ram_limit_mib: int | None = None  # the cgroup's limit; equal to ram_mib when there is none
    shm_mib: int | None = None
    vendor: Vendor | None = None
    gpus: tuple[Gpu, ...] | None = None  # those that CUDA_VISIBLE_DEVICES leaves visible
    gpus_counted: bool = True  # False if a listing names the GPU, but not how many there are
    hidden_gpus: int = 0  # present, but not visible
    driver: str | None = None
    driver_cuda: str | None = None  # nvidia-smi's "CUDA Version": the driver's ceiling, no toolkit
    driver_state: DriverState | None = None
    driver_error: str | None = None
    cuda_compat: str | None = None  # the driver version of a forward-compatibility libcuda in use
    cuda_works: bool | None = None  # torch.cuda.is_available(), where a listing shows it
    nvcc: str | None = None  # the toolkit's version: "12.4"
    cuda_home: str | None = None

    @property
    def gpu_count(self) -> int | None:
        return len(self.gpus) if self.gpus is not None and self.gpus_counted else None


@dataclass(frozen=True)
class Model:
    """The policy's shape, from its config.json."""

    name: str
    type: str | None = None
    architecture: str | None = None
    heads: int | None = None
    kv_heads: int | None = None
    head_size: int | None = None
    layers: int | None = None
    hidden: int | None = None
    intermediate: int | None = None
    vocabulary: int | None = None
    context: int | None = None
    dtype: str | None = None
    tied: bool | None = None
    experts: int | None = None
    expert_intermediate: int | None = None
    active_experts: int | None = None  # per token
    shared_intermediate: int | None = None  # of the experts that every token passes
    dense_layers: int = 0  # the first layers of an MoE, which have no experts
    tower_parameters: int | None = None  # of the vision and audio encoders
    bits: int | None = None  # of a checkpoint that is stored quantized
    remote_code: bool = False  # it brings its own code (auto_map)


@dataclass(frozen=True)
class Site:
    """Where a live environment's files are. It holds paths, so it never enters a snapshot."""

    executable: str
    sys_path: tuple[str, ...]
    metadata: Mapping[str, str]  # package -> its .dist-info or .egg-info
    active: bool = True  # whether a bare `pip install` in the user's shell would reach it
    # For rules about variables that a snapshot leaves out, less those whose names suggest a secret.
    variables: Mapping[str, str] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Cluster:
    kinds: tuple[tuple[tuple[str, ...], "Facts"], ...] = ()  # the names of like nodes, commonest first
    silent: Mapping[str, str] = field(default_factory=dict)  # why each of these gave no facts


@dataclass(frozen=True)
class Facts:
    packages: Mapping[str, Package] = field(default_factory=dict)
    absent: frozenset[str] = frozenset()  # packages that a listing calls "not installed"
    whole: bool = False  # True if a package missing from `packages` is not installed
    unlisted: frozenset[str] = frozenset()  # unknown even so: `pip freeze` hides setuptools
    python: str | None = None
    python_error: str | None = None  # why the interpreter does not start
    installer: Literal["pip", "uv", "conda"] | None = None
    machine: Machine = Machine()
    variables: Mapping[str, str] = field(default_factory=dict)  # only those that bear on training
    variables_whole: bool = False  # True if a variable of that kind that is missing is unset
    # accelerate's default config as a listing shows it, by dotted keys: "deepspeed_config.zero_stage".
    accelerate_config: Mapping[str, object] = field(default_factory=dict)
    run: Run | None = None
    model: Model | None = None
    site: Site | None = None
    prediction: Prediction | None = None  # set if the packages are not installed yet
    host_is_unseen: bool = False  # another machine was named than the one that was probed
    cluster: Cluster | None = None  # set, and nothing else, when nodes are compared

    def has(self, name: str) -> bool | None:
        if name in self.packages:
            return True
        return False if name in self.absent or (self.whole and name not in self.unlisted) else None

    def version(self, name: str) -> str | None:
        package = self.packages.get(name)
        return package.version if package else None
