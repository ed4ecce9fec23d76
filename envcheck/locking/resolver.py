"""Resolve a request: ask uv, learn what it lacked, and ask again."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from packaging.requirements import Requirement

from envcheck.catalog import index
from envcheck.catalog.builds import torch_build
from envcheck.catalog.frameworks import leading_packages
from envcheck.catalog.tables import table
from envcheck.locking.archives import Sources
from envcheck.locking.lines import applies, names_a_tree
from envcheck.locking.mirrors import TORCH_FAMILY, torch_listing
from envcheck.locking.options import Bound, LockOptions
from envcheck.locking.pins import Pin, wheel_pin
from envcheck.locking.request import Request
from envcheck.locking.source_tree import SourceFacts
from envcheck.locking.uv_compile import (
    Chosen,
    NeedsBuildError,
    NoResolutionError,
    Question,
    UnreachableError,
    compiled,
    cut_off,
)
from envcheck.records.facts import Package
from envcheck.versions import canonical, parse_version

__all__ = ["NoResolutionError", "Resolution", "UnreachableError", "resolve"]

_UNDATED = re.compile(
    r"`([\w.-]+)` was filtered by `exclude-newer`(?!.*published)|([\w.-]+)\S* has no publish time"
)
_ACCEPTED_HASHES = ("sha256", "sha384", "sha512")  # by pip and uv, under --require-hashes


@dataclass(frozen=True)
class Resolution:
    pins: Mapping[str, Pin]
    undated: bool = False  # the index gave no upload dates for some packages, so the cut-off missed them
    chosen: Mapping[str, Chosen] = field(default_factory=dict)  # the files behind the pins
    build_requires: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of each pin that is built
    unread: Mapping[str, str] = field(default_factory=dict)  # sources that were passed over, with versions


def resolve(options: LockOptions, bounds: Sequence[Bound] = ()) -> Resolution:
    """Resolve the request under `bounds`. Raises NoResolutionError or UnreachableError.

    Many mirrors give no upload dates, and under a cut-off uv then finds no release at all. So the
    packages that it reports as undated are tried again without one.
    """
    undated: set[str] = set()
    as_of, sources = options.as_of, Sources.remembered(options)
    # uv ties only a direct requirement to an index, so another becomes direct once it is seen to be needed.
    asked = {canonical(one.name) for one in options.request.requirements if applies(one, options.target)}
    tied = {name: url for name, url in options.tied.items() if name in asked}
    while True:
        question = _question(options, bounds, sources, as_of, undated)
        untied = {name: url for name, url in options.tied.items() if name not in tied}
        try:
            chosen = compiled(replace(question, tied=tied), options)
        except NeedsBuildError as source:
            name, version = canonical(source.name), source.version
            if name in untied:
                tied[name] = untied[name]
            elif version is None or f"{name}=={version}" in sources.read:
                raise
            else:
                sources.learn(name, version, None, options)
        except NoResolutionError as conflict:
            named = set(map(canonical, re.findall(r"[A-Za-z0-9][\w.-]*\w", str(conflict))))
            found = {canonical(one or other) for one, other in _UNDATED.findall(str(conflict))}
            if named & untied.keys():
                tied |= {name: url for name, url in untied.items() if name in named}
            elif as_of and found - undated:
                # The first undated names may be private packages. If more follow, the index lacks dates.
                as_of = None if undated - tied.keys() else as_of
                undated |= found
            elif unread := sorted(named & sources.unread.keys()):
                raise NoResolutionError(
                    f"{unread[0]} {sources.unread[unread[0]]} has no usable wheels, and only its build "
                    f"code can tell what it requires. Pass --build {unread[0]} to let that run."
                ) from conflict
            else:
                raise
        else:
            if needed := chosen.keys() & untied.keys():
                tied |= {name: untied[name] for name in needed}
                continue
            taken = [sources.learn(name, one.version, one, options) for name, one in _new(chosen, sources)]
            if all(taken) and not sources.follow_cuda(_cuda_of(chosen, options)):
                return _resolution(chosen, sources, options, undated=bool(undated))


def _new(chosen: Mapping[str, Chosen], sources: Sources) -> list[tuple[str, Chosen]]:
    """The sources from an index that have not been read yet."""
    return [
        (name, one)
        for name, one in chosen.items()
        if one.source
        and not (one.wheels or one.url or name in table("stacks")["source_only"])
        and f"{name}=={one.version}" not in sources.read
    ]


def _cuda_of(chosen: Mapping[str, Chosen], options: LockOptions) -> str | None:
    torch = {"torch": Package("torch", chosen["torch"].version)} if "torch" in chosen else {}
    return torch_build(replace(options.target, packages=torch)).cuda


def _question(
    options: LockOptions, bounds: Sequence[Bound], sources: Sources, as_of: date | None, undated: set[str]
) -> Question:
    request = options.request
    # uv gives the newest release to whichever package it meets first, and fits the others to it. Were
    # torch first, its newest would be kept, with a vLLM so old that it pins none.
    rank = {name: place for place, name in enumerate(leading_packages())}
    wanted = sorted(request.requirements, key=lambda one: rank.get(canonical(one.name), len(rank)))
    family = TORCH_FAMILY if request.torch_backend else ()
    # uv's cut-off does not reach these, so constraints hold them to the day.
    uncut = [*family, *sorted(undated)] if as_of else index.packages()
    uncut = [name for name in uncut if name not in request.trees and name not in options.tied]
    arguments = [
        *sources.arguments(options),
        *([cut_off(as_of)] if as_of else []),
        *(f"--exclude-newer-package={name}=false" for name in sorted(undated) if as_of),
        *(f"--find-links={torch_listing(str(request.torch_backend), name)}" for name in family),
        *([f"--prerelease={request.prerelease}"] if request.prerelease else []),
    ]
    stand_ins = {name: f"{name} @ ./trees/{name}" for name in request.trees}
    # A checkout is installed whatever others ask of it, and no range can be held against an unknown version.
    outranking = {name for name, tree in request.trees.items() if tree.pin.path or not tree.pin.version}
    overridden = outranking | (request.trees.keys() & {canonical(one.name) for one in request.overrides})
    return Question(
        [
            *_without_trees(wanted, request),
            *(one.name for one in request.local),
            *(bound for bound in bounds if bound.adds),
        ],
        arguments,
        constraints=[
            *(one for one in _without_trees(request.constraints, request) if one.name not in outranking),
            *stand_ins.values(),
            *(bound for bound in bounds if not bound.adds),
            *(_released_by(options.as_of, uncut) if options.as_of else ()),
            *(f"{name}!={version}" for name, version in placeholders(request).items()),
        ],
        overrides=[
            *_without_trees(
                (one for one in request.overrides if canonical(one.name) not in overridden), request
            ),
            *(stand_ins[name] for name in sorted(overridden)),
        ],
        excluded=sorted({*request.excluded, *left_out(request)}),
        preferred={name: version for name, version in options.kept.items() if parse_version(version)},
        metadata=[
            *({"name": name} for name in sorted(request.without_dependencies - request.trees.keys())),
            *(one for one in request.metadata if canonical(str(one.get("name"))) not in request.trees),
            *sources.metadata(options),
        ],
        stand_ins={
            f"trees/{name}": {
                "name": name,
                "version": tree.pin.version or "0",
                "dependencies": list(map(str, _without_trees(tree.requires, request))),
            }
            for name, tree in request.trees.items()
        },
    )


def _without_trees(requirements: Iterable[Requirement], request: Request) -> Iterator[Requirement]:
    """uv sees a stand-in for each, so a line keeps only the name. One for another platform goes."""
    for one in requirements:
        if not names_a_tree(one):
            yield one
        elif canonical(one.name) in request.trees:
            yield Requirement(canonical(one.name))


def placeholders(request: Request) -> dict[str, str]:
    """The releases that hold only a name, by package."""
    known = table("stacks")["placeholders"]
    return {name: entry["version"] for name, entry in known.items() if name not in request.trees}


def left_out(request: Request) -> list[str]:
    """The packages of which PyPI has only a placeholder, unless the request has them from elsewhere."""
    elsewhere = {canonical(one.name) for one in request.requirements if one.url}
    elsewhere |= {*request.trees, *(canonical(one.name) for one, _ in request.indexes.tied)}
    known = table("stacks")["placeholders"]
    return [name for name, entry in known.items() if "real" in entry and name not in elsewhere]


def _resolution(
    chosen: Mapping[str, Chosen], sources: Sources, options: LockOptions, *, undated: bool
) -> Resolution:
    request = options.request
    lines = (*request.constraints, *request.requirements, *request.overrides)
    lines += tuple(line for tree in request.trees.values() for line in tree.requires)
    # uv fills in a URL's variables, which may hold a token.
    written = {canonical(one.name): one.url for one in lines if one.url and applies(one, options.target)}
    pins, build_requires = {}, {}
    for name, one in chosen.items():
        if name not in request.trees:
            pins[name] = pin = pin_of(name, replace(one, url=one.url and written.get(name, one.url)))
            if pin.kind != "wheel":
                facts = sources.read.get(f"{name}=={one.version}", SourceFacts())
                pins[name] = replace(pin, compiles_cuda=facts.compiles_cuda or name == "flash-attn")
                build_requires[name] = facts.build_requires
    for name, tree in sorted(request.trees.items(), key=lambda each: each[1].pin.kind == "checkout"):
        if name in chosen:
            pins[name], build_requires[name] = tree.pin, tree.build_requires
    return Resolution(pins, undated, chosen, build_requires, sources.unread)


def pin_of(name: str, chosen: Chosen) -> Pin:
    """It has no hashes if the index gives none that installers accept."""
    digests = (
        next((f"{kind}:{file.hashes[kind]}" for kind in _ACCEPTED_HASHES if kind in file.hashes), None)
        for file in chosen.files
    )
    hashes = tuple(sorted(filter(None, digests)))
    if chosen.wheels:
        return wheel_pin(name, chosen.url, hashes) if chosen.url else Pin(name, chosen.version, hashes)
    return Pin(name, chosen.version, hashes, chosen.url, "source" if chosen.source else "git")


def _released_by(day: date, names: Iterable[str]) -> Iterator[str]:
    """The cut-off as constraints, for the packages whose dates envcheck knows."""
    for name in names:
        if before := [release.version for release in index.releases(name) if release.date <= day]:
            yield f"{name}<={before[-1]}"
