"""A lock's Dockerfile, and the commands that build and run its image."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from envcheck.catalog.builds import host_arch
from envcheck.locking.install_script import quoted, title
from envcheck.locking.steps import Step
from envcheck.locking.system import files_to_install, image_values
from envcheck.locking.templates import render
from envcheck.records.facts import Facts

_TAG = "grpo"
_HUB_CACHE = '"${HF_HOME:-$HOME/.cache/huggingface}"'
_PLATFORMS = {"x86_64": "linux/amd64", "aarch64": "linux/arm64"}
_MOUNTS = (
    "--mount=type=cache,target=/root/.cache/pip",
    "--mount=type=secret,id=pip.conf,target=/etc/pip.conf --mount=type=secret,id=ca",
)
_COPY_CHECKOUT = """
# The checkout, where `docker run` mounts yours. An engine that missed the ignore file stops here.
COPY --chown=1000:1000 . /workspace
RUN test ! -e .git && test ! -e .env && chmod -R a+rX ."""


def dockerfile(facts: Facts, steps: Sequence[Step], root: str | None = None) -> str:
    """The Dockerfile's text.

    `facts` is the locked stack on its target. `root` is the repository's root as seen from the lock folder,
    if a step installs a checkout.
    """
    values = image_values(facts, steps)
    build, run = docker_commands(facts, ".", root)
    return render(
        "Dockerfile",
        values
        | {
            "build": build,
            "run": run,
            "from_lock": "--from=lock " if values["checkouts"] else "",
            "lock_files": " ".join(files_to_install(steps)),
            "installs": "\n".join(_installs(steps, values)),
        },
    )


def docker_commands(facts: Facts, folder: str, root: str | None = None) -> tuple[str, ...]:
    """The shell lines that build the image and run it. `folder` and `root` are paths, not yet quoted."""
    context = shlex.quote(as_argument(folder))
    if root is not None:
        context = f"-f {context}/Dockerfile --build-context lock={context} {quoted(as_argument(root))}"
    run = [
        f"mkdir -p {_HUB_CACHE} &&",  # or Docker makes it, for root alone
        "docker run --rm -it",
        *(["--gpus all"] if facts.machine.gpus else []),
        "--ipc=host",  # Docker's 64 MB of /dev/shm is too little for NCCL, Ray and data loader workers
        '--user "$(id -u):$(id -g)"',
        f"-v {_mounted(root)}:/workspace",
        f"-v {_HUB_CACHE}:/home/trainer/.cache/huggingface {_TAG}",
    ]
    return f"docker build --platform {_PLATFORMS[host_arch(facts)]} -t {_TAG} {context}", " ".join(run)


def as_argument(path: str) -> str:
    """A path that no command takes for an option."""
    return f"./{path}" if path.startswith("-") else path


def _mounted(root: str | None) -> str:
    """An editable install points into /workspace, so what is mounted there must be the repository."""
    return '"$PWD"' if root in (None, ".") else f'"$(cd {quoted(as_argument(str(root)))} && pwd)"'


def _installs(steps: Sequence[Step], values: Mapping[str, object]) -> Iterator[str]:
    """One layer for each run of like steps, so that a change to the code repeats only the last."""
    has_checkout = False
    layers = groupby(enumerate(steps, 1), key=lambda each: (each[1].kind, each[1].compiles_cuda))
    for (kind, compiles), group in layers:
        numbered = dict(group)
        if kind == "checkout" and not has_checkout:
            has_checkout = True
            yield _COPY_CHECKOUT
        lines = list(_MOUNTS)
        command = f"sh /opt/envcheck/install.sh --pip {' '.join(map(str, numbered))}"
        if kind == "git":
            lines.append("--mount=type=secret,id=netrc,target=/root/.netrc")
        if compiles and values["toolkit"]:
            lines.append(
                f"--mount=type=bind,from=toolkit,source=/usr/local/cuda-{values['cuda']},target=/opt/cuda"
            )
            command = f"CUDA_HOME=/opt/cuda {command}"
        lines.append(command)
        yield ""
        yield from (f"# {title(step)}." for step in numbered.values())
        if kind == "wheel" and values["flashinfer_cubin"]:
            yield "# FlashInfer makes links among its cubins as it runs, whoever the user is."
            lines.append(f"&& {values['flashinfer_cubin']}")
        yield "RUN " + " \\\n    ".join(lines)
