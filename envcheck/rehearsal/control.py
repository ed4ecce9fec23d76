"""Run envcheck's own small project under the same hooks, to tell whose fault a failure is."""

import time
from collections.abc import Callable, Sequence

from envcheck import cache
from envcheck.probe.interpreter import Interpreter
from envcheck.rehearsal.attempt import attempt
from envcheck.rehearsal.inside.settings import PACKAGE
from envcheck.rehearsal.log_file import Log
from envcheck.rehearsal.request import Launch, Request


def control_passes(
    request: Request,
    interpreter: Interpreter,
    arguments: Sequence[str],
    log: Log,
    progress: Callable[[str], None],
) -> bool:
    """A pass is remembered until a package is installed or removed, or the hooks change."""
    command = (str(request.python), "-m", "envcheck_rehearsal.control", *arguments)
    key = " ".join([*command, str(request.launch.folder)])
    if cache.load("control", key):
        return True
    progress("Running envcheck's own control, to tell whose fault this is")
    deadline = time.monotonic() + request.timeout
    events = attempt(
        request, Launch(command, request.launch.folder), interpreter, log, lambda _: None, deadline
    ).events
    last = "reward" if list(arguments) == ["verl-data"] else "update"
    passed = (events.is_finished() or events.stopped_early) and last in events.passed and not events.failures
    if passed:
        cache.store(
            "control",
            key,
            True,
            [*interpreter.sys_path, *PACKAGE.rglob("*.py"), *PACKAGE.parents[1].glob("on_cpu/*.py")],
        )
    return passed
