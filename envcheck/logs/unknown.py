"""What can be said of a failure whose cause is not known: where it was, what it names, what to search for."""

import re
from collections.abc import Sequence

from envcheck.catalog.rules import Rule
from envcheck.diagnose.findings import reported
from envcheck.logs.excerpt import excerpt, quoted
from envcheck.logs.failures import Error, Failure, Log
from envcheck.logs.frames import is_own, own_frame, package_at, packages_in, place
from envcheck.logs.kinds.releases import party
from envcheck.logs.kinds.settings import mention
from envcheck.logs.matching import Matcher, Standing
from envcheck.logs.origin import is_aftermath, ranked_errors
from envcheck.records.findings import Finding
from envcheck.records.run import Location

# What differs from one user's error to the next, or is private: paths, URLs, numbers, data and hidden values.
_PARTICULAR = re.compile(r"""\S*[/\\@]\S*|[{\[].*[}\]]|\S*\*\*\*\S*|(?<![A-Za-z_\d])\d\S*|["…]""")
_SEARCH_WORDS = 12
# These are in so many tracebacks that they say nothing of the fault.
_EVERYWHERE = ("torch", "ray", "accelerate", "hydra-core", "tensordict")


def unknown(failure: Failure, matcher: Matcher, log: str | None) -> tuple[Finding, ...]:
    error = ranked_errors(failure)[0]
    reason = (_why(failure, matcher), _own_line(failure), mention(error, matcher.facts))
    return reported(
        "unknown-error",
        matcher.rules,
        variant="aftermath" if is_aftermath(failure) else None,
        location=Location(log, error.number) if log else None,
        excerpt=excerpt(error),
        reason=" ".join(filter(None, reason)),
        search=_search(error),
    )


def cut_off(read: Log, rules: Sequence[Rule], log: str | None) -> tuple[Finding, ...]:
    """The finding for a log that ends inside a traceback, before the error's own line."""
    last = read.failures[-1] if read.failures else None
    if not last or last.said_caught or last.errors[0].message or not last.frames or last.steps < read.steps:
        return ()
    return reported(
        "unknown-error",
        rules,
        variant="cut",
        location=Location(log, last.errors[0].number) if log else None,
        excerpt=excerpt(last.errors[0]),
        reason=f"The log ends inside a traceback, before the error itself. {_own_line(last)}",
    )


def _why(failure: Failure, matcher: Matcher) -> str:
    refuted = [cause.rule.id for cause in matcher.causes(failure) if cause.standing is Standing.REFUTED]
    if refuted:
        return f"It looks like {', '.join(refuted[:3])}, which the environment or files given rule out."
    if is_aftermath(failure):
        return "It only passes on that an import or another process failed, and the log does not show why."
    frames = ranked_errors(failure)[0].frames
    if not frames:
        return "No rule has its signature."
    if is_own(frames[-1]):
        return "No rule has its signature. It was raised in code that is not an installed package."
    packages = list(dict.fromkeys(filter(None, (package_at(frame.path) for frame in reversed(frames)))))
    # torch raises for whoever gave it the wrong tensors.
    shown = [*packages[:1], *[name for name in packages if name not in _EVERYWHERE][:1]]
    where = ", called by ".join(party(name, matcher.facts) for name in dict.fromkeys(shown))
    return f"No rule has its signature. It was raised in {where}." if where else "No rule has its signature."


def _own_line(failure: Failure) -> str:
    """A worker's traceback may have none of the user's frames, which are then in the driver's."""
    for error in ranked_errors(failure):
        if frame := own_frame(error.frames):
            source = error.source_at(frame)
            code = f": `{quoted(source)}`" if source else ""
            return f"The last line of your own code is {quoted(place(frame))}{code}."
    return ""


def _search(error: Error) -> str:
    """The package, the error's type, and the longest stretch of its words that anyone else would see too."""
    kind = error.type.rpartition(".")[2]
    said = error.headline.removeprefix(error.type).lstrip(": ")
    innermost = error.frames[-1] if error.frames else None
    if innermost and not said:
        said = error.source_at(innermost)
    stretches = (each.strip(" ,:;.(=").split()[:_SEARCH_WORDS] for each in _PARTICULAR.split(quoted(said)))
    longest = max(stretches, key=len)
    phrase = " ".join(longest)
    package = next((name for name in packages_in(error.frames) if name not in _EVERYWHERE), "")
    function = innermost.function if innermost and package and len(longest) < 4 else ""
    return " ".join(
        filter(None, (package, kind, f'"{phrase}"' if phrase else "", "" if "<" in function else function))
    )
