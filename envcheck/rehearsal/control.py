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
    command = (str(request.python), "-I", "-m", "envcheck_rehearsal.control", *arguments)
    key = " ".join(command)
    if cache.load("control", key):
        return True
    progress("Running envcheck's own control, to tell whose fault this is")
    deadline = time.monotonic() + request.timeout
    events = attempt(request, Launch(command, PACKAGE), interpreter, log, lambda _: None, deadline).events
    passed = events.is_finished() and "update" in events.passed and not events.failures
    if passed:
        cache.store("control", key, True, [*interpreter.sys_path, *PACKAGE.rglob("*.py")])
    return passed
