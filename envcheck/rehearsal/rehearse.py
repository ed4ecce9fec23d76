"""One rehearsal: the attempt, what --online fetches for it, and the control."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from envcheck.catalog.rules import Rule
from envcheck.on_cpu.vllm_releases import NEWEST, OLDEST
from envcheck.probe.interpreter import Interpreter
from envcheck.records.facts import Facts
from envcheck.records.findings import Report
from envcheck.rehearsal.attempt import Attempt, attempt
from envcheck.rehearsal.blame import ENGINE_CANNOT_RUN, own_cause
from envcheck.rehearsal.control import control_passes
from envcheck.rehearsal.events import Events
from envcheck.rehearsal.fetch import NotFetched, fetch
from envcheck.rehearsal.log_file import Log
from envcheck.rehearsal.request import Request
from envcheck.rehearsal.verdict import Verdict
from envcheck.versions import within

_MOST_FETCHES = 8


def run_rehearsal(
    request: Request,
    interpreter: Interpreter,
    facts: Callable[[], Facts],
    rules: Sequence[Rule],
    progress: Callable[[str], None],
) -> Report:
    """`facts` is called only if something fails."""
    with closing(Log()) as log:
        progress(f"The log is {log.path}")
        vllm, facts = _vllm_version(interpreter), cache(facts)
        for real_engine in (True, False) if within(vllm, f">={OLDEST}") is not False else (False,):
            request = replace(request, settings=replace(request.settings, real_engine=real_engine))
            tried = _attempt_with_fetches(request, interpreter, log, progress)
            control = cache(
                partial(control_passes, request, interpreter, tried.events.control, log, progress)
            )
            report = Verdict(tried, request.launch.folder, rules, facts, control).report()
            if not (report.undecided and _engine_is_in_the_way(tried.events, vllm, control)):
                break
            progress("vLLM does not run on this CPU, so transformers will generate in its place")
    return replace(report, log=str(log.path))


def _vllm_version(interpreter: Interpreter) -> str | None:
    found = (one for folder in interpreter.sys_path for one in Path(folder).glob("vllm-*.dist-info"))
    return next((one.name.removesuffix(".dist-info").partition("-")[2] for one in found), None)


def _engine_is_in_the_way(events: Events, vllm: str | None, control: Callable[[], bool]) -> bool:
    """In a release that the patches were tested on, a control that fails shows a fault of the stack."""
    if events.control[-1] not in ("colocate", "server") or not events.failures:
        return False
    is_untested = within(vllm, f"<{NEWEST}.99") is not True
    return own_cause(events.failures[0], events) == ENGINE_CANNOT_RUN or (is_untested and not control())


def _attempt_with_fetches(
    request: Request, interpreter: Interpreter, log: Log, progress: Callable[[str], None]
) -> Attempt:
    """Only running tells what a script loads, so with --online it starts again after each fetch."""
    deadline = time.monotonic() + request.timeout
    while True:
        tried = attempt(request, request.launch, interpreter, log, progress, deadline)
        fetched = dict(request.settings.fetched)
        missing = {name: revision for name, revision in tried.events.wanted.items() if name not in fetched}
        if not (request.online and missing and tried.events.failures) or len(fetched) >= _MOST_FETCHES:
            return tried
        for name, revision in missing.items():
            progress(f"Fetching the {name.replace('/', ' ', 1)}")
            try:
                fetched[name] = fetch(request.python, name, revision, max(deadline - time.monotonic(), 1))
            except NotFetched as error:
                tried.events.not_fetched = f"The {name.replace('/', ' ', 1)} could not be fetched: {error}"
        if fetched == request.settings.fetched:
            return tried
        request = replace(request, settings=replace(request.settings, fetched=fetched))
