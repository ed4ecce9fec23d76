"""A small project, and what its rehearsal should give."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from envcheck.records.findings import Report
from tools.rehearsals.models import write_model

Row = dict[str, Any]


def sum_row(number: int) -> Row:
    return {
        "question": f"What is {number} plus 7?",
        "answer": f"Add them.\n#### {number + 7}",
        "source": "math",
    }


@dataclass(frozen=True)
class Project:
    files: Mapping[str, str]  # the first is the one to rehearse
    model: str = "dense"
    row: Callable[[int], Row] = sum_row
    rows: int = 2000
    vocabulary: int = 320
    gpu: str = "8xH100"
    # What the rehearsal should give. With no stage, it passes with no error and no warning.
    fails_in: str | None = None
    undecided: bool = False
    says: tuple[str, ...] = ()  # words of its first finding
    at: str | None = None  # text on the line that the first finding points to
    needs: Mapping[str, str] = field(default_factory=dict)  # the packages that it is written for, with ranges
    lacks: tuple[str, ...] = ()  # and those that must be missing

    def edited(self, old: str, new: str, **changes: Any) -> "Project":
        """With the one file that holds `old` changed."""
        (name,) = [name for name, text in self.files.items() if old in text]
        return replace(self, files={**self.files, name: self.files[name].replace(old, new, 1)}, **changes)

    def with_row(self, number: int, **columns: Any) -> "Project":
        usual = self.row
        return replace(self, row=lambda index: {**usual(index), **(columns if index == number else {})})

    def write(self, folder: Path) -> Path:
        write_model(folder / "model", self.model, self.vocabulary)
        lines = (json.dumps(self.row(index)) + "\n" for index in range(self.rows))
        (folder / "train.jsonl").write_text("".join(lines))
        for name, text in self.files.items():
            (folder / name).write_text(text)
        return Path(next(iter(self.files)))

    def mismatch(self, report: Report) -> str | None:
        """How the report differs from what is right; None if it does not."""
        failed = [stage.name for stage in report.stages or () if stage.status == "failed"]
        shown = [finding for finding in report.findings if finding.severity != "note" or self.undecided]
        said = " ".join(f"{one.title} {one.detail} {one.excerpt}" for one in report.findings[:1])
        if bool(report.undecided) != self.undecided or failed[:1] != [self.fails_in] * bool(self.fails_in):
            return f"failed in {failed}, undecided {report.undecided}: {said}"
        if shown and not (self.fails_in or self.says):
            return f"a false alarm: {said}"
        if missing := [words for words in self.says if words not in said]:
            return f"does not say {missing}: {said}"
        if self.at and self.at not in (shown[0].excerpt or "").partition("\n")[0]:
            return f"points to {shown[0].location}: {shown[0].excerpt}"
        return None
