"""What a lock's image needs besides Python packages, for the Dockerfile and apptainer.def alike."""

from collections.abc import Iterator, Sequence

from envcheck import bundled, toml
from envcheck.catalog.builds import torch_build
from envcheck.locking.steps import FLASH_ATTN, REQUIREMENTS, Step, checkouts, file_of
from envcheck.locking.target import comment_on
from envcheck.records.facts import Facts
from envcheck.versions import within

_COMPILE_CUDA = {"deepspeed": "DeepSpeed", "flashinfer-python": "FlashInfer"}
# Libraries that wheels link without bringing them, and that a slim base lacks.
_LINKED_BY = {
    "libnuma1": ("sgl-kernel", "sglang-kernel"),
    "libgl1 libglib2.0-0": ("opencv-python", "opencv-contrib-python"),
    "ffmpeg": ("torchcodec",),
}
# FlashInfer makes links among its cubins as it runs: flashinfer/jit/fused_moe.py in 0.6.12.
_OPEN_CUBINS = "find /opt/venv/lib/*/site-packages/flashinfer_cubin -type d -exec chmod a+w {} +"


def image_values(facts: Facts, steps: Sequence[Step]) -> dict[str, object]:
    """The values that both templates take. `facts` is the locked stack on its target."""
    compiles = any(step.compiles_cuda for step in steps)
    cuda = torch_build(facts).cuda if facts.machine.gpus or compiles else None
    nvcc_users = [name for package, name in _COMPILE_CUDA.items() if cuda and package in facts.packages]
    toolkit = _toolkit_image(cuda) if cuda and (nvcc_users or compiles) else ""
    # nvcc 11 refuses Debian 12's GCC 12, and nvcc 12.1 cannot compile pybind11 with it.
    old_gcc = bool(toolkit and within(cuda, "<12.4"))
    debian = dict(_debian_packages(facts, steps, "g++-11" if old_gcc else "g++", bool(toolkit)))
    return {
        "target": comment_on(facts),
        "python": ".".join(str(facts.python).split(".")[:2]),
        "gpus": bool(facts.machine.gpus),
        "no_gpus": not facts.machine.gpus,
        "cuda": cuda,
        "toolkit": toolkit,
        "nvcc_users": " and ".join(nvcc_users),
        "old_gcc": old_gcc,
        "debian_packages": " ".join(debian),
        "debian_reasons": "\n".join(f"# {names}: {reason}." for names, reason in debian.items()),
        "flashinfer_cubin": _OPEN_CUBINS if "flashinfer-cubin" in facts.packages else "",
        "compiles": compiles,
        "commits": any(step.kind == "git" for step in steps),
        "checkouts": bool(checkouts(steps)),
    }


def files_to_install(steps: Sequence[Step]) -> list[str]:
    """The lock's files that install.sh reads, and itself."""
    flash_attn = any(file_of(pin) == FLASH_ATTN for step in steps for pin in step.pins)
    return ["install.sh", REQUIREMENTS, *([FLASH_ATTN] if flash_attn else [])]


def _toolkit_image(cuda: str) -> str:
    table = toml.loads((bundled.DOCKER / "toolkits.toml").read_text(encoding="utf-8"))
    # A CUDA newer than the table has at least its first release.
    return str(table["image"].format(release=table["releases"].get(cuda, f"{cuda}.0")))


def _debian_packages(
    facts: Facts, steps: Sequence[Step], compiler: str, nvcc: bool
) -> Iterator[tuple[str, str]]:
    gpus = facts.machine.gpus or ()
    users = {
        "triton": gpus and "triton" in facts.packages,
        "DeepSpeed": "deepspeed" in facts.packages,
        "nvcc": nvcc,
        "packages that are built from source": any(step.pins for step in steps),
    }
    if any(users.values()):
        yield compiler, f"the compiler for {', '.join(name for name in users if users[name])}"
    if any(step.kind == "git" for step in steps):
        yield "git", "it fetches the commits"
    if len(gpus) > 1:
        yield "libibverbs1 ibverbs-providers", "without them NCCL silently leaves InfiniBand for TCP"
    for libraries, packages in _LINKED_BY.items():
        if present := [name for name in packages if name in facts.packages]:
            yield libraries, f"linked by {', '.join(present)}"
