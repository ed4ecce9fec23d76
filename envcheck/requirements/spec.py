"""One requirement as people write it: a name with a range, a URL or a path."""

import re
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envcheck.records.installs import RequirementLine, Role
from envcheck.records.run import Location
from envcheck.secrets import HIDDEN, holds_secret, redact
from envcheck.urls import file_name
from envcheck.versions import canonical

MAX_LENGTH = 4096

_BARE_PLACE = re.compile(
    r"[\w+]+://|file:|git@|[./~]|[\w.+-]+(/|\.(whl|zip|tar\.gz|tar\.bz2|tgz)\s*(\[.*\])?\s*(;|$))"
)
_EXTRAS = re.compile(r"(.+?)\[([\w\s,.-]*)\]")
_ASSIGNMENT = re.compile(r"(?:export )?\w+ ?=(?!=| ?v?\d+(?:\.|$))")


def read_spec(text: str, location: Location | None, role: Role = "requirement") -> RequirementLine:
    """What an installer would refuse comes back with a `problem`."""
    text = text.strip().removesuffix(";")
    requirement = RequirementLine(location, _shown(text), role=role)
    if holds_secret(re.split(r"[\s@:=]", text, maxsplit=1)[0]):
        return replace(requirement, problem="it looks like a token, not a package")
    if len(text) > MAX_LENGTH:
        return replace(requirement, problem=f"it is longer than {MAX_LENGTH} characters")
    try:
        if _BARE_PLACE.match(text):
            place, *marker = re.split(r"\s+;|;\s+" if "://" in text else ";", text, maxsplit=1)
            markers = Requirement(f"x;{marker[0]}").marker if marker else None
            return _at_place(replace(requirement, marker=str(markers) if markers else None), place.strip())
        parsed = Requirement(text)
        requirement = replace(
            requirement,
            name=canonical(parsed.name),
            specifier=str(parsed.specifier),
            extras=tuple(sorted(map(canonical, parsed.extras))),
            marker=str(parsed.marker) if parsed.marker else None,
        )
        return _at_place(requirement, parsed.url) if parsed.url else requirement
    except (ValueError, RecursionError) as error:
        name = re.match(r"[A-Za-z0-9][\w.-]*", text)
        problem = str(error).splitlines()[0] if isinstance(error, InvalidRequirement) else "it is malformed"
        return replace(requirement, name=name and canonical(name[0]), problem=problem)


def read_editable(text: str, location: Location | None, role: Role = "requirement") -> RequirementLine:
    """What follows -e, which is a place even where it looks like a name."""
    is_place = _BARE_PLACE.match(text) or "@" in text
    found = read_spec(text if is_place else f"./{text}", location, role)
    return replace(found, text=f"-e {_shown(text)}", editable=True)


def split_extras(word: str) -> tuple[str, tuple[str, ...]]:
    """`./project[a,b]` as the path and its extras."""
    found = _EXTRAS.fullmatch(word)
    if found is None:
        return word, ()
    return found[1].rstrip(), tuple(canonical(name.strip()) for name in found[2].split(",") if name.strip())


def local_path(requirement: RequirementLine) -> str | None:
    """Where a wheel, archive or folder on this machine is."""
    url = requirement.url or ""
    if url.startswith("file:"):
        return unquote(url.removeprefix("file:").removeprefix("//").partition("#")[0])
    return url if url and "://" not in url and not url.startswith("git@") else None


def _shown(text: str) -> str:
    # A line of a .env file may hold a secret under any name, while trl=0.15 is a mistyped pin.
    if assignment := _ASSIGNMENT.match(text):
        text = assignment[0] + HIDDEN
    return redact(re.sub(r"://\S*", "://...", text[:MAX_LENGTH]))[:120]


def _at_place(requirement: RequirementLine, place: str) -> RequirementLine:
    egg = re.search(r"[#&]egg=([\w.-]+)(\[[\w,.-]*\])?", place)
    if egg:
        extras = split_extras(egg[1] + (egg[2] or ""))[1]
        fragment = [part for part in place.partition("#")[2].split("&") if not part.startswith("egg=")]
        place = "#".join(filter(None, [place.partition("#")[0], "&".join(fragment)]))
    else:
        place, extras = split_extras(place)
    # pip reads the extras of a named requirement from its name alone.
    requirement = replace(requirement, extras=requirement.extras if requirement.name else extras)
    url = urlsplit(place)
    file = file_name(place)
    with suppress(InvalidWheelFilename):
        name, *_ = parse_wheel_filename(file)
        return replace(requirement, name=requirement.name or name, text=file, url=place, source="wheel")
    if file.endswith(".whl"):
        return replace(requirement, problem="this is not the name of a wheel")
    path = url.path.partition("@")[0].rstrip("/")
    repository = re.search(r"([\w.-]+?)(\.git)?$", path) if "git" in url.scheme else None
    named = egg or repository
    return replace(
        requirement, name=requirement.name or (named and canonical(named[1])), url=place, source="tree"
    )


def located(text: str, needle: str, file: str) -> Location:
    """For formats whose parsers keep no positions: the first line that holds `needle` as a whole string."""
    position = min((at for quote in "\"'" if (at := text.find(quote + needle + quote)) >= 0), default=-1)
    return Location(file, text.count("\n", 0, position) + 1 if position >= 0 else None)
