"""A log's lines, without the prefixes that launchers and loggers add."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envcheck.logs.printed import printed_lines
from envcheck.logs.stream import Passage

_LONGEST = 2000  # characters kept from each end of a longer line
_TIME = r"(?:\d{4}[-/]\d\d[-/]\d\d[T _])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_LEVEL = r"DEBUG|INFO|WARNING|WARN|ERROR|CRITICAL|FATAL"
_PREFIX = re.compile(
    rf"""
    (?P<speaker>
        \[(?:rank|default)\d+\]:                       # torch
      | \((?:[\w.:<>-]*\ ?pid=\d+|raylet|autoscaler)[^()]{{0,80}}\)   # Ray, vLLM
      | \[\d+,\d+\]<std(?:out|err)>:                   # mpirun
      | \ {{0,3}}\d{{1,4}}:(?=\ |$)                    # srun --label
      | (?:[a-z][\w.-]{{0,60}}|[\d.]{{6,14}})\d:(?=\ |$)   # pdsh, which DeepSpeed uses
      | [a-z][\w.-]{{0,60}}\d\ +\|                     # docker compose
    )\ ?
  | \[{_TIME}(?P<engine>(?:\ [DTEP]{{2}}\d+)*)\]\ ?    # SGLang names its ranks here
  | {_TIME}\ std(?:out|err)\ [FP](?:\ |$)              # containerd and CRI-O
  | {_TIME}(?:\ -\ [\w.]+(?=\ -\ ))?(?:\ -(?=\ [A-Z]{{4}}))?(?:[\ \t]|$)
  | (?P<level>{_LEVEL})(?:\ \d\d-\d\d\ [\d:.]+\ \[?[\w./]+:\d+\]|:[\w.]+:(?!\ )|\ -(?=\ )|\ [\w.]+:\d+\ --)\ ?
  | \[(?P<boxed>{_LEVEL})(?:[|:][\w.:]+)?\]\ ?(?:\[[\w.]+:\d+(?::\w+)?\]\ |{_TIME}\ >>\ )?
  | \[?(?P<letter>[IWEF])\d{{3,4}}\ [\d:.]+\ (?:\d+\ )?[\w./-]+:\d+\]\ ?   # glog
  | >\ (?=\S|\ \ )                                     # quoted in a thread
    """,
    re.VERBOSE,
)
_LETTERS = {"I": "INFO", "W": "WARNING", "E": "ERROR", "F": "FATAL"}
_BAR = re.compile(r"/\d+ \[\d[\d:]*<[^\]]{0,200}\]")
_REPEATED = re.compile(r" ?\[repeated \d+x across cluster\].*")


class Line(NamedTuple):
    number: int | None  # unknown past a part of the log that was left out
    speaker: str  # the rank or process; empty if the line does not say
    level: str
    text: str


def read_lines(passages: Iterable[Passage]) -> Iterator[Line]:
    for passage in passages:
        for number, part in printed_lines(passage.data.decode(errors="replace")):
            if len(part) > 2 * _LONGEST:
                part = f"{part[:_LONGEST]} … {part[-_LONGEST:]}"
            yield from _parsed(None if passage.start else number, part)


def _parsed(number: int | None, text: str) -> Iterator[Line]:
    speaker = ""
    while text:
        own, level, at = "", "", 0
        while found := _PREFIX.match(text, at):
            at = found.end()
            own += (found["speaker"] or found["engine"] or "").strip()
            level = found["level"] or found["boxed"] or _LETTERS.get(found["letter"], level)
        speaker, text = own or speaker, text[at:]
        # A progress bar ends in no newline, so the next message is glued to it.
        bar = _BAR.search(text)
        end = bar.end() if bar else len(text)
        if said := _REPEATED.sub("", text[:end]):
            yield Line(number, speaker, level, said)
        text = text[end:].strip()
