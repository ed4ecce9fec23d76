"""What the hooks tell envcheck: one line of JSON for each event, through a named pipe."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .settings import KIT

_said: set[str] = set()


def send(kind: str, **fields: object) -> None:
    """Each process says a thing once."""
    line = json.dumps({"kind": kind, "pid": os.getpid(), **fields}, default=str) + "\n"
    if line in _said:
        return
    _said.add(line)
    with (KIT / "events").open("w") as pipe:
        fcntl.flock(pipe, fcntl.LOCK_EX)  # a long line would mix with another process's
        pipe.write(line)


def passed(stage: str, detail: str) -> None:
    send("passed", stage=stage, detail=detail)


def expected(stage: str) -> None:
    """The run has this stage, so it is not rehearsed until the stage has passed."""
    send("expected", stage=stage)


def stand_in(text: str, *, topic: str = "", numbers: list[int] | None = None) -> None:
    """Something was replaced or made small.

    A failure is not laid on the user if it bears on the `topic` (see blame.py), or quotes one of the real
    `numbers` that were made small.
    """
    send("stand_in", text=text, topic=topic, numbers=numbers or [])


def undecided(stage: str, why: str) -> None:
    send("undecided", stage=stage, why=why)


def finding(rule: str, stage: str, at: tuple[str, int] | None = None, **values: object) -> None:
    """`values` fill the fields of the rule's wording."""
    send("finding", rule=rule, stage=stage, at=at, values=values)


def annotate(error: BaseException, **notes: Any) -> None:
    """Add to what a failure's event will say. The innermost note of a kind stands, but contexts add up."""
    earlier = notes_on(error)
    if notes.get("context", "") not in earlier.get("context", notes.get("context", "")):
        earlier["context"] += f" {notes['context']}"
    with suppress(AttributeError):
        vars(error)["envcheck_notes"] = {**notes, **earlier}
    # Ray sends on only the error that it had wrapped.
    if isinstance(inner := vars(error).get("cause"), BaseException):
        vars(inner)["envcheck_notes"] = {**notes, **earlier}


def notes_on(error: BaseException) -> dict[str, Any]:
    """With those on the error that Ray has wrapped in this one."""
    inner = vars(error).get("cause")
    return {
        **vars(error).get("envcheck_notes", {}),
        **(notes_on(inner) if isinstance(inner, BaseException) else {}),
    }


@contextmanager
def during(stage: str, *, whole: bool = False) -> Iterator[None]:
    """A failure in here, unless the script handles it, belongs to this stage or to one inside it.

    With `whole` it belongs to this one, as the rollouts and rewards of an evaluation do.
    """
    send("entered", stage=stage)
    try:
        yield
    except Exception as error:
        inner: Any = error
        while whole and isinstance(inner, BaseException):
            vars(inner).get("envcheck_notes", {}).pop("stage", None)
            inner = vars(inner).get("cause")
        annotate(error, stage=stage)
        raise
