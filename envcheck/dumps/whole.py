"""Whether a list of packages is the whole environment, or an excerpt of it."""

import re

from envcheck.catalog import index
from envcheck.records.facts import Facts
from envcheck.versions import canonical

# An excerpt keeps the famous packages and drops their many small dependencies; a whole list, even of a
# broken environment, lacks few.
_FEWEST_NEEDED = 12
_MOST_MISSING = 0.1

# These sort near the ends of a list, so they show one that was cut short. The index does not hold them.
_AT_THE_ENDS = {"aiohttp": ("aiosignal", "yarl"), "requests": ("certifi", "urllib3"), "httpx": ("anyio",)}


def is_whole(facts: Facts) -> bool:
    listed = facts.packages.keys()
    if len(listed) <= _FEWEST_NEEDED:
        return False
    needed = {name for package in listed for name in _needs(facts, package)}
    missing = needed - listed
    first, last = min(listed), max(listed)
    return (
        len(needed) >= _FEWEST_NEEDED
        and len(missing) <= _MOST_MISSING * len(needed)
        and all(first < name < last for name in missing)
    )


def _needs(facts: Facts, name: str) -> list[str]:
    """What every build of a package needs on every machine, and every listing shows."""
    release = index.release(name, facts.version(name)) if name in index.packages() else None
    lines = release.requires or () if release else ()
    names = [canonical(re.split(r"[^\w.-]", line)[0]) for line in lines if ";" not in line]
    portable = [name for name in names if not re.match(r"nvidia-|cuda-|triton|setuptools|wheel|pip$", name)]
    return [*portable, *_AT_THE_ENDS.get(name, ())]
