"""A line that was read from a file or the command line, as a requirement that a lock can hold."""

from urllib.parse import urlsplit

from packaging.requirements import Requirement

from envcheck.errors import InputError
from envcheck.locking.url_tokens import refuse_token
from envcheck.records.facts import Facts
from envcheck.records.installs import RequirementLine
from envcheck.urls import file_name

_SCHEMES = ("http", "https", "git+http", "git+https", "git+ssh", "git+file", "git+git")


def lockable(line: RequirementLine) -> Requirement:
    """Raises InputError for what neither a hash nor a commit can pin, or would put a token in the lock."""
    where = str(line.location or "the command line")
    if line.problem:
        raise InputError(f"{where}: {line.text[:80]!r} is not a requirement ({line.problem})")
    if line.url:
        if urlsplit(line.url).scheme not in _SCHEMES:
            way = "Name its folder with --find-links" if line.source == "wheel" else "Give its git URL"
            raise InputError(
                f"{where}: a lock cannot pin {line.text[:80]!r}, which is neither on the web, nor in git, "
                f"nor a project's folder here. {way}"
            )
        refuse_token(line.name or where, line.url)
        if not line.name:
            raise InputError(f"{where}: put the package's name before this URL, as in NAME @ URL")
    extras = f"[{','.join(line.extras)}]" if line.extras else ""
    wanted = f"{line.name}{extras}" + (f" @ {line.url}" if line.url else line.specifier)
    try:
        return Requirement(f"{wanted} ; {line.marker}" if line.marker else wanted)
    except ValueError as error:
        raise InputError(f"{where}: {line.text[:80]!r} is not a requirement") from error


def names_a_tree(requirement: Requirement) -> bool:
    """Whether it names source by URL: a git repository or an archive."""
    return bool(requirement.url) and not file_name(requirement.url or "").endswith(".whl")


def applies(requirement: Requirement, target: Facts, extras: frozenset[str] = frozenset()) -> bool:
    """Whether its marker holds on the target, for a package that is installed with `extras`."""
    python = str(target.python)
    environment = {
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": str(target.machine.arch),
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "python_version": python,
        "python_full_version": f"{python}.0",
    }
    marker = requirement.marker
    try:
        return marker is None or any(marker.evaluate(environment | {"extra": one}) for one in ("", *extras))
    except (ValueError, KeyError) as error:
        raise InputError(f"the marker of {requirement.name} cannot be evaluated: {marker}") from error
