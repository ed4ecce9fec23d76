"""The settings that an error's message names, and the checks by which a package refuses one."""

import re
from collections.abc import Iterator, Mapping
from functools import cache

from envcheck.catalog import index
from envcheck.catalog.rules import Remedy
from envcheck.diagnose.outcome import Fault
from envcheck.logs.excerpt import quoted
from envcheck.logs.failures import Error
from envcheck.logs.frames import askers, caller, is_own, package_at, place
from envcheck.logs.kinds.releases import party
from envcheck.records.facts import Facts
from envcheck.records.run import Setting
from envcheck.secrets import redact_output

_NAME = re.compile(r"(?<![\w./-])(?P<flag>--[a-z][\w.-]*\w|[A-Za-z]\w*(?:\.\w+)*)(?![\w/(])")
_SWITCHED = re.compile(r"[`'\"]?(?:=(?:True|False|None|['\"]|[01]\b)| is (?:True|False|enabled|set)\b)")
_ASKED_FOR = re.compile(
    r"(?i:\b(?:set|setting|pass|passing|specify|enable|disable|export|unset)) (?:the )?[`'\"]?$"
)
# torch and Hydra append advice on these to errors of every kind.
_FOR_DEBUGGING = re.compile(r"DEBUG|LAUNCH_BLOCKING|CUDA_DSA|FULL_ERROR|TORCH_LOGS|VERBOSE|suppress_errors")
_DEMAND = re.compile(
    r"(?i)\b(?:must|should|requires?|required|needs?|cannot|can't|can not|only|please|make sure"
    r"|invalid|unsupported|incompatible|mutually"
    r"|not (?:be |yet |currently )?(?:support|allow|compatible|divisible|valid|set))"
)
_SENTENCE_END = re.compile(r"(?<=[a-z)`'\d][.!])\s")
_MOST_NAMED = 4


def named_settings(error: Error, facts: Facts) -> dict[str, Setting | None]:
    """Each name in the message that is an option or variable, with where the launch files set it."""
    text = redact_output(_message(error))
    named: dict[str, Setting | None] = {}
    for word in _NAME.finditer(text):
        name = word[0].removeprefix("self.").removeprefix("args.").removeprefix("config.")
        key = name.lstrip("-").replace("-", "_")
        is_flag, is_compound = name.startswith("--"), "_" in key.strip("_")
        marked = _SWITCHED.match(text, word.end()) or _ASKED_FOR.search(
            text[max(word.start() - 20, 0) : word.start()]
        )
        given = (
            next(_given(key, facts), None)
            if is_flag or is_compound or text[word.end() :][:1] == "`"
            else None
        )
        known = is_compound and (marked or key.rpartition(".")[2] in _option_names())
        if (is_flag or given or known) and not _FOR_DEBUGGING.search(name) and len(named) < _MOST_NAMED:
            named.setdefault(name, given)
    return named


def listed(settings: Mapping[str, Setting | None]) -> list[str]:
    """Each as the user spelt it, with its place: "actor.use_kl_loss (train.sh:7)"."""
    return [
        f"{given.name} ({given.location})" if given and given.location else name
        for name, given in settings.items()
    ]


def mention(error: Error, facts: Facts) -> str:
    """A sentence on the settings that the message names; empty if it names none."""
    settings = listed(named_settings(error, facts))
    return f"The message names {', '.join(settings)}." if settings else ""


def refused_setting(_: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    settings = named_settings(error, facts)
    sentences = _SENTENCE_END.split(_message(error))
    demands = [each for each in sentences if _DEMAND.search(each)]
    if not settings or not demands:
        return None
    demands = [each for each in demands if any(name in each for name in settings)] or demands
    raiser = caller(error.frames)
    values = {
        "raiser": party(raiser, facts) if raiser else "A check in the run",
        "names": " and ".join(list(settings)[:2]),
        "settings": " or ".join(listed(settings)),
        "demand": quoted(" ".join(demands[:2])),
    }
    location = next((given.location for given in settings.values() if given), None)
    return Fault(values, location=location)


def unknown_choice(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    """A package looks up a value in one of its tables, such as that of its losses."""
    frame = next(iter(askers(error.frames)), None)
    package = frame and package_at(frame.path)
    if not frame or not package:
        return None
    table = re.search(r"(?i)\b(\w+?)_(?:mapping|registry|map|classes)\[(?!['\"])", error.source_at(frame))
    getter = re.fullmatch(r"_?get_(\w+?)(?:_(?:func|fn|cls|class))?", frame.function)
    if not (found := table or (getter if not error.source_at(frame) else None)):
        return None
    value = groups["value"]
    options = facts.run.options.values() if facts.run else ()
    given = next((each for each in options if each.value == value), None)
    thing = found[1].replace("_", " ").lower()
    setting = listed({"": given})[0] or (given.name if given else f"the option that is set to {value}")
    start = error.frames[0]
    program = f" The run was started as {place(start).partition(':')[0]}." if "/cli/" in start.path else ""
    values = {"package": party(package, facts), "thing": thing, "value": value, "place": place(frame)}
    fix = f"Correct {setting}; if {value} belongs to another command, release or plugin, use that one."
    return Fault(
        {**values, "program": program}, remedies=(Remedy(fix),), location=given.location if given else None
    )


def undefined_option(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault:
    """Code reads an option that the program's argparse parser never declared."""
    name, frame = groups["name"], next(iter(askers(error.frames)), None)
    package = caller(error.frames)
    declare = f"Declare --{name} in the parser of the program that you start"
    fix = (
        f"{declare}, or use a release of {package} whose own program declares it."
        if package
        else f"{declare}."
    )
    reader = party(package, facts) if package else "Your code" if frame and is_own(frame) else "The run"
    values = {"reader": reader, "name": name, "where": f", at {place(frame)}" if frame else ""}
    return Fault(values, frozenset(filter(None, [package])), name, (Remedy(fix),))


def _message(error: Error) -> str:
    """Without its type. Later lines may be the program going on, so they count only if they are announced."""
    goes_on = any(line.endswith(":") for line in error.message[:2]) or "validation error" in error.headline
    text = " ".join(line.strip() for line in error.message[: 3 if goes_on else 1])
    return text.removeprefix(error.type).lstrip(": ")


def _given(key: str, facts: Facts) -> Iterator[Setting]:
    if run := facts.run:
        for table in (run.options, run.variables, run.deepspeed, run.accelerate):
            yield from (
                each for name, each in table.items() if f".{name}".replace("-", "_").endswith(f".{key}")
            )


@cache
def _option_names() -> frozenset[str]:
    """The last part of the name of every option that a framework has had."""
    tables = (index.load("options", package) or {"entries": {}} for package in index.packages())
    entries = (entry for table in tables for name, entry in table["entries"].items() if name != "models")
    return frozenset(name.rpartition(".")[2] for entry in entries for name in entry)
