"""Which of a log's failures ended the run, as against those it survived and those that only followed."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from envcheck.logs.failures import Error, Failure, Log
from envcheck.logs.frames import packages_in

# What a launcher, a parent or a peer says once something else has gone wrong.
_AFTERMATH = re.compile(
    r"ChildFailedError|CalledProcessError|ProcessRaisedException|SignalException|KeyboardInterrupt|SIGTERM"
    r"|RayTaskError|Actor(?:Died|Unavailable)Error|RayActorError|WorkerCrashedError|^A worker died"
    r"|Engine(?:Core)?Dead|Engine core init|WorkerProc init|Engine process failed|Worker (?:proc )?\S* ?died"
    r"|Failed to import \S+ because|Could not import module|Error building extension"
    r"|Caught \w+ in (?:Data|replica)"
    r"|Watchdog caught|watchdog thread terminated(?!.*CUDA error)|communicator was aborted"
    r"|remote process exit"
    r"|Connection (?:closed|reset) by|BrokenPipe|Broken pipe|EOFError|failed to recv"
    r"|Failed to recv|Socket Timeout"
    r"|DistStoreError|is setting up NCCL communicator|RendezvousConnectionError|CancelledError"
    r"|RemoteDisconnected"
    r"|DataLoader worker .* exited unexpectedly|BrokenProcessPool|Aborted +\(core"
    r"|failed \(exitcode: (?!-(?:[4789]|11)\b)"
    r"|exits with return code = (?!-(?:[4789]|11)\b)"
    r"|s(?:run|lurmstepd): error: (?!.*(?:oom|Out Of Memory|DUE TO|Killed))"
)
_STEPS_THAT_SHOW_LIFE = 3
_LINES_THAT_SHOW_LIFE = 12


class Suspects(NamedTuple):
    fatal: Sequence[Failure]  # the first is the likeliest origin
    survived: Sequence[Failure]  # the log goes on after these, though nothing says that they were caught
    aftermath: Sequence[Failure]


def suspects(log: Log) -> Suspects:
    if log.finished:
        return Suspects((), (), ())
    whole = (failure for failure in log.failures if failure.errors[0].message)
    shown = [failure for failure in whole if not failure.said_caught or is_uncaught(failure)]
    own = [failure for failure in shown if not is_aftermath(failure)]
    outlived = [failure for failure in own if log.steps - failure.steps >= _STEPS_THAT_SHOW_LIFE]
    # A `try` that has caught an error before has caught the last one too.
    handlers = {failure.frames[0] for failure in outlived if failure.frames and not is_uncaught(failure)}
    last = [
        failure
        for failure in own
        if log.steps - failure.steps < _STEPS_THAT_SHOW_LIFE
        and (is_uncaught(failure) or handlers.isdisjoint(failure.frames[:1]))
    ]
    sure = next((failure for failure in last if is_uncaught(failure)), None)
    if sure:
        last = [
            each for each in last if is_uncaught(each) or sure.remarks - each.remarks < _LINES_THAT_SHOW_LIFE
        ]
    # Other ranks can go on for a while. A log that was appended to has the failure that counts at its end.
    fatal = [*filter(is_uncaught, own), *last] if all(map(is_vague, last)) else last
    chosen = set(map(id, fatal))
    return Suspects(
        _distinct(fatal),
        _distinct(failure for failure in reversed(own) if id(failure) not in chosen),
        _distinct(filter(is_aftermath, shown)),
    )


def is_aftermath(failure: Failure) -> bool:
    return all(is_wrapper(error) or error.handled for error in failure.errors) and not any(
        error.handled and error.type.endswith(("MemoryError", "ImportError")) for error in failure.errors
    )


def is_wrapper(error: Error) -> bool:
    return _AFTERMATH.search(error.headline[:400]) is not None


def is_vague(failure: Failure) -> bool:
    """A line that calls itself an error, as many harmless ones do."""
    return not failure.said_fatal and not any(error.type for error in failure.errors)


def is_uncaught(failure: Failure) -> bool:
    frames = failure.frames
    # Code that the policy wrote, run for its reward, also fails at its top level; but in no library of ours.
    if frames and frames[0].path.startswith(("<", "/tmp/")) and not packages_in(frames):
        return "[rank" in failure.speaker
    # vLLM's engine logs what kills it.
    return failure.may_be_uncaught or (failure.level == "ERROR" and "vllm" in packages_in(frames[:1]))


def ranked_errors(failure: Failure) -> list[Error]:
    """A chain's errors, the one that says most first."""
    return sorted(failure.errors, key=lambda error: (is_wrapper(error), error.handled))


def _distinct(failures: Iterable[Failure]) -> list[Failure]:
    """Every rank prints the same failure. The first copy that has frames stands for them all."""
    best: dict[str, Failure] = {}
    for failure in failures:
        key = re.sub(r"\d+", "", ranked_errors(failure)[0].headline[:200])
        if key not in best or (failure.frames and not best[key].frames):
            best[key] = failure
    return list(best.values())
