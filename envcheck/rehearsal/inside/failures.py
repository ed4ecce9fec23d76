"""Report how a Python process ends. Its exit code may be lost to `| tee` or `|| true`."""

from __future__ import annotations

import atexit
import linecache
import os
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of

from . import events
from .own_files import is_own_file
from .settings import KIT

_TEXT_LIMIT = 30_000
_reported: list[BaseException] = []


def watch() -> None:
    # Unlike sys.excepthook, an audit hook cannot be replaced by rich, wandb or the script.
    sys.addaudithook(_on_audit)
    atexit.register(_on_exit, os.getpid())

    @instead_of(sys, "exit")
    def exit_with_cause(original: Any, code: object = None) -> None:
        if code not in (None, 0) and not _reported and is_own_file(sys._getframe(2).f_code.co_filename):
            _report_exit(code)
        elif code not in (None, 0) and isinstance(handled := sys.exc_info()[1], Exception):
            report(handled)  # as Hydra and Fire end
        original(code)


@after_import("argparse", tested="Python 3.10 to 3.12")
def _report_refused_arguments(argparse: Any) -> None:
    @instead_of(argparse.ArgumentParser, "error")
    def error(original: Any, parser: Any, message: str) -> None:
        _report_exit(f"{parser.prog}: error: {message}")
        original(parser, message)


@after_import("ray.exceptions", tested="Ray 2.47 to 2.61")
def _describe_before_ray_sends_it(module: Any) -> None:
    """A traceback does not survive the way from a worker to the driver, but the notes on an error do."""

    @instead_of(module.RayTaskError, "__init__")
    def init(
        original: Any,
        wrapper: Any,
        function_name: str,
        traceback_str: str,
        cause: Any,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if getattr(cause, "__traceback__", None):
            events.annotate(cause, **_described(cause))
        original(wrapper, function_name, traceback_str, cause, *args, **kwargs)


def report(error: BaseException, **notes: Any) -> None:
    if not any(known is link for known in _reported for link in _causes(error)):
        _reported.append(error)
        events.send("failure", **{**_described(error), **notes})


def any_reported() -> bool:
    return bool(_reported)


def _described(error: BaseException) -> dict[str, Any]:
    chain = list(_causes(error))
    frames = [frame for link in chain for frame in traceback.walk_tb(link.__traceback__)]
    own = [
        (frame.f_code.co_filename, line) for frame, line in frames if is_own_file(frame.f_code.co_filename)
    ]
    # Without the hooks' own frames, the traceback is the one that the real run would print.
    parts = traceback.format_exception(type(error), error, error.__traceback__)
    text = "".join(part for part in parts if not part.startswith(f'  File "{KIT}'))
    described = {
        "errors": [f"{type(link).__name__}: {link}"[:2000] for link in chain],
        "text": text[-_TEXT_LIMIT:],
        "at": own[-1] if own else None,
        "modules": list(dict.fromkeys(str(frame.f_globals.get("__name__")) for frame, _ in frames)),
        "raised_by_hook": bool(frames) and _is_hook_at_work(*frames[-1]),
        "in_shell_line": sys.argv[:1] in (["-c"], ["-"], [""]),
    }
    for link in reversed(chain):
        described.update({name: note for name, note in events.notes_on(link).items() if note is not None})
    return described


def _report_exit(code: object) -> None:
    handled = sys.exc_info()[1]
    if isinstance(handled, Exception) and type(handled).__name__ != "ArgumentError":
        report(handled)
        return
    stack = traceback.extract_stack()
    own = [(frame.filename, frame.lineno) for frame in stack if is_own_file(frame.filename)]
    text = "".join(["Traceback (most recent call last):\n", *stack.format(), f"SystemExit: {code}"])
    report(SystemExit(code), at=own[-1] if own else None, text=text)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then those that it was raised from."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or (None if isinstance(error, LookupError) else error.__context__)


def _is_hook_at_work(frame: FrameType, line: int) -> bool:
    path = frame.f_code.co_filename
    return path.startswith(str(KIT)) and "original" not in linecache.getline(path, line)


def _on_audit(event: str, details: tuple[Any, ...]) -> None:
    if event == "sys.excepthook" and isinstance(details[2], Exception):
        report(details[2].with_traceback(details[3]))


def _on_exit(pid: int) -> None:
    if pid == os.getpid():
        events.send("ended")
