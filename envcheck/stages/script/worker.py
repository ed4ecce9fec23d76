"""Inside a stage's process, whose working directory is its temporary folder."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import json
import os
import shutil
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import Callable

from envcheck.stages.script.outcome import Absent, Failed, Result, Skipped, cause_of_death, root_cause

SCRIPT_FILE, RESULT_FILE, OUTPUT_FILE, STACK_FILE = "verify.py", "result.json", "output.log", "stack.log"
LOG_BYTES = 200_000


def work(stage: Callable[[], str]) -> None:
    folder = Path.cwd()
    if os.getpgrp() == os.getpid() and "RANK" not in os.environ:  # a rank ends with its stage's group
        threading.Thread(target=end_with_parent, args=(os.dup(0), folder), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a library that asks a question must not wait for an answer
    gc.set_threshold(100_000)  # at the default, collecting takes a fifth of the time that the imports do
    with (folder / STACK_FILE).open("w") as stack:
        faulthandler.enable(stack, all_threads=False)
        faulthandler.register(signal.SIGTERM, stack, all_threads=False, chain=True)
        try:
            result = Result("passed", stage())
        except Skipped as reason:
            result = Result("skipped", str(reason))
        except Absent as reason:
            result = Result("absent", str(reason))
        except Failed as failure:
            if failure.__cause__:
                traceback.print_exception(None, failure.__cause__, failure.__cause__.__traceback__)
            result = Result("failed", str(failure))
        except Exception as error:
            traceback.print_exc()
            result = Result("failed", root_cause(error))
    (folder / RESULT_FILE).write_text(json.dumps(result))
    sys.stdout.flush()
    os._exit(0)  # a library's threads and exit handlers may never finish


def end_with_parent(lifeline: int, folder: Path) -> None:
    """Clean up after a parent that was killed before it could, which closes the pipe that it gave us."""
    os.read(lifeline, 1)
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)  # by our own id: never a group that someone else leads


def result_in(folder: Path, code: int | None, timeout: float, output: str) -> Result:
    """What work() left there, or why it left nothing."""
    with contextlib.suppress(ValueError):
        return Result(*json.loads(end_of(folder / RESULT_FILE)))
    return Result("failed", cause_of_death(code, timeout, end_of(folder / STACK_FILE), output))


def end_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - LOG_BYTES))
            return file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""
