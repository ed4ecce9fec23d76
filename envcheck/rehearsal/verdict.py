"""An attempt as a report: the user's faults, what is undecided, and each stage's status."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from envcheck.catalog.rules import Rule
from envcheck.diagnose import diagnose
from envcheck.diagnose.findings import reported
from envcheck.logs.cause import explain_text
from envcheck.records.facts import Facts
from envcheck.records.findings import Finding, Report, Stage, by_severity
from envcheck.records.run import Location
from envcheck.rehearsal.attempt import Attempt
from envcheck.rehearsal.blame import cause_in_text, own_cause
from envcheck.rehearsal.events import STAGES, Failure
from envcheck.rehearsal.places import located
from envcheck.rehearsal.shell_errors import shell_errors

_CHECKS_ON_SIZES = ("run.verl.batches.", "run.verl.workers.", "run.placement.")
_NO_TRAINER = "The script ended without starting a trainer that a rehearsal knows."


@dataclass
class Verdict:
    attempt: Attempt
    folder: Path
    rules: Sequence[Rule]
    facts: Callable[[], Facts]  # called only if something failed
    control_passes: Callable[[], bool]
    findings: list[Finding] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # the cause, by stage
    open_questions: dict[str, str] = field(default_factory=dict)
    stand_ins: list[str] = field(default_factory=list)

    def report(self) -> Report:
        events = self.attempt.events
        self._judge_observations()
        self._judge_shell()
        self._judge_failures()
        self._judge_real_sizes()
        for stage, why in events.undecided.items():
            self._leave_open(stage, why)
        if not (self.failed or self.open_questions):
            self._judge_ending()
        return Report(
            by_severity(self.findings),
            stages=tuple(map(self._stage, STAGES)),
            stand_ins=tuple(dict.fromkeys([*events.stand_ins, *self.stand_ins])),
            undecided=bool(self.open_questions) and not self.failed,
        )

    def _add(self, stage: str, findings: Sequence[Finding]) -> None:
        self.findings += findings
        for finding in findings:
            if finding.severity == "error":
                self.failed.setdefault(stage, finding.title)

    def _leave_open(self, stage: str, why: str, failure: Failure | None = None) -> None:
        self.open_questions.setdefault(stage, why)
        location, excerpt = self._quote(failure) if failure else (None, None)
        self.findings += reported(
            "rehearsal-undecided", self.rules, location=location, excerpt=excerpt, stage=stage, why=why
        )

    def _judge_observations(self) -> None:
        seen = set()
        for one in self.attempt.events.observed:
            if (one.rule, one.values.get("name")) in seen:  # each rank reports it
                continue
            seen.add((one.rule, one.values.get("name")))
            location, source = located(one.at, self.folder)
            found = reported(one.rule, self.rules, location=location, excerpt=source or None, **one.values)
            if one.stage == "update" and not self.control_passes():
                self._leave_open(one.stage, "The update went wrong, and so does that of envcheck's control.")
            else:
                self._add(one.stage, found)

    def _judge_real_sizes(self) -> None:
        """Some checks lie in workers that ran at small sizes. doctor's rules make them at the real ones."""
        if "sizes" in self.attempt.events.topics and not self.failed:
            rules = [rule for rule in self.rules if (rule.check or "").startswith(_CHECKS_ON_SIZES)]
            found = diagnose(self.facts(), rules).findings
            self._add("launch", [finding for finding in found if finding.severity == "error"])

    def _judge_shell(self) -> None:
        events = self.attempt.events
        went_through = events.is_finished() and self.attempt.exit_code == 0
        for error in shell_errors(self.attempt.shell_messages):
            stage = "exit" if events.trained and error.variant != "continuation" else "launch"
            place = (error.location.file, error.location.line or 1) if error.location else None
            location, source = located(place, self.folder)
            ours = (
                None
                if error.variant in ("line-ends", "continuation")
                else cause_in_text(error.message, events)
            )
            # With no failure in Python, a missing file is what ended the script.
            is_fatal = error.variant == "file" and not (
                went_through or events.failures or self.attempt.stopped
            )
            if ours and not went_through:
                self._leave_open(stage, f"{error.message}. {ours}")
            elif not ours:
                variant = "fatal-file" if is_fatal else error.variant
                found = reported(
                    "script-error",
                    self.rules,
                    variant=variant,
                    location=location,
                    excerpt=source or None,
                    message=error.message,
                )
                self._add(stage, found)

    def _judge_failures(self) -> None:
        events = self.attempt.events
        # What fails once the weights are not finite follows from that.
        has_ended = "update" in self.failed
        for failure in events.failures:
            ours = own_cause(failure, events)
            is_aside = failure.pid not in events.training and events.is_finished()
            if is_aside and (failure.in_shell_line or (ours and failure.stage != "exit")):
                self.stand_ins.append(f"The script went on after this: {failure.errors[0].splitlines()[0]}")
            elif failure.rule or not has_ended:
                # The failures after the first follow from it, as the other ranks' do.
                has_ended |= not failure.rule
                self._judge(failure, ours)

    def _judge(self, failure: Failure, ours: str | None) -> None:
        events = self.attempt.events
        if ours or (events.unpatched and not failure.rule):
            self._leave_open(failure.stage, ours or events.unpatched[0], failure)
            return
        finding, is_known = self._explained(failure)
        # The control cannot pass in a broken environment, which is a fault all the same.
        last_frame = failure.text.rpartition("\n  File ")[2]
        breaks_import = failure.errors[0].startswith(("ImportError", "ModuleNotFoundError")) or (
            is_known and not events.training and ("<module>" in last_frame or "engine" in events.topics)
        )
        if breaks_import or (failure.rule and events.is_finished()) or self.control_passes():
            self._add(failure.stage, [finding])
        else:
            why = "envcheck's own control run fails here too, so the fault may not be the script's."
            self._leave_open(failure.stage, why, failure)

    def _explained(self, failure: Failure) -> tuple[Finding, bool]:
        """The finding, and whether `explain` knows the cause."""
        location, excerpt = self._quote(failure)
        error = failure.errors[0].splitlines()[0][:160]
        known = next(iter(explain_text(failure.text, self.facts(), self.rules).findings), None)
        if failure.rule is None and known and known.severity != "note":
            detail = f"{known.detail} {failure.context}".strip()
            finding = replace(known, severity="error", evidence="run", detail=detail)
            return replace(finding, location=location, excerpt=excerpt), True
        rule = failure.rule or "rehearsal-failed"
        (finding,) = reported(rule, self.rules, stage=failure.stage, error=error, context=failure.context)
        return replace(finding, location=location, excerpt=excerpt), False

    def _quote(self, failure: Failure) -> tuple[Location | None, str]:
        # A function that could not even be called is a better place than the line that starts training.
        in_call = failure.fallback_at and failure.modules[-1].startswith("envcheck_rehearsal")
        location, source = located(failure.fallback_at if in_call else failure.at, self.folder)
        return location, "\n".join(filter(None, [source, *failure.errors[0].splitlines()[:4]]))[:900]

    def _judge_ending(self) -> None:
        """Nothing is known to have failed. Did everything happen?"""
        events, code = self.attempt.events, self.attempt.exit_code
        missing = [stage for stage in STAGES if stage in events.expected and not self._has_passed(stage)]
        if not missing:
            return
        if self.attempt.stopped:
            why = self.attempt.stopped
        elif code:
            last = " ".join(self.attempt.tail.strip().splitlines()[-1:])[:200]
            cause = cause_in_text(self.attempt.tail[-2000:], events) or "No Python error explains that."
            why = f"The script ended with exit code {code}. {cause} Its last line was: {last}"
        elif not events.training:
            why = _NO_TRAINER
        elif missing[0] == "update" and events.trained:
            why = "Training ended, but the tiny model's weights did not change."
        else:
            why = f"The script ended, but nothing shows that it got through its {missing[0]} stage."
        self._leave_open(missing[0], why)

    def _has_passed(self, stage: str) -> bool:
        if stage == "exit":
            return self.attempt.events.is_finished() and self.attempt.exit_code == 0
        return stage in self.attempt.events.passed

    def _stage(self, name: str) -> Stage:
        events = self.attempt.events
        if name in self.failed:
            return Stage(name, "failed", self.failed[name])
        if name in self.open_questions:
            return Stage(name, "skipped", "Undecided.")
        if self._has_passed(name):
            details = dict.fromkeys(events.passed.get(name, ["The script ran to its end."]))
            return Stage(name, "passed", " ".join(details))
        is_absent = events.is_finished() and name not in events.expected
        return Stage(name, "skipped", "The run has no such stage." if is_absent else "Not reached.")
