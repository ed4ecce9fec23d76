"""Pin what a request takes from git, an archive's URL or a folder, and read what each requires."""

import hashlib
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import asdict, replace

from packaging.requirements import InvalidRequirement, Requirement

from envcheck import cache
from envcheck.catalog import index
from envcheck.diagnose.findings import reported
from envcheck.errors import InputError
from envcheck.locking.archives import hashed_file, read_archive
from envcheck.locking.commits import GitSource, checked_out
from envcheck.locking.lines import applies, names_a_tree
from envcheck.locking.options import LockOptions
from envcheck.locking.pins import Pin
from envcheck.locking.request import Request, Tree
from envcheck.locking.source_tree import SourceFacts, build_needs, read_source
from envcheck.locking.url_tokens import refuse_token
from envcheck.locking.uv_compile import UnreachableError, cause_of
from envcheck.records.findings import Finding
from envcheck.records.installs import LocalPackage
from envcheck.release import VERSION
from envcheck.versions import canonical, parse_version


def with_trees(
    options: LockOptions, earlier: Mapping[str, Pin]
) -> tuple[LockOptions, dict[str, tuple[Finding, ...]]]:
    """The options with each such package pinned, and by name what must be said of those left unread.

    A git source keeps its commit in `earlier`.
    """
    request = options.request
    trees = {one.name: _checkout(one, options) for one in request.local}
    remarks: dict[str, tuple[Finding, ...]] = {}
    extras: dict[str, frozenset[str]] = {}
    # A constraint or an override says where a package comes from, whoever requires it.
    places = {
        canonical(one.name): str(one.url)
        for one in (*request.constraints, *request.requirements, *request.overrides)
        if names_a_tree(one) and applies(one, options.target)
    }
    waiting = [*request.requirements, *request.constraints, *request.overrides]
    waiting += (line for tree in trees.values() for line in tree.requires)
    for asked in waiting:
        name = canonical(asked.name)
        if not applies(asked, options.target) or (name in trees and trees[name].pin.kind == "checkout"):
            continue
        url = places.setdefault(name, str(asked.url)) if names_a_tree(asked) else places.get(name)
        wanted = extras.get(name, frozenset()) | asked.extras
        if url is None or extras.get(name) == wanted:
            continue
        refuse_token(name, url)
        extras[name] = wanted
        tree, said = _fetched(name, url, wanted, earlier.get(name), options)
        if tree.pin.name != name:
            return with_trees(replace(options, request=_renamed(request, name, tree.pin.name)), earlier)
        trees[name], remarks[name] = tree, said
        waiting += tree.requires
    return replace(options, request=replace(request, trees=trees)), remarks


def _renamed(request: Request, guess: str, name: str) -> Request:
    """A bare URL was named after its repository, whose package turns out to have another name."""

    def renamed(one: Requirement) -> Requirement:
        if canonical(one.name) != guess or not one.url:
            return one
        other = copy(one)
        other.name = name
        return other

    if not any(renamed(one) is not one for one in request.requirements):
        raise InputError(f"the URL of {guess} holds the package {name}")
    return replace(
        request,
        requirements=tuple(map(renamed, request.requirements)),
        without_dependencies=frozenset(name if one == guess else one for one in request.without_dependencies),
    )


def _checkout(package: LocalPackage, options: LockOptions) -> Tree:
    build_requires, cuda = build_needs(package.folder)
    facts = SourceFacts(str(parse_version(package.version) or ""), (), True, build_requires, cuda)
    if package.name in options.request.build:
        facts = read_source(package.name, package.folder, package.extras, options)
    path = options.request.from_root(package.folder)
    pin = Pin(package.name, "", kind="checkout", path=path, editable=package.editable)
    return _tree(pin, facts, frozenset(package.extras), options)


def _fetched(
    name: str, url: str, extras: frozenset[str], earlier: Pin | None, options: LockOptions
) -> tuple[Tree, tuple[Finding, ...]]:
    if url.startswith("git+"):
        source = GitSource.from_url(url)
        if not source.is_pinned and earlier and earlier.kind == "git":
            before = GitSource.from_url(str(earlier.url))
            source = before if replace(before, revision=source.revision) == source else source
        try:
            source, facts = _read_commit(name, source, extras, options)
        except UnreachableError as error:
            if not source.is_pinned:
                raise UnreachableError(
                    f"{error}\nIts URL names no commit, so only the repository can tell which to pin. "
                    "To use a mirror, set git's url.<mirror>.insteadOf"
                ) from error
            remarks = reported(
                "lock-unread-source",
                options.rules,
                variant="unreachable",
                package=name,
                reason=cause_of(error),
            )
            return _tree(Pin(name, "", url=source.url, kind="git"), SourceFacts(), extras, options), remarks
        pin = Pin(name, "", url=source.url, kind="git")
    else:
        file = hashed_file(name, url, options)
        facts = read_archive(name, replace(file, url=url), extras, options)
        pin = Pin(name, "", (f"sha256:{file.hashes['sha256']}",), url, "source")
    pin = replace(pin, name=canonical(facts.name or name))
    is_known = facts.whole or name in options.request.without_dependencies
    remarks = () if is_known else reported("lock-unread-source", options.rules, package=name)
    return _tree(pin, facts, extras, options), remarks


def _read_commit(
    name: str, source: GitSource, extras: frozenset[str], options: LockOptions
) -> tuple[GitSource, SourceFacts]:
    # A branch is followed back only to a date that the user or the repository chose.
    day = options.as_of if options.as_of and options.as_of < index.index_date() else None
    asked = repr((VERSION, source, sorted(extras), None if source.is_pinned else day))
    key = hashlib.sha256(asked.encode(errors="replace")).hexdigest()
    is_lasting = (source.is_pinned or day) and name not in options.request.build
    if is_lasting and (stored := cache.load("git-sources", key)):
        return replace(source, revision=stored["commit"]), SourceFacts.from_json(stored["facts"])
    with checked_out(name, source, day, options.progress) as (pinned, folder):
        facts = read_source(name, folder, extras, options)
    if is_lasting and facts.whole:
        cache.store("git-sources", key, {"commit": pinned.revision, "facts": asdict(facts)}, ())
    return pinned, facts


def _tree(pin: Pin, facts: SourceFacts, extras: frozenset[str], options: LockOptions) -> Tree:
    request = options.request
    stated = next((one for one in request.metadata if canonical(str(one.get("name"))) == pin.name), None)
    if stated:
        facts = replace(
            facts, requires=stated.get("requires-dist", ()), version=stated.get("version", facts.version)
        )
    lines = () if pin.name in request.without_dependencies else facts.requires
    pin = replace(pin, version=facts.version, compiles_cuda=facts.compiles_cuda)
    return Tree(pin, tuple(_on_target(pin.name, lines, extras, options)), facts.build_requires)


def _on_target(
    name: str, lines: tuple[str, ...], extras: frozenset[str], options: LockOptions
) -> Iterator[Requirement]:
    try:
        requirements = list(map(Requirement, lines))
    except InvalidRequirement as error:
        raise InputError(f"{name} has a requirement that cannot be read") from error
    # An extra may name the package itself, with further extras.
    for _ in requirements:
        own = (one for one in requirements if canonical(one.name) == name)
        extras = extras.union(*(one.extras for one in own if applies(one, options.target, extras)))
    for one in requirements:
        if canonical(one.name) != name and applies(one, options.target, extras):
            bare = copy(one)
            bare.marker = None
            yield bare
