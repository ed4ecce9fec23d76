"""A lock's Dockerfile, and the commands that build and run its image."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from string import Template

from envcheck import bundled, toml
from envcheck.catalog.builds import host_arch, torch_build
from envcheck.locking.target import comment_on
from envcheck.records.facts import Facts
from envcheck.versions import within

_TAG = "grpo"
_HUB_CACHE = '"${HF_HOME:-$HOME/.cache/huggingface}"'
_PLATFORMS = {"x86_64": "linux/amd64", "aarch64": "linux/arm64"}
_COMPILE_CUDA = {"deepspeed": "DeepSpeed", "flashinfer-python": "FlashInfer"}


@dataclass(frozen=True)
class FlashBuild:
    """flash-attn, compiled in the image from the folder's flash-attn.txt."""

    version: str
    sms: tuple[str, ...]  # ("90",)
    sha256: str  # of the sdist


class _DockerTemplate(Template):
    delimiter = "@"  # `$` is Docker's


def dockerfile(facts: Facts, *, flash_attn: FlashBuild | None = None) -> str:
    """The Dockerfile's text. `facts` is the locked stack on its target."""
    cuda = torch_build(facts).cuda if facts.machine.gpus or flash_attn else None
    nvcc_users = [name for package, name in _COMPILE_CUDA.items() if cuda and package in facts.packages]
    toolkit = _toolkit_image(cuda) if cuda and (nvcc_users or flash_attn) else ""
    # nvcc 11 refuses Debian 12's GCC 12, and nvcc 12.1 cannot compile pybind11 with it.
    old_gcc = bool(toolkit and within(cuda, "<12.4"))
    debian = dict(_debian_packages(facts, "g++-11" if old_gcc else "g++", bool(toolkit)))
    build, run = docker_commands(facts, ".")
    return _render(
        {
            "target": comment_on(facts),
            "build": build,
            "run": run,
            "python": ".".join(str(facts.python).split(".")[:2]),
            "gpus": bool(facts.machine.gpus),
            "cuda": cuda,
            "toolkit": toolkit,
            "nvcc_users": " and ".join(nvcc_users),
            "old_gcc": old_gcc,
            "debian_packages": " ".join(debian),
            "debian_reasons": "\n".join(f"# {names}: {reason}." for names, reason in debian.items()),
            "flash_attn": flash_attn and flash_attn.version,
            "flash_attn_sms": flash_attn and _flash_attn_targets(flash_attn.sms),
        }
    )


def docker_commands(facts: Facts, folder: str) -> tuple[str, ...]:
    """The shell lines that build the image and run it. `folder` is a path, not yet quoted."""
    context = shlex.quote(f"./{folder}" if folder.startswith("-") else folder)
    run = [
        f"mkdir -p {_HUB_CACHE} &&",  # or Docker makes it, for root alone
        "docker run --rm -it",
        *(["--gpus all"] if facts.machine.gpus else []),
        "--ipc=host",  # Docker's 64 MB of /dev/shm is too little for NCCL, Ray and data loader workers
        '--user "$(id -u):$(id -g)" -v "$PWD":/workspace',
        f"-v {_HUB_CACHE}:/home/trainer/.cache/huggingface {_TAG}",
    ]
    return f"docker build --platform {_PLATFORMS[host_arch(facts)]} -t {_TAG} {context}", " ".join(run)


def _toolkit_image(cuda: str) -> str:
    table = toml.loads((bundled.DOCKER / "toolkits.toml").read_text(encoding="utf-8"))
    # A CUDA newer than the table has at least its first release.
    return str(table["image"].format(release=table["releases"].get(cuda, f"{cuda}.0")))


def _debian_packages(facts: Facts, compiler: str, nvcc: bool) -> Iterator[tuple[str, str]]:
    gpus = facts.machine.gpus or ()
    users = {
        "triton": gpus and "triton" in facts.packages,
        "DeepSpeed": "deepspeed" in facts.packages,
        "nvcc": nvcc,
    }
    if any(users.values()):
        yield compiler, f"the compiler for {', '.join(name for name in users if users[name])}"
    if len(gpus) > 1:
        yield "libibverbs1 ibverbs-providers", "without them NCCL silently leaves InfiniBand for TCP"


def _flash_attn_targets(sms: tuple[str, ...]) -> str:
    """flash-attn's setup.py takes only the first GPU of each generation, whose code runs on the rest."""
    return ";".join(str(sm) for sm in sorted({int(sm) // 10 * 10 for sm in sms}))


def _render(values: Mapping[str, object]) -> str:
    """Lines between `@if NAME` and `@end` are kept if that value is not empty."""
    kept: list[str] = []
    conditions: list[object] = []
    for line in (bundled.DOCKER / "Dockerfile.in").read_text(encoding="utf-8").splitlines():
        if line.startswith("@if "):
            conditions.append(values[line.removeprefix("@if ")])
        elif line == "@end":
            conditions.pop()
        elif all(conditions):
            kept.append(line)
    return _DockerTemplate("\n".join(kept) + "\n").substitute(values)
