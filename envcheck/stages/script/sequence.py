"""The stages in order, each run in a process and a temporary folder of its own."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable, Iterator, NamedTuple, Sequence

from envcheck.stages.script.devices import REQUIRE_GPU_VARIABLE
from envcheck.stages.script.imports import check_imports
from envcheck.stages.script.kernels import check_all_reduce, check_cuda, check_flash_attn
from envcheck.stages.script.outcome import Result, last_line, without_secrets
from envcheck.stages.script.policy import MODEL_VARIABLE
from envcheck.stages.script.trl_steps import check_grpo_step, check_lora_step, check_zero3_step
from envcheck.stages.script.verl_steps import check_verl_config, check_verl_step
from envcheck.stages.script.vllm_steps import check_vllm_kernels, check_vllm_step, check_vllm_tokenizer
from envcheck.stages.script.worker import OUTPUT_FILE, SCRIPT_FILE, end_of, result_in

# A stage returns what it proved, or raises Failed, Skipped or Absent. Any other exception fails it too.
STAGES: dict[str, Callable[[], str]] = {
    "imports": check_imports,
    "cuda": check_cuda,
    "flash-attn": check_flash_attn,
    "all-reduce": check_all_reduce,
    "vllm-tokenizer": check_vllm_tokenizer,
    "vllm-kernels": check_vllm_kernels,
    "grpo-step": check_grpo_step,
    "lora-step": check_lora_step,
    "zero3-step": check_zero3_step,
    "vllm-step": check_vllm_step,
    "verl-config": check_verl_config,
    "verl-step": check_verl_step,
}
DEFAULT_TIMEOUT = 1200.0  # on its first start, vLLM compiles for minutes
HEARTBEAT = 30.0
FOLDER_PREFIX = "envcheck-verify-"

NO_TELEMETRY = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "WANDB_MODE": "disabled",
    "DO_NOT_TRACK": "1",
}
THIS_MACHINE_ONLY = {
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "RAY_ADDRESS": "local",  # never the user's cluster
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run`, Ray starts its workers in uv's project
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",  # or gloo needs the host's name to resolve
    "no_proxy": "*",
}
WRITTEN_TO = ("TMPDIR", "XDG_CACHE_HOME", "HF_HOME", "HF_DATASETS_CACHE", "TRITON_HOME", "TRITON_CACHE_DIR")
# Inside a cluster job, these would make the step wait for ranks that never come.
NOT_INHERITED = re.compile(
    r"(LOCAL_)?(RANK|WORLD_SIZE)$|(MASTER|ACCELERATE|TORCHELASTIC|OMPI|PMI|MV2|MPI|ENVCHECK_VERIFY)_"
)


class Selection(NamedTuple):
    names: Sequence[str] = ()  # all, if empty
    timeout: float = DEFAULT_TIMEOUT
    require_gpu: bool = False
    model: str | None = None


def run_selection(
    selection: Selection, python: str, script: str, say: Callable[[str], None]
) -> Iterator[tuple[str, Result]]:
    """The result of each stage that the stack has. Raises OSError if `python` cannot be started."""
    names = [name for name in STAGES if name in selection.names or not selection.names]
    if selection.model:
        names.insert(0, "model")
    for number, name in enumerate(names, 1):
        heading, start = f"[{number}/{len(names)}] {name}", time.monotonic()
        say(heading)
        result = run_stage(name, selection, python, script, say)
        if result.status == "absent" and not selection.names:
            say(f"    does not apply: {result.detail}")
            continue
        if result.status == "absent":  # but asked for by name
            result = Result("skipped", f"{result.detail} Not proven: {name}.")
        if result.status == "skipped" and selection.require_gpu:
            result = Result("failed", f"--require-gpu allows no skip. {result.detail}")
        say(f"    {result.status} after {time.monotonic() - start:.0f} s")
        if name == "model" and result.status == "passed":
            folder, result = result.detail, Result("passed", f"The steps train {selection.model}.")
            selection = selection._replace(model=folder)
        elif name == "model":
            yield name, result._replace(detail=f"{result.detail.rstrip('.')}. Not proven: every other stage.")
            return
        yield name, result


def run_stage(
    name: str, selection: Selection, python: str, script: str, say: Callable[[str], None]
) -> Result:
    with tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX) as temporary:
        folder = Path(temporary)
        (folder / SCRIPT_FILE).write_text(script, encoding="utf-8")
        with (folder / OUTPUT_FILE).open("wb") as log:
            process = subprocess.Popen(
                [python, str(folder / SCRIPT_FILE), "--work", name],
                cwd=folder,
                env=stage_variables(selection, python, None if name == "model" else folder),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        with process:
            code = wait_then_kill(process, selection.timeout, folder / OUTPUT_FILE, say)
        output = end_of(folder / OUTPUT_FILE)
        result = result_in(folder, code, selection.timeout, output)
        return result._replace(log=without_secrets(output)) if result.status == "failed" else result


def stage_variables(selection: Selection, python: str, folder: Path | None) -> dict[str, str]:
    """With no folder, the stage keeps the network and the user's caches."""
    variables = {name: value for name, value in os.environ.items() if not NOT_INHERITED.match(name)}
    search = [Path(entry).resolve() for entry in variables.get("PYTHONPATH", "").split(os.pathsep) if entry]
    variables["PYTHONPATH"] = os.pathsep.join(str(entry) for entry in search if entry != Path.cwd())
    # As if the environment were active: FlashInfer and DeepSpeed look for its ninja on PATH.
    variables["PATH"] = f"{Path(python).parent}{os.pathsep}{variables.get('PATH', os.defpath)}"
    variables.update(NO_TELEMETRY, PYTHONUNBUFFERED="1")
    variables[MODEL_VARIABLE] = selection.model or ""
    variables[REQUIRE_GPU_VARIABLE] = "1" if selection.require_gpu else ""
    if folder:
        variables.update(THIS_MACHINE_ONLY, **dict.fromkeys(WRITTEN_TO, str(folder)))
        variables["VLLM_RPC_BASE_PATH"] = "/tmp"  # a socket's path is limited to 107 bytes
    return variables


def wait_then_kill(
    process: subprocess.Popen[bytes], timeout: float, output: Path, say: Callable[[str], None]
) -> int | None:
    """The exit code, or None after a timeout. The process and its children are gone either way."""
    waited = 0.0
    try:
        while timeout - waited > HEARTBEAT:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(HEARTBEAT)
            waited += HEARTBEAT
            say(f"    running for {waited:.0f} s  {last_line(end_of(output))[:80]}".rstrip())
        return process.wait(timeout - waited)
    except subprocess.TimeoutExpired:
        process.terminate()  # makes it write down where it is stuck
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(2)
        return None
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
