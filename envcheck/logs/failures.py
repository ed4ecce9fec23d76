"""The tracebacks and fatal messages of a log, each rank's apart from the others'."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from envcheck.logs.lines import Line

_HEADER = re.compile(r"Traceback \(most recent call last\)|^Traceback:$")
_FRAMES = (
    re.compile(r'File "(?P<path>[^"]+)", line (?P<line>\d+)(?:,? in (?P<function>\S+))?'),
    re.compile(
        r"^(?:File |│ )(?P<path>[~/A-Z][^:]*(?::\\[^:]*)?\.py):(?P<line>\d+)(?:,? in (?P<function>[\w.<>]+))?"
    ),
    re.compile(r"^(?P<path>[~/]\S+\.py) in (?P<function>[\w<>]+|<cell line: \d+>)\((?P<line>)"),  # Colab
    re.compile(r"^File (?P<path><\w+>):(?P<line>\d+), in (?P<function>[\w.]+)"),
    re.compile(r"^(?P<path>Cell In ?\[\d+\]), line (?P<line>\d+)(?P<function>)"),
)
_MARKED_SOURCE = re.compile(r"(?:-+>|│ ❱) *\d+[ │]+(.*?)[ │]*$")  # by IPython and rich
_CHAIN = re.compile(r"(?P<handled>During handling of the above)|The above exception was the direct cause")
_EXCEPTION = re.compile(
    r"\s?(?P<type>(?:[A-Za-z_]\w*\.)*(?:(?:[A-Z]\w*)?(?:Error|Exception|Interrupt)"
    r"|BackendCompilerFailed|GPUTooOldForTriton|TritonMissing"  # torch.compile's
    r"|ArrowInvalid|MissingMandatoryValue)(?:\([\w.]+\))?)(?::|$)"
)
_ANY_EXCEPTION = re.compile(r"(?P<type>(?:[A-Za-z_]\w*\.)*[A-Z]\w*[a-z]\w*)(?::|$)")  # right under a frame
_DEATH = re.compile(
    r"(?:^|\d )(?:Killed|Segmentation fault|Bus error|Floating point exception|Illegal instruction)"
    r"(?:$|\s\s|: 9| \(core)|exitcode *: -(?:4|7|8|9|11)\b|return code = -(?:4|7|8|9|11)\b"
    r"|\*\*\* SIG(?:SEGV|BUS|FPE|ILL)|Caught signal (?:4|7|8|11)\b|Fatal Python error: (?!Abort)"
    r"|oom[-_]kill|OOMKilled|Killed process \d|killed due to memory pressure|exit code:? 137|DUE TO [A-Z]{4}"
)
_FATAL = re.compile(
    r"Assertion `.*failed|what\(\): |LLVM ERROR|(?:^|: )(?:fatal )?error: |nvcc fatal|ptxas fatal"
    r"|^(?:Failed: )?(?:CUDA|Cuda) [Ee]rror|: command not found|bad interpreter"
    r"|^Could not (?:override|append)"
    r"|^Error in call to target|Watchdog caught|\(core dumped\)|failed \(exitcode|exits with return code"
    r"|^A worker died or was killed|Failed to register worker|^ERROR: |[a-z]Error: |NCCL WARN "
    r"|^\*\*\* SIGTERM|Check failed: "
)
# A line that _EXCEPTION, _DEATH or _FATAL matches holds one of these words, which are quicker to look for.
_WORDS = re.compile(
    "rror|RROR|xception|Interrupt|[Kk]ill|fault|exit|SIG|signal|DUE TO|Assert|what|fatal"
    "|not found|interpreter"
    "|Could not|Watchdog|core dumped|died|Failed to|Check failed|Illegal|NCCL WARN|CompilerFailed|Triton"
    "|ArrowInvalid|MissingMandatory"
)
_STEP = re.compile(
    r"""^\{['"](?:loss|reward|train/)|^step:\d+ - """
    r"""|^(?i:(?:global[ _])?step|iter(?:ation)?)[ :=]+\d+.*(?:loss|reward)"""
    r"|^(?:(?:Train|Epoch|Episode|Step)[^|]{0,40})? *\d+%\|[^|]*\| *[1-9]\d*/"
)
_FINISHED = re.compile(r"""['"]train_runtime['"]|^Training completed|Final validation metrics""")
_CAUGHT = re.compile(
    r"Exception ignored|--- Logging error"
    r"|(?i:\b(?:retry|retrying|falling back|fall back|ignoring|skipping)\b)"
    r"|Error during comparison|Error parsing:|will not be enabled"
)
_UNCAUGHT = re.compile(r"^Error executing job with overrides|^Process \S+:$|Unhandled error \(suppress")
_ENTRIES = ("<module>", "_run_module_as_main")
_DIGITS = re.compile(r"\d")
_MESSAGE_LINES = 24
_ERROR_LINES = 400
_DUMPED_FRAMES = 100
_FAILURES = 400  # kept from each end
_REMARK_BYTES = 120_000


class Frame(NamedTuple):
    path: str
    function: str
    line: str = ""


@dataclass
class Error:
    type: str = ""  # empty for a message that is not a Python exception
    frames: list[Frame] = field(default_factory=list)
    trace: list[str] = field(default_factory=list)
    message: list[str] = field(default_factory=list)
    number: int | None = None
    handled: bool = False  # a handler took it, and raised the next
    remarks: Sequence[str] = ()  # the log's lines that belong to no failure

    @property
    def headline(self) -> str:
        return self.message[0].strip() if self.message else ""

    def source_at(self, frame: Frame) -> str:
        """The line of code that the traceback shows for one of its frames, if it shows one."""
        starts = [at for at, line in enumerate(self.trace) if frame.path in line and frame.line in line]
        below = takewhile(lambda line: line[0] == " ", self.trace[starts[-1] + 1 :] if starts else ())
        lines = [line.strip() for line in below]
        marked = [found[1] for line in lines if (found := _MARKED_SOURCE.match(line))]
        return next(iter(marked or lines), "")

    @property
    def text(self) -> str:
        """What signatures are searched in. A terminal may have wrapped the message, so it is also joined."""
        joined = " ".join(" ".join(self.message[:3]).split())
        return "\n".join([*self.trace, *self.message, *([] if joined in self.message else [joined])])


@dataclass
class Failure:
    """One error, or a chain of them."""

    errors: list[Error]
    speaker: str
    level: str
    said_caught: bool = False
    said_fatal: bool = False
    # How many training steps, and how many other lines, the log had shown when it ended.
    steps: int = 0
    remarks: int = 0

    @property
    def text(self) -> str:
        return "\n".join(error.text for error in self.errors)

    @property
    def frames(self) -> list[Frame]:
        return [frame for error in self.errors for frame in error.frames]

    @property
    def from_top_level(self) -> bool:
        """A caught traceback starts at its `try`, and an uncaught one where the program does."""
        starts = (error.frames[0] for error in self.errors if error.frames)
        return any(start.function in _ENTRIES and "-packages/" not in start.path for start in starts)

    @property
    def may_be_uncaught(self) -> bool:
        """Only torch's hook for uncaught exceptions writes `[rankN]:` before a traceback."""
        return (
            self.said_fatal or self.from_top_level or ("[rank" in self.speaker and bool(self.errors[0].type))
        )


@dataclass
class Log:
    failures: list[Failure] = field(default_factory=list)
    opening: list[str] = field(default_factory=list)  # the other lines, each once: the first of them,
    closing: list[str] = field(default_factory=list)  # and the last
    steps: int = 0
    remarks: int = 0
    finished: bool = False  # training came to its end after the last failure began

    @property
    def other_lines(self) -> list[str]:
        return [*self.opening, *self.closing]


@dataclass
class _Speaker:
    """Where one rank is in what it prints."""

    failure: Failure | None = None
    error: Error | None = None  # the one that is being printed
    chained: bool = False
    prefix: str = ""  # one that no pattern knows, learnt from the frames; its digits are zeros
    previous: str = ""
    strays: int = 0  # lines since the last frame that are not indented as a traceback's are


def read_log(lines: Iterable[Line]) -> Log:
    log = Log()
    speakers: dict[str, _Speaker] = {}
    remarks: dict[str, str] = {}
    last_step = ""
    for line in lines:
        if len(speakers) > 10_000:
            speakers.clear()
        speaker = speakers.get(line.speaker) or speakers.setdefault(line.speaker, _Speaker())
        if _STEP.match(line.text):
            step = line.text.partition(" [")[0]  # a bar is redrawn, and drawn by every rank
            if step != last_step:
                log.steps += 1
            last_step = step
            if speaker.error and speaker.error.message:
                speaker.error = None
        elif _take(line, speaker, log) and speaker.failure:
            speaker.failure.steps, speaker.failure.remarks = log.steps, log.remarks
        else:
            log.remarks += 1
            if len(remarks) < 50_000 and "%|" not in line.text:
                remarks.setdefault(_DIGITS.sub("", line.text), line.text)
        log.finished = log.finished or bool(_FINISHED.search(line.text))
        speaker.previous = line.text
    for failure in log.failures:
        failure.errors = [error for error in failure.errors if error.message] or failure.errors
    distinct = list(remarks.values())
    log.opening = list(_up_to(_REMARK_BYTES, distinct))
    log.closing = list(_up_to(_REMARK_BYTES, distinct[len(log.opening) :][::-1]))[::-1]
    other_lines = log.other_lines
    for failure in log.failures:
        for error in failure.errors:
            error.remarks = other_lines
    return log


def _take(line: Line, speaker: _Speaker, log: Log) -> bool:
    """Whether the line belongs to a failure."""
    text, error = line.text, speaker.error
    if speaker.prefix and _DIGITS.sub("0", text[: len(speaker.prefix)]) == speaker.prefix:
        text = text[len(speaker.prefix) :]
    tracing = error is not None and not error.message
    if _HEADER.search(text):
        if not tracing:  # ranks with no prefix print theirs all at once
            _begin(line, speaker, log, chained=bool(error) and "Original" in text)
        return True
    if frame := _frame(text):
        function = (frame["function"] or "").rpartition(".")[2]
        if error and error.headline.startswith("Fatal Python error") and len(error.frames) < _DUMPED_FRAMES:
            # faulthandler prints its frames after the message, the innermost first.
            error.trace.insert(0, text[frame.start() :])
            error.frames.insert(0, Frame(frame["path"], function, frame["line"]))
            return True
        if error is None or not tracing:
            error = _begin(line, speaker, log, chained=error is not None)
        if (lead := text[: frame.start()]).strip():
            speaker.prefix = _DIGITS.sub("0", lead.removesuffix("  "))
        _trace(error, text[frame.start() :], Frame(frame["path"], function, frame["line"]))
        speaker.strays = 0
        return True
    if speaker.failure and (link := _CHAIN.search(text)):
        speaker.failure.errors[-1].handled = bool(link["handled"])
        speaker.error, speaker.chained = None, True
        return True
    telling = _WORDS.search(text)
    raised = _EXCEPTION.match(text) if telling else None
    if error and tracing:
        if raised := raised or (_ANY_EXCEPTION.match(text) if error.frames else None):
            error.type, error.message, error.number = raised["type"], [text], line.number
            return True
        # Ray drops lines that several workers repeat, so a traceback may never end.
        if text[0] not in " │-":
            speaker.strays += 1
        if not (telling and _DEATH.search(text)) and speaker.strays < 8 and len(error.trace) < _ERROR_LINES:
            _trace(error, text if text[0] == " " else f" {text}")  # a paste may have lost the indentation
            return True
    death = telling and _DEATH.search(text)
    continues = error is not None and speaker.failure is not None and line.level == speaker.failure.level
    if raised or death or (telling and not (continues and error and error.type) and _FATAL.search(text)):
        error = _begin(line, speaker, log, chained=bool(raised and continues and error and error.type))
        error.type, error.message = raised["type"] if raised else "", [text]
        if speaker.failure and death and not raised:
            speaker.failure.said_fatal, speaker.failure.said_caught = True, False
        return True
    if error and error.message and continues and len(error.message) < _MESSAGE_LINES:
        error.message.append(text)
        return len(error.message) <= 3  # further lines may as well be the program going on
    speaker.error = None
    return False


def _frame(text: str) -> re.Match[str] | None:
    if ".py" not in text and "File " not in text and "Cell In" not in text:
        return None
    return next(filter(None, (pattern.search(text) for pattern in _FRAMES)), None)


def _trace(error: Error, text: str, frame: Frame | None = None) -> None:
    if frame and len(error.trace) >= _ERROR_LINES - 20:  # the innermost frames say the most
        del error.trace[2:102], error.frames[1:34]
    error.trace.append(text)
    if frame:
        error.frames.append(frame)


def _begin(line: Line, speaker: _Speaker, log: Log, *, chained: bool) -> Error:
    error = Error(number=line.number)
    # Ray prints the frames of a remote error right under the line of the error that wraps it.
    adjoining = speaker.error is not None and len(speaker.error.message) <= 4
    failure = speaker.failure
    if failure and (speaker.chained or (chained and adjoining)) and len(failure.errors) < 20:
        failure.errors.append(error)
    else:
        lead = f"{speaker.previous[:300]}\n{line.text[:300] if 'Traceback' in line.text else ''}"
        caught = line.level in ("DEBUG", "INFO", "WARNING", "WARN") or bool(_CAUGHT.search(lead))
        speaker.failure = Failure([error], line.speaker, line.level, caught, bool(_UNCAUGHT.search(lead)))
        if len(log.failures) == 2 * _FAILURES:
            spare = (at for at in range(_FAILURES, _FAILURES + 100) if not log.failures[at].may_be_uncaught)
            del log.failures[next(spare, _FAILURES + 100)]
        log.failures.append(speaker.failure)
        log.finished = log.finished and caught
    speaker.error, speaker.chained, speaker.strays = error, False, 0
    return error


def _up_to(size: int, lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        size -= len(line)
        if size < 0:
            return
        yield line
