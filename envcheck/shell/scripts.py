"""Several scripts, as the user would run them together."""

from collections.abc import Sequence
from contextlib import suppress

from envcheck.errors import InputError
from envcheck.launch.documents import Document
from envcheck.launch.files import Files
from envcheck.records.run import Setting
from envcheck.shell.command import Transcript
from envcheck.shell.interpreter import Shell
from envcheck.shell.statements import Leave


def read_scripts(scripts: Sequence[Document], files: Files) -> Transcript:
    """Each script that no other one starts, in a shell of its own, after those that only set variables."""
    roots = [script for script in scripts if not any(_names(other, script) for other in scripts)] or scripts[
        :1
    ]
    shell = Shell(files)
    exported: dict[str, Setting] = {}
    for script in roots if len(roots) > 1 else ():
        trial = Shell(files)
        _source(trial, script)
        if not trial.commands:
            _source(shell, script)
    for script in roots:
        with shell.child(None):
            _source(shell, script)
            exported |= shell.variables.environment()
    return Transcript(tuple(shell.commands), tuple(shell.mistakes), exported)


def _names(script: Document, other: Document) -> bool:
    code = (
        line
        for line in (script.shell or script.text).split("\n")
        if not line.lstrip().startswith(("#", "echo"))
    )
    return script is not other and any(other.path.name in line for line in code)


def _source(shell: Shell, script: Document) -> None:
    try:
        with suppress(Leave):
            shell.source_script(script)
    except RecursionError as error:
        raise InputError(f"{script.path} is nested too deeply") from error
