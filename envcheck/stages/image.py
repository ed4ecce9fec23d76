"""Build a lock folder's image with docker or podman, and run the stages inside it."""

import json
import os
import shutil
import subprocess
import tempfile
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from envcheck.errors import InputError
from envcheck.stages.script.outcome import Result, without_secrets
from envcheck.stages.script.sequence import Selection

Progress = Callable[[str], None]

_GPU_FLAGS = {
    "docker": ("--gpus=all",),
    "podman": ("--device=nvidia.com/gpu=all", "--security-opt=label=disable"),
}
_PIP_OPTIONS = {"PIP_INDEX_URL": "index-url", "PIP_EXTRA_INDEX_URL": "extra-index-url"}
_LOG_LINES = 2000


def find_engine() -> str:
    """The first that answers, since a docker client is often installed where no daemon runs."""
    refusals = []
    for engine in filter(shutil.which, _GPU_FLAGS):
        try:
            done = subprocess.run(
                [engine, "info"], capture_output=True, errors="replace", timeout=60, check=False
            )
        except (OSError, subprocess.TimeoutExpired):
            refusals.append(f"`{engine} info` did not answer")
            continue
        if done.returncode == 0:
            return engine
        refusals.append(f"`{engine} info` failed: {_ending(done.stderr.splitlines(), 1)}")
    raise InputError(f"--image needs docker or podman, and {'; '.join(refusals) or 'neither is on PATH'}")


def context_arguments(engine: str, folder: Path, root: Path | None) -> list[str]:
    """What to build from. `root` is the repository's, if the lock installs a checkout."""
    folder = folder.absolute()
    if root is None:
        return [str(folder)]
    # Not every release of podman and buildah looks for it beside the Dockerfile.
    ignore = [] if engine == "docker" else [f"--ignorefile={folder}/Dockerfile.dockerignore"]
    return [*ignore, f"--file={folder}/Dockerfile", f"--build-context=lock={folder}", str(root)]


def build_image(engine: str, folder: Path, root: Path | None, tag: str, progress: Progress) -> Result:
    context = context_arguments(engine, folder, root)
    log: deque[str] = deque(maxlen=_LOG_LINES)
    with tempfile.TemporaryDirectory() as private:
        command = [engine, "build", *_pip_secrets(Path(private)), "--tag", tag, *context]
        if follow(command, log, progress):
            return Result(
                "failed", f"{engine} could not build the image:\n{_ending(log, 12)}", "\n".join(log)
            )
    return Result("passed", f"{engine} built {tag}, which `{engine} rmi` removes.")


def run_in_image(
    engine: str, tag: str, selection: Selection, gpus: bool, progress: Progress
) -> dict[str, Result]:
    """By the image's own verify.py, which is what its users will run."""
    container = f"envcheck-verify-{uuid.uuid4().hex[:12]}"
    flags = ["--rm", f"--name={container}", "--ipc=host", *(_GPU_FLAGS[engine] if gpus else ())]
    options = ["--json", f"--timeout={selection.timeout}", *(f"--stage={name}" for name in selection.names)]
    inherited = ["CUDA_VISIBLE_DEVICES"]
    if selection.require_gpu:
        options.append("--require-gpu")
    if selection.model and Path(selection.model).is_absolute():
        flags.append(f"--volume={selection.model}:/model:ro")
        options.append("--model=/model")
    elif selection.model:
        inherited += ["HF_TOKEN", "HF_ENDPOINT"]
        options.append(f"--model={selection.model}")
    flags += [f"--env={name}" for name in inherited if name in os.environ]  # by name, so `ps` shows no token

    command = [engine, "run", *flags, tag, "python", "/opt/envcheck/verify.py", *options]
    log: deque[str] = deque(maxlen=_LOG_LINES)
    with tempfile.TemporaryFile() as stdout:
        try:
            code = follow(command, log, progress, stdout)
        except BaseException:  # the container outlives a client that is interrupted
            with suppress(OSError, subprocess.TimeoutExpired):
                subprocess.run(
                    [engine, "rm", "--force", container], capture_output=True, timeout=60, check=False
                )
            raise
        stdout.seek(0)
        results = _results(stdout)
    if not results or code != any(result.status == "failed" for result in results.values()):
        detail = f"The container exited with code {code} before its stages were done:\n{_ending(log, 6)}"
        results["container"] = Result("failed", detail, "\n".join(log))
    return results


def _results(lines: Iterable[bytes]) -> dict[str, Result]:
    results = {}
    for line in lines:
        with suppress(ValueError, TypeError, KeyError):  # another base's entry point may print a banner
            fields = json.loads(line)
            results[fields["name"]] = Result(fields["status"], fields["detail"], fields["log"])
    return results


def _pip_secrets(private: Path) -> list[str]:
    """The user's index and CA bundle, as the build secrets that the Dockerfile takes."""
    settings = {option: os.environ[name] for name, option in _PIP_OPTIONS.items() if os.environ.get(name)}
    flags = []
    if Path(os.environ.get("PIP_CERT", "")).is_file():
        shutil.copyfile(os.environ["PIP_CERT"], private / "ca")
        flags.append(f"--secret=id=ca,src={private / 'ca'}")
        settings["cert"] = "/run/secrets/ca"
    if settings:
        lines = (f"{option} = {' '.join(value.split())}\n" for option, value in settings.items())
        (private / "pip.conf").write_text("".join(["[global]\n", *lines]), encoding="utf-8")
        flags.append(f"--secret=id=pip.conf,src={private / 'pip.conf'}")
    return flags


def follow(
    command: Sequence[str],
    log: deque[str],
    progress: Progress,
    stdout: IO[bytes] | None = None,
    *,
    cwd: Path | None = None,
    variables: Mapping[str, str] | None = None,
) -> int:
    """Show and log its lines as they come, but for those sent to `stdout`. Returns the exit code."""
    with subprocess.Popen(
        command,
        cwd=cwd,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=stdout or subprocess.PIPE,
        stderr=subprocess.PIPE if stdout else subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            for line in process.stdout or process.stderr or ():
                log.append(without_secrets(line.rstrip()))
                progress(log[-1][:200])
        except BaseException:
            process.terminate()
            raise
    return process.returncode


def _ending(lines: Sequence[str], count: int) -> str:
    return without_secrets("\n".join([line[:300] for line in lines if line.strip()][-count:]))
