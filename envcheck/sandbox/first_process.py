"""The sandbox's first process. It starts the command, and nothing outlives it.

Its standard input carries the request as one line, and is then held open by envcheck. However envcheck ends,
the pipe closes, and this process ends all the others.
"""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from envcheck.sandbox import kernel, spec
from envcheck.sandbox.file_system import Root
from envcheck.sandbox.processes import descendants
from envcheck.sandbox.spec import Spec


def main() -> None:
    request = json.loads(sys.stdin.readline())
    wanted = Spec(**request["spec"])

    def say(word: str, detail: object = "") -> None:
        os.write(request["status"], os.fsencode(f"{word} {detail}\n"))

    # A script's `pkill python` or `kill 0` must not end the process that cleans up after it.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        if wanted.isolated:
            root = Root(Path(request["stage"]), wanted)
            root.enter()
            for folder in root.left_out:
                say(spec.LEFT_OUT, folder)
            kernel.raise_loopback()
            socket.sethostname("localhost")  # the one name that resolves with no network
        else:
            kernel.adopt_orphans()
        _write(wanted.files)
        command = _start(wanted, request["uid"], request["gid"])
    except (OSError, subprocess.SubprocessError) as error:
        say(spec.REFUSED, error)
        _end(wanted)
    say(spec.STARTED)
    threading.Thread(target=_end_with_input, args=(wanted,), daemon=True).start()

    with suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == command.pid:
                say(spec.EXITED, os.waitstatus_to_exitcode(status))
    _end(wanted)


def _write(files: dict[str, str]) -> None:
    for path, text in files.items():
        with suppress(OSError):  # a folder that the user cannot write
            Path(path).write_text(text, encoding="utf-8")


def _start(wanted: Spec, uid: int, gid: int) -> subprocess.Popen[bytes]:
    def confine() -> None:
        # The host adds up the processes' memory a few times a second. This stops one huge allocation.
        _lower_limit(resource.RLIMIT_DATA, 2 * wanted.memory_bytes)
        _lower_limit(resource.RLIMIT_CORE, 0)
        Path("/proc/self/oom_score_adj").write_text("1000")
        if wanted.isolated:
            kernel.become(uid, gid)
            _lower_limit(resource.RLIMIT_NPROC, 2 * wanted.threads)

    return subprocess.Popen(
        wanted.command,
        cwd=wanted.folder,
        env=wanted.variables,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=confine,
    )


def _lower_limit(kind: int, value: int) -> None:
    _, hard = resource.getrlimit(kind)
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(kind, (value, value))


def _end_with_input(wanted: Spec) -> None:
    os.read(sys.stdin.fileno(), 1)
    _end(wanted)


def _end(wanted: Spec) -> NoReturn:
    # When the first process of a PID namespace ends, the kernel ends the rest and drops the layer.
    if not wanted.isolated:
        while left := descendants(os.getpid()):
            for process in left:
                with suppress(OSError):
                    os.kill(process.pid, signal.SIGKILL)
            time.sleep(0.02)
        for path in wanted.files:
            with suppress(OSError):
                Path(path).unlink()
    os._exit(0)
