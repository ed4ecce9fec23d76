"""Ask another program, which may be missing, crash or never return."""

import contextlib
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO


@dataclass(frozen=True)
class Answer:
    stdout: str = ""
    failure: str | None = None  # completes "it ..."; holds no path, since it may enter a snapshot
    timed_out: bool = False


def run(command: Sequence[str], timeout: float) -> Answer:
    with start(command, timeout) as answer:
        return answer()


@contextlib.contextmanager
def start(command: Sequence[str], timeout: float) -> Iterator[Callable[[], Answer]]:
    """Yields a function that waits for the answer. The program is ended when the block is left."""
    # A file, not a pipe: a process stuck in the driver cannot be killed and would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL
            )
        except OSError as error:
            refusal = Answer(failure=f"cannot be started ({error.strerror})")
            yield lambda: refusal
            return
        try:
            yield lambda: _wait(process, output, timeout)
        finally:
            process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)


def _wait(process: "subprocess.Popen[bytes]", output: IO[bytes], timeout: float) -> Answer:
    deadline = time.monotonic() + timeout
    # Popen.wait doubles its sleep, and so can wait twice as long as a quick child runs.
    while (code := process.poll()) is None and time.monotonic() < deadline:
        time.sleep(0.001)
    process.kill()
    output.seek(0)
    stdout = output.read(2**20).decode(errors="replace")
    if code is None:
        return Answer(stdout, f"did not answer in {timeout:g} s", timed_out=True)
    if code < 0:
        return Answer(stdout, f"was killed by signal {-code}")
    return Answer(stdout, f"exited with status {code}" if code else None)
