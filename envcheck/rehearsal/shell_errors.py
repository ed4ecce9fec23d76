"""What bash said of the script itself."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from envcheck.records.run import Location

_LAUNCHERS = re.compile(
    r"python[\d.]*|accelerate|torchrun|deepspeed|trl|swift|ray|vllm|axolotl|llamafactory-cli"
)
_LOCATED = re.compile(r"(?P<file>\S[^:]*): line (?P<line>\d+): (?P<message>.*)")
_NOT_FOUND = re.compile(
    r"(?:env: |srun: )?\W?(?P<name>.+?)\W?: (?:command not found|No such file or directory)"
)


@dataclass(frozen=True)
class ShellError:
    message: str
    location: Location | None
    variant: str  # of the rule script-error


def shell_errors(lines: Iterable[str]) -> list[ShellError]:
    errors: dict[str, ShellError] = {}
    for line in lines:
        located = _LOCATED.fullmatch(line)
        message = located["message"] if located else line
        if kind := _kind(message, located is not None):
            location = Location(located["file"], int(located["line"])) if located else None
            errors.setdefault(kind, ShellError(message, location, kind))
    return list(errors.values())


def _kind(message: str, from_bash: bool) -> str | None:
    missing = _NOT_FOUND.fullmatch(message)
    if from_bash and (r"\r'" in message or message.startswith(("set: -", ": invalid option"))):
        return "line-ends"
    if from_bash and re.match(r"(?:-|[+~]*[\w.]+=| ).*: (?:command not found|No such file)", message):
        return "continuation"
    if from_bash and re.search(r"syntax error|unexpected EOF|bad substitution", message):
        return "syntax"
    if from_bash and re.search(r"unbound variable|parameter null or not set", message):
        return "variable"
    if missing and _LAUNCHERS.fullmatch(missing["name"]):
        return "launcher"
    if re.match(r"\S*python[\d.]*: (?:can't open file|No module named)", message):
        return "no-script"
    if message.endswith("command not found"):
        return "command"
    if from_bash and message.endswith(("No such file or directory", "Permission denied")):
        return "file"
    return None
