"""Several scripts, as the user would run them together."""

from collections.abc import Sequence
from contextlib import suppress

from envcheck.errors import InputError
from envcheck.records.run import Setting
from envcheck.shell.command import PROGRAMS, Transcript
from envcheck.shell.finder import Finder, Script
from envcheck.shell.interpreter import Shell
from envcheck.shell.launching import LaunchShell
from envcheck.shell.statements import Leave


def read_scripts(scripts: Sequence[Script], files: Finder) -> Transcript:
    """Each script that no other one starts, in a shell of its own, after those that only set variables."""
    uncalled = [script for script in scripts if not any(_mentions(other, script) for other in scripts)]
    roots = uncalled or scripts[:1]
    shell = LaunchShell(files)
    exported: dict[str, Setting] = {}
    for script in roots:
        if len(roots) > 1 and _only_sets_variables(script, files):
            _source(shell, script)
    for script in roots:
        with shell.child(None):
            _source(shell, script)
            exported |= shell.variables.environment()
    return Transcript(
        tuple(shell.commands), tuple(shell.mistakes), exported, tuple(shell.unread), shell.changes
    )


def _only_sets_variables(script: Script, files: Finder) -> bool:
    shell = Shell(files, PROGRAMS)
    _source(shell, script)
    return not shell.commands


def _mentions(script: Script, other: Script) -> bool:
    code = (
        line
        for line in (script.shell or script.text).split("\n")
        if not line.lstrip().startswith(("#", "echo"))
    )
    return script is not other and any(other.path.name in line for line in code)


def _source(shell: Shell, script: Script) -> None:
    try:
        with suppress(Leave):
            shell.source_script(script)
    except RecursionError as error:
        raise InputError(f"{script.path} is nested too deeply") from error
