"""What the hooks have reported of one attempt. inside/events.py sends it."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

STAGES = ("launch", "data", "model", "rollout", "reward", "update", "evaluate", "save", "exit")
_ALWAYS = ("launch", "data", "model", "update", "exit")

Place = tuple[str, int]


@dataclass(frozen=True)
class Failure:
    """An exception that ended a process, or that a reward function raised."""

    pid: int
    errors: list[str]  # "KeyError: 'answer'", then each that it was raised from
    text: str  # as Python prints it
    stage: str
    at: Place | None = None  # the deepest line of the user's own files
    fallback_at: Place | None = None  # the function that could not be called
    modules: list[str] = field(default_factory=list)  # that the traceback passes through
    context: str = ""
    rule: str | None = None
    ours: str | None = None  # why, where the hook itself knows that it is at fault
    raised_by_hook: bool = False
    in_shell_line: bool = False  # as in `python -c "import flash_attn" || echo`


@dataclass(frozen=True)
class Observed:
    """A fault that a hook saw with no exception."""

    rule: str
    stage: str
    at: Place | None
    values: dict[str, Any]


@dataclass
class Events:
    passed: dict[str, list[str]] = field(default_factory=dict)
    expected: set[str] = field(default_factory=lambda: set(_ALWAYS))
    undecided: dict[str, str] = field(default_factory=dict)  # why, by stage
    stand_ins: list[str] = field(default_factory=list)
    topics: dict[str, set[int]] = field(default_factory=dict)  # of the stand-ins, with the real numbers
    failures: list[Failure] = field(default_factory=list)
    observed: list[Observed] = field(default_factory=list)
    wanted: dict[str, str | None] = field(default_factory=dict)  # from the Hub: each name's revision
    not_fetched: str | None = None  # why --online could not supply one of them
    unpatched: list[str] = field(default_factory=list)
    control: tuple[str, ...] = (
        "none",
        "1",
        "none",
    )  # the arguments of the control that is most like this run
    stopped_early: bool = False  # the hooks ended the run, which had nothing more to show
    entered: list[str] = field(default_factory=list)
    training: set[int] = field(default_factory=set)  # processes
    trained: set[int] = field(default_factory=set)
    ended: set[int] = field(default_factory=set)

    def reader(self, progress: Callable[[str], None]) -> Callable[[bytes], None]:
        unfinished = bytearray()

        def read(data: bytes) -> None:
            *lines, unfinished[:] = (unfinished + data).split(b"\n")
            for line in lines:
                with suppress(ValueError, TypeError, LookupError):  # its sender was ended halfway
                    self._take(progress, **json.loads(line))

        return read

    def is_finished(self) -> bool:
        """Whether there was a trainer, and every one has come to its end."""
        return bool(self.training) and self.training <= self.trained & self.ended

    def _take(self, progress: Callable[[str], None], kind: str, pid: int, **said: Any) -> None:
        match kind:
            case "entered" if said["stage"] not in self.entered:
                self.entered.append(said["stage"])
                progress(f"{said['stage']}: started")
            case "passed":
                if said["stage"] not in self.passed:
                    progress(f"{said['stage']}: {said['detail']}")
                self.passed.setdefault(said["stage"], []).append(said["detail"])
            case "expected":
                self.expected.add(said["stage"])
            case "undecided":
                self.undecided.setdefault(said["stage"], said["why"])
            case "stand_in":
                self.stand_ins.append(said["text"])
                self.topics.setdefault(said["topic"], set()).update(said["numbers"])
            case "failure" if not self.stopped_early:
                said.setdefault("stage", self._stage_of(pid, said["modules"]))
                self.failures.append(Failure(pid, **said))
            case "finding":
                self.observed.append(Observed(**said))
            case "wanted":
                self.wanted[said["name"]] = said["revision"]
            case "unpatched":
                self.unpatched.append(said["why"])
            case "run":
                if self.control != ("verl",):  # each of its workers imports verl again
                    self.control = tuple(map(str, said["control"]))
            case "stopped":
                self.stopped_early = True
            case "training" | "trained" | "ended":
                getattr(self, kind).add(pid)

    def _stage_of(self, pid: int, modules: list[str]) -> str:
        """For a failure in code that no hook surrounds."""
        if pid in self.trained or (self.trained and pid not in self.training):
            return "exit"
        if pid in self.training:
            return "update"
        return "data" if any(module.startswith("datasets.") for module in modules) else "launch"
