"""Which releases to move to: those that have a missing name, or else those that came out together.

As in the rules' texts, the taker is the package that uses a name, and the giver the one that defines it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import combinations, groupby
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envcheck.catalog import index
from envcheck.catalog.rules import Remedy
from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.wording import command
from envcheck.logs.failures import Error
from envcheck.logs.frames import askers, package_at, package_named, packages_in, place
from envcheck.records.facts import Facts
from envcheck.versions import canonical, parse_version, within

# How far a package may be from one that builds on it before that alone is worth suspecting.
_AHEAD, _BEHIND = timedelta(days=60), timedelta(days=240)
_REQUIRED = re.compile(r"[\w.-]+")


class Advice(NamedTuple):
    story: str = ""
    remedies: tuple[Remedy, ...] = ()


def party(name: str, facts: Facts) -> str:
    """A package with its version if that is known: "trl 0.19.1"."""
    return f"{name} {facts.version(name) or ''}".strip()


def history(package: str, every: Sequence[str], having: Sequence[str], facts: Facts) -> Advice:
    """Where to move. `every` is the indexed releases and `having` those with the name, oldest first."""
    runs = [list(run) for has, run in groupby(every, set(having).__contains__) if has]
    if not runs or len(having) == len(every):
        return Advice()
    here = facts.version(package)
    spans = [_span(run, every) for run in runs]
    story = f"{package} has it in {' and '.join(spans[-3:])}."
    if any(within(here, span) for span in spans):
        return Advice(f"{story} That includes {here}, so the files that ran are not that release's.")
    later = [span for run, span in zip(runs, spans, strict=True) if within(here, f"<{run[0]}")]
    ordered = [*later, *(span for span in reversed(spans) if span not in later)]
    return Advice(story, tuple(Remedy(install=(package + span,)) for span in ordered[:2]))


def _span(run: Sequence[str], every: Sequence[str]) -> str:
    """A run of releases as a range, which is open where it reaches the end of the index."""
    bounds = []
    if run[0] != every[0]:
        bounds.append(f">={run[0]}")
    if run[-1] != every[-1]:
        bounds.append(f"<={run[-1]}")
    return ",".join(bounds)


def by_date(taker: str, giver: str, facts: Facts, *, any_gap: bool = True) -> Advice:
    """The release of `giver` that was newest when `taker` came out."""
    then, now = _released(taker, facts), _released(giver, facts)
    if then is None or (now and not any_gap and -_BEHIND < now - then < _AHEAD):
        return Advice()
    current = [each for each in index.releases(giver) if each.date <= then and not each.yanked]
    if not current or (now is None and not any_gap):
        return Advice()
    version = current[-1].version
    if within(facts.version(giver), f"=={version}"):
        return Advice()
    story = f"When {party(taker, facts)} came out, in {then:%Y-%m}, the newest {giver} was {version}."
    if now is None:
        return Advice(story, (Remedy(install=(f"{giver}=={version}",)),))
    if now <= then:
        return Advice(story, (Remedy(install=(f"{giver}>={version}",)),))
    caught_up = [each.version for each in index.releases(taker) if each.date > now][:1]
    specs = [f"{giver}<={version}", *(f"{taker}>={each}" for each in caught_up)]
    return Advice(story, tuple(Remedy(install=(spec,)) for spec in specs))


def builds_on(taker: str, giver: str, facts: Facts) -> bool:
    """Whether `taker` requires `giver`, if only in an extra."""
    newest = index.releases(taker)[-1:]
    releases = filter(None, [index.release(taker, facts.version(taker)), *newest])
    lines = (line for release in releases for line in release.requires or ())
    return any((name := _REQUIRED.match(line)) and canonical(name[0]) == giver for line in lines)


def pairs(packages: Sequence[str], facts: Facts) -> Iterator[tuple[str, str]]:
    """Each (taker, giver) among a traceback's packages, which are given innermost first."""
    for inner, outer in combinations(packages[:3], 2):
        if builds_on(outer, inner, facts):
            yield outer, inner
        elif builds_on(inner, outer, facts):
            yield inner, outer


def far_apart(_: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    if not packages_in(error.frames[-1:]):
        return None
    # Every forward pass goes through torch, and its being there says nothing.
    packages = [name for name in packages_in(error.frames) if name != "torch"]
    for taker, giver in pairs(packages[:2], facts):
        if (advice := by_date(taker, giver, facts, any_gap=False)).remedies:
            values = {
                "taker": party(taker, facts),
                "giver": party(giver, facts),
                "story": advice.story,
            }
            return Fault(values, frozenset({taker, giver}), remedies=advice.remedies)
    return None


def refused_version(groups: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    name = package_named(canonical(groups["name"]).replace("-", "_").replace("pytorch", "torch"))
    if name not in index.packages() and name not in facts.packages:
        return None
    asking = next((each for each in askers(error.frames) if package_at(each.path) != name), None)
    taker = package_at(asking.path) if asking else None
    where = f" The check is in {place(asking)}." if asking else ""
    if "newer" in groups:  # the message names no version
        dated = by_date(taker, name, facts).remedies if taker else ()
        upgrade = Remedy(f"{command('install', [name], facts)} --upgrade")
        values = {
            "name": party(name, facts),
            "taker": taker or "The run",
            "bounds": "a newer release",
            "where": where,
        }
        return Fault(values, frozenset({name}), name, (*dated[:1], upgrade))
    bounds = groups.get("bounds") or f">={groups['least']}"
    bounds = bounds.replace(" ", "").rstrip(".,")
    try:
        SpecifierSet(bounds)
    except InvalidSpecifier:
        return None
    values = {
        "name": party(name, facts),
        "taker": party(taker, facts) if taker else "The run",
        "bounds": bounds,
        "where": where,
    }
    return Fault(values, frozenset({name}), name, (Remedy(install=(name + bounds,)),))


def is_newer(one: str, other: str, facts: Facts) -> bool:
    """Whether the installed release of one package is known to have come out after the other's."""
    first, second = _released(one, facts), _released(other, facts)
    return bool(first and second and first > second)


def misfit_patch(_: Mapping[str, str], error: Error, facts: Facts) -> Fault | None:
    """An error in code that Unsloth made by rewriting the source of TRL or transformers."""
    inner = next((each for each in askers(error.frames) if package_at(each.path) != "torch"), None)
    if not inner or package_at(inner.path) not in ("unsloth", "unsloth-zoo"):
        return None
    if error.source_at(inner).startswith("raise ") or "Unsloth:" in error.headline:
        return None  # its own check
    patched = "trl" if re.search(r"Trainer|/rl(?:_replacements)?\.py", inner.path) else "transformers"
    advice = by_date("unsloth", patched, facts) if is_newer(patched, "unsloth", facts) else Advice()
    upgrade = command("install", ["unsloth", "unsloth-zoo"], facts)
    last = Remedy(f"{upgrade} --upgrade --no-deps   # then delete the folder unsloth_compiled_cache")
    values = {"patched": party(patched, facts), "unsloth": party("unsloth", facts), "story": advice.story}
    held_back = (replace(each, text="or upgrade unsloth and unsloth-zoo") for each in advice.remedies[:1])
    return Fault(values, frozenset({"unsloth", patched}), remedies=(*held_back, last))


def _released(name: str, facts: Facts) -> date | None:
    """A build from source dates from about the release that it leads to."""
    version = parse_version(facts.version(name))
    if version is None:
        return None
    release = index.release(name, version.base_version if version.is_prerelease else version.public)
    return release.date if release else None
