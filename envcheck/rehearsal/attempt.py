"""Run a command in the sandbox with the hooks, until it ends or has to be stopped."""

import shlex
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from envcheck.probe.interpreter import Interpreter
from envcheck.rehearsal.events import Events
from envcheck.rehearsal.kit import Kit
from envcheck.rehearsal.log_file import Log
from envcheck.rehearsal.request import Launch, Request
from envcheck.rehearsal.surroundings import sandbox_for, search_path
from envcheck.sandbox.processes import Process
from envcheck.sandbox.running import Running, start

_IDLE_SECONDS = 90  # with no process at work, the run hangs
_GRACE_SECONDS = 10  # for the script to end by itself once its trainer has failed
_RAYLET_SECONDS = 30  # for a driver to end by itself once its Ray has gone
_MOST_FAILURES = 12  # a script that retries for ever


@dataclass(frozen=True)
class Attempt:
    events: Events
    exit_code: int | None  # of the script; None if it was stopped
    stopped: str | None  # why, as a sentence, if that leaves the outcome open
    tail: str  # the end of its output
    shell_messages: tuple[str, ...]


def attempt(
    request: Request,
    launch: Launch,
    interpreter: Interpreter,
    log: Log,
    progress: Callable[[str], None],
    deadline: float,
) -> Attempt:
    events = Events()
    log.begin(shlex.join(launch.command))
    with tempfile.TemporaryDirectory(prefix="envcheck_", dir="/tmp") as folder:
        kit = Kit(Path(folder))
        kit.write(request.python, search_path(request.python), request.settings)
        sandbox = sandbox_for(request, launch, interpreter, kit)
        with start(sandbox, log.add, {str(kit.events): events.reader(progress)}) as running:
            stopped = _Watch(running, events, kit, deadline, request.timeout).until_the_end()
            running.stop()
            running.wait(1)  # for the last of its output
    log.flush()
    events.stand_ins += [
        f"{folder} showed as empty, since it takes no overlay." for folder in running.left_out
    ]
    return Attempt(events, running.exit_code, stopped, "\n".join(log.tail), tuple(log.shell_messages))


class _Watch:
    def __init__(self, running: Running, events: Events, kit: Kit, deadline: float, timeout: float) -> None:
        self._running, self._events, self._kit = running, events, kit
        self._deadline, self._timeout = deadline, timeout
        self._busy_at = time.monotonic()
        self._cpu_seconds = 0.0
        self._failed_at: float | None = None
        self._raylet_seen_at: float | None = None
        self._hooked: set[int] = set()
        self._suspected: set[int] = set()

    def until_the_end(self) -> str | None:
        while self._running.wait(0.25):
            if self._has_nothing_more_to_show():
                return None
            if reason := self._reason_to_stop(self._running.processes()):
                return reason
        return None

    def _has_nothing_more_to_show(self) -> bool:
        events = self._events
        if events.stopped_early:
            return True
        fatal = [failure for failure in events.failures if failure.rule is None]
        if self._failed_at is None and any(failure.pid in events.training for failure in fatal):
            self._failed_at = time.monotonic()
        if self._failed_at is not None and time.monotonic() > self._failed_at + _GRACE_SECONDS:
            return True
        # A script may leave its trainer running in the background, or leave a monitor running for ever.
        script_ended = self._running.exit_code is not None
        return len(fatal) > _MOST_FAILURES or (script_ended and (events.is_finished() or bool(fatal)))

    def _reason_to_stop(self, processes: list[Process]) -> str | None:
        now = time.monotonic()
        if now > self._deadline:
            return f"It was stopped after {self._timeout:g} seconds. --timeout allows more."
        if limit := self._running.passed_limit(processes):
            return f"It was stopped at the sandbox's limit of {limit}."
        if any(map(self._lacks_hooks, processes)):
            return (
                "A Python process loaded torch without envcheck's hooks, and was stopped before it could "
                "load real weights. Pass the environment that the script uses with --python."
            )
        if self._has_lost_ray(processes, now):
            return "Ray's raylet died, as it can on a busy machine, and the run would wait for it. Try again."
        cpu_seconds = sum(process.cpu_seconds for process in processes)
        if abs(cpu_seconds - self._cpu_seconds) > 1 or any(process.working for process in processes):
            self._busy_at, self._cpu_seconds = now, cpu_seconds
        if now > self._busy_at + _IDLE_SECONDS:
            return f"Every process waited for {_IDLE_SECONDS} seconds, perhaps for a node or a server."
        return None

    def _has_lost_ray(self, processes: list[Process], now: float) -> bool:
        if any(process.read("comm") == "raylet\n" for process in processes):
            self._raylet_seen_at = now
        is_needed = bool(self._events.training - self._events.trained) or self._events.control == (
            "verl-data",
        )
        return is_needed and self._raylet_seen_at is not None and now > self._raylet_seen_at + _RAYLET_SECONDS

    def _lacks_hooks(self, process: Process) -> bool:
        if process.pid in self._hooked:
            return False
        mapped = process.read("maps")
        if self._kit.marker.name in mapped:
            self._hooked.add(process.pid)
            return False
        # The list may be read while a process starts another program or ends, so one sighting is not enough.
        was_suspected = process.pid in self._suspected
        if "libtorch_python" in mapped:
            self._suspected.add(process.pid)
        return was_suspected and "libtorch_python" in mapped
