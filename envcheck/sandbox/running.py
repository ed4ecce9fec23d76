"""A sandbox as envcheck sees it from outside: its output, its exit, and its limits."""

import json
import os
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from envcheck.sandbox import spec
from envcheck.sandbox.processes import Process, descendants
from envcheck.sandbox.refusal import no_sandbox
from envcheck.sandbox.spec import Spec

Reader = Callable[[bytes], None]

_NAMESPACES = ("--user", "--map-root-user", "--mount", "--pid", "--net", "--ipc", "--uts", "--fork")
_FIRST_PROCESS = (
    "import sys; sys.path.append(sys.argv[1]); from envcheck.sandbox.first_process import main; main()"
)


class Running:
    def __init__(self, wanted: Spec, process: subprocess.Popen[bytes], readers: dict[int, Reader]) -> None:
        self.exit_code: int | None = None  # of the command, which may have left others running
        self.started = False
        self.refusal = ""
        self.left_out: list[str] = []
        self._wanted = wanted
        self._process = process
        self._selector = selectors.PollSelector()
        self._status = b""
        for descriptor, reader in readers.items():
            self.follow(descriptor, reader)

    def follow(self, descriptor: int, reader: Reader) -> None:
        self._selector.register(descriptor, selectors.EVENT_READ, reader)

    def read_status(self, data: bytes) -> None:
        *lines, self._status = (self._status + data).split(b"\n")
        for word, _, detail in (os.fsdecode(line).partition(" ") for line in lines):
            if word == spec.STARTED:
                self.started = True
            elif word == spec.EXITED:
                self.exit_code = int(detail)
            elif word == spec.LEFT_OUT:
                self.left_out.append(detail)
            elif word == spec.REFUSED:
                self.refusal = detail

    def wait(self, seconds: float) -> bool:
        """Hand on what arrives within this time. False once every process has ended and all is read."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            ended = self._process.poll() is not None
            ready = self._selector.select(0 if ended else min(left, 0.05))
            for key, _ in ready:
                if data := os.read(key.fd, 2**16):
                    key.data(data)
                else:
                    self._selector.unregister(key.fd)
            if ended and not ready:
                return False
        return True

    def processes(self) -> list[Process]:
        """The command's processes, without unshare and the first process."""
        return descendants(self._process.pid)[1 if self._wanted.isolated else 0 :]

    def passed_limit(self, processes: list[Process]) -> str | None:
        """The limit that these processes are over, in words."""
        if sum(process.threads for process in processes) > self._wanted.threads:
            return f"{self._wanted.threads:,} threads"
        limit = self._wanted.memory_bytes
        # Resident sizes count shared libraries many times, but are far quicker to read.
        if sum(process.resident_bytes for process in processes) > limit and (
            sum(process.own_bytes() for process in processes) > limit
        ):
            return f"{limit / 2**30:.1f} GiB of memory"
        return None

    def stop(self) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:  # it hangs on a dead mount, or the script has stopped it
            for process in descendants(self._process.pid):
                with suppress(OSError):
                    os.kill(process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.wait()


@contextmanager
def start(wanted: Spec, output: Reader, pipes: Mapping[str, Reader]) -> Iterator[Running]:
    """Start the command. On the way out every process of it is ended.

    :param output: Given what the processes write to standard output and standard error.
    :param pipes: For each of the spec's named pipes, what to give its data to.
    :raises InputError: If the host gives no sandbox.
    """
    package_parent = str(Path(__file__).parents[2])
    command = [sys.executable, "-I", "-S", "-B", "-c", _FIRST_PROCESS, package_parent]
    if wanted.isolated:
        unshare = shutil.which("unshare", path=f"{os.defpath}:{os.environ.get('PATH', '')}")
        if unshare is None:
            raise no_sandbox("unshare was not found")
        command = [unshare, *_NAMESPACES, "--kill-child", *command]

    with ExitStack() as stack:
        stage = stack.enter_context(tempfile.TemporaryDirectory(prefix="envcheck-", dir="/tmp"))
        # Open for writing too, so that a pipe does not read as ended between two writers.
        readers = {os.open(path, os.O_RDWR): pipes[path] for path in wanted.pipes}
        status, status_inside = os.pipe()
        for descriptor in (*readers, status):
            stack.callback(os.close, descriptor)
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[status_inside],
            # The script can read this process's variables under /proc, and the user's hold credentials.
            env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
            start_new_session=True,
        )
        os.close(status_inside)
        assert process.stdin and process.stdout
        stack.callback(process.stdout.close)
        running = Running(wanted, process, readers)
        running.follow(status, running.read_status)
        stack.callback(running.stop)

        ids = {"uid": os.getuid(), "gid": os.getgid()}
        request = {"spec": asdict(wanted), "stage": stage, "status": status_inside, **ids}
        with suppress(BrokenPipeError):
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
        while not running.started and running.wait(0.01):
            pass
        if not running.started:
            running.stop()
            raise no_sandbox(running.refusal or process.stdout.read().decode(errors="replace"))
        running.follow(process.stdout.fileno(), output)
        yield running
