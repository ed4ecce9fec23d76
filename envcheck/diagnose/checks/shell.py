"""Launch files that do not say what their authors meant."""

import shlex
from collections.abc import Iterator

from envcheck.diagnose.outcome import Fault
from envcheck.records.facts import Facts
from envcheck.records.run import ScriptMistake
from envcheck.shell.values import is_known

_CUT = "Bash ends the command there: the options below never reach it, and run as a command of their own."
# kind -> what is wrong with the line, and the edit
_BREAKS = {
    "no-backslash": (f"has no backslash at its end. {_CUT}", "End that line with a space and a backslash."),
    "backslash-space": (
        f"has a space after its backslash, which then escapes the space and not the line break. {_CUT}",
        "Delete everything after the backslash on that line.",
    ),
    "no-space": (
        "has no space before its backslash. Bash joins the next line to it, and two options become one.",
        "Put a space before the backslash on that line.",
    ),
    "comment": (
        f"holds a comment in the middle of the command, and a backslash does not continue a comment. {_CUT}",
        "Move the comment above the command, or delete it.",
    ),
    "blank-line": (f"is blank, which ends the continuation. {_CUT}", "Delete the blank line."),
}


def unset_variables(facts: Facts) -> Iterator[Fault]:
    """One finding for them all, since they are usually one missing block of exports."""
    first_uses: dict[str, ScriptMistake] = {}
    for mistake in _mistakes(facts, "unset"):
        first_uses.setdefault(mistake.variable, mistake)
    if mistakes := list(first_uses.values()):
        yield Fault(
            {
                "variables": ", ".join(f"${name}" for name in first_uses),
                "uses": "; ".join(
                    f"{mistake.location} builds {mistake.option} from ${mistake.variable}"
                    for mistake in mistakes
                ),
                "elsewhere": "neither does this shell" if facts.site else "we cannot see your shell",
                "exports": " ".join(f"{name}=..." for name in first_uses),
            },
            location=mistakes[0].location,
            severity=None if facts.site else "warning",
        )


def broken_continuations(facts: Facts) -> Iterator[Fault]:
    by_kind = dict.fromkeys((mistake.location.file, mistake.kind) for mistake in _mistakes(facts, *_BREAKS))
    for file, kind in by_kind:
        first, *others = (
            mistake.location for mistake in _mistakes(facts, kind) if mistake.location.file == file
        )
        problem, edit = _BREAKS[kind]
        if others:
            edit += f" Do the same on line {', '.join(str(other.line) for other in others)}."
        yield Fault({"at": first, "problem": problem, "edit": edit}, key=f"{file} {kind}", location=first)


def syntax_errors(facts: Facts) -> Iterator[Fault]:
    for mistake in _mistakes(facts, "unclosed", "unexpected"):
        token = {'"': "double quote", "'": "single quote", "`": "backquote"}.get(
            mistake.token, f"`{mistake.token}`"
        )
        if mistake.kind == "unclosed":
            problem, edit = (
                f"The {token} at {mistake.location} lacks {mistake.missing}.",
                f"Add {mistake.missing}.",
            )
        else:
            problem = f"Bash does not expect the {token} at {mistake.location}."
            edit = "Quote it if it is text; otherwise mend what comes before it."
        file = mistake.location.file
        values = {"file": file, "quoted": shlex.quote(file), "problem": problem, "edit": edit}
        yield Fault(values, key=file, location=mistake.location)


def unread_parts(facts: Facts) -> Iterator[Fault]:
    for mistake in _mistakes(facts, "unread"):
        file = mistake.location.file
        yield Fault(
            {"file": file, "quoted": shlex.quote(file), "at": mistake.location},
            key=file,
            location=mistake.location,
        )


def windows_line_ends(facts: Facts) -> Iterator[Fault]:
    for mistake in _mistakes(facts, "crlf"):
        # A script that came with a listing may have gained its line ends on the way here.
        file = mistake.location.file
        yield Fault(
            {"file": file, "quoted": shlex.quote(file)},
            key=file,
            location=mistake.location,
            severity=None if facts.site else "warning",
        )


def late_directives(facts: Facts) -> Iterator[Fault]:
    late = _mistakes(facts, "late-directive")
    for file in dict.fromkeys(mistake.location.file for mistake in late):
        its = [mistake for mistake in late if mistake.location.file == file]
        options = ", ".join(f"--{mistake.option}" for mistake in its if is_known(mistake.option))
        yield Fault({"options": options or "these lines"}, key=file, location=its[0].location)


def malformed_overrides(facts: Facts) -> Iterator[Fault]:
    for mistake in _mistakes(facts, "override"):
        yield Fault({"key": mistake.option or "the first override"}, location=mistake.location)


def malformed_json(facts: Facts) -> Iterator[Fault]:
    for mistake in _mistakes(facts, "json"):
        yield Fault({"at": mistake.location}, location=mistake.location)


def _mistakes(facts: Facts, *kinds: str) -> list[ScriptMistake]:
    return [mistake for mistake in facts.run.mistakes if mistake.kind in kinds] if facts.run else []
