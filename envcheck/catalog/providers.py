"""Which distribution provides an import name."""

from envcheck.versions import canonical

# Import names that are not their distribution's, with the distributions that provide each.
_PROVIDERS = {
    "PIL": ("pillow",),
    "aiter": ("amd-aiter", "aiter"),
    "awq": ("autoawq",),
    "cpuinfo": ("py-cpuinfo",),
    "cv2": ("opencv-python-headless", "opencv-python", "opencv-contrib-python"),
    "dateutil": ("python-dateutil",),
    "decord": ("decord", "decord2"),
    "deep_gemm": ("sgl-deep-gemm", "deep-gemm", "sgl-kernel"),
    "fla": ("fla-core", "flash-linear-attention"),
    "flash_attn_interface": ("flash-attn-3",),
    "flashinfer": ("flashinfer-python", "flashinfer"),
    "google": ("protobuf",),
    "grpc": ("grpcio",),
    "hydra": ("hydra-core",),
    "lmformatenforcer": ("lm-format-enforcer",),
    "megatron": ("megatron-core",),
    "openai_harmony": ("openai-harmony", "oss-harmony"),
    "opentelemetry": ("opentelemetry-api",),
    "pkg_resources": ("setuptools",),
    "pynvml": ("nvidia-ml-py", "pynvml"),
    "sklearn": ("scikit-learn",),
    "sgl_kernel": ("sgl-kernel", "sglang-kernel"),
    "swift": ("ms-swift",),
    "transfer_queue": ("transferqueue",),
    "triton": ("triton", "pytorch-triton", "pytorch-triton-rocm", "triton-rocm", "triton-windows"),
    "tvm_ffi": ("apache-tvm-ffi",),
    "yaml": ("pyyaml",),
    "zmq": ("pyzmq",),
}
# A second package in the same wheel.
_BESIDE = {"functorch": "torch", "unsloth_zoo_downloads": "unsloth-zoo"}


def providers(package: str) -> tuple[str, ...]:
    """The distributions that may provide an import name, the usual one first."""
    return _PROVIDERS.get(package, (_BESIDE.get(package) or canonical(package),))


def import_name(name: str) -> str:
    """The import name of a distribution's package."""
    return next(
        (package for package, names in _PROVIDERS.items() if names == (name,)),
        name.replace("-", "_"),
    )


def distribution(package: str) -> str:
    """The distribution that usually provides an import name."""
    return providers(package)[0]
