"""Source archives: which release may be locked as one, and what it requires."""

import hashlib
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from packaging.version import Version

from envcheck import cache
from envcheck.catalog import index
from envcheck.catalog.cuda import major
from envcheck.catalog.tables import table
from envcheck.errors import InputError
from envcheck.locking.listings import first_listing
from envcheck.locking.options import LockOptions
from envcheck.locking.source_tree import SourceFacts, read_source
from envcheck.locking.uv_compile import Chosen, File, NeedsBuildError, Question, compiled
from envcheck.release import VERSION

# In a conflict uv would walk down through every old release, and each source costs a download.
_MOST_RELEASES_READ = 4
_WHEEL_STAYS_CURRENT = timedelta(days=365)
_CUDA_SUFFIX = re.compile(r"^([\w.-]+[-_]cu)\d\d\b")
_PROJECT_FILES = ("PKG-INFO", "pyproject.toml", "setup.py")


@dataclass
class Sources:
    """What has been learnt of the sources that uv met on its way through one request."""

    read: dict[str, SourceFacts] = field(default_factory=dict)  # by "name==version"
    wheels_only: set[str] = field(default_factory=set)
    unread: dict[str, str] = field(default_factory=dict)  # the version that only a build could read, by name
    follows_cuda: bool = False

    @classmethod
    def remembered(cls, options: LockOptions) -> "Sources":
        """As the same request left them, which spares a resolution for each."""
        stored = cache.load("sources", _request_key(options)) or {"read": {}, "wheels_only": []}
        read = {spec: SourceFacts.from_json(facts) for spec, facts in stored["read"].items()}
        return cls(read, set(stored["wheels_only"]))

    def learn(self, name: str, version: str, chosen: Chosen | None, options: LockOptions) -> bool:
        """Read a release that has no wheel for the target. False if it is held to its wheels instead.

        `chosen` is given if uv has found its requirements without help.
        """
        file = (chosen or _located(name, version, options)).source
        enough = sum(spec.startswith(f"{name}==") for spec in self.read) >= _MOST_RELEASES_READ
        if file is None or enough or _comes_as_wheels(name, version, file, options):
            self.wheels_only.add(name)
        elif (facts := read_archive(name, file, (), options)).whole or chosen:
            self.read[f"{name}=={version}"] = facts
        else:
            self.unread[name] = version
        if not options.request.build:
            read = {spec: asdict(facts) for spec, facts in self.read.items()}
            stored = {"read": read, "wheels_only": sorted(self.wheels_only)}
            cache.store("sources", _request_key(options), stored, ())
        return f"{name}=={version}" in self.read

    def follow_cuda(self, cuda: str | None) -> bool:
        """Have what compiles against torch require the libraries for torch's CUDA. True if that is news.

        Its sdist names those for its author's torch, and its setup.py picks them anew, as in
        transformer-engine-torch.
        """
        if cuda is None or self.follows_cuda:
            return False
        self.follows_cuda, before = True, dict(self.read)
        for spec, facts in before.items():
            if facts.compiles_cuda:
                lines = (_CUDA_SUFFIX.sub(rf"\g<1>{major(cuda)}", line) for line in facts.requires)
                self.read[spec] = replace(facts, requires=tuple(lines))
        return self.read != before

    def arguments(self, options: LockOptions) -> list[str]:
        stacks, request = table("stacks"), options.request
        by_url = {*request.trees, *(name for name, one in request.by_name.items() if one.url)}
        usual = set(stacks["wheels_only"]["packages"]) - request.build
        return [
            *(f"--only-binary={name}" for name in sorted({*usual, *self.wheels_only, *self.unread} - by_url)),
            *(f"--no-binary={name}" for name in stacks["source_only"] if name not in by_url),
        ]

    def metadata(self, options: LockOptions) -> Iterator[dict[str, Any]]:
        """As uv's dependency-metadata, so that it has no need to build them."""
        request = options.request
        by_url = {*request.trees, *(name for name, one in request.by_name.items() if one.url)}
        yield from (entry for entry in _tabled() if entry["name"] not in by_url)
        for spec, facts in self.read.items():
            if facts.whole:
                name, _, version = spec.partition("==")
                yield {"name": name, "version": version, "requires-dist": list(facts.requires)}


def read_archive(name: str, file: File, extras: Iterable[str], options: LockOptions) -> SourceFacts:
    """What the archive requires. With a hash to know it by, it is fetched only once."""
    key = repr((VERSION, name, sorted(file.hashes.items()), sorted(extras)))
    is_lasting = bool(file.hashes) and name not in options.request.build
    if is_lasting and (stored := cache.load("archives", key)):
        return SourceFacts.from_json(stored)
    options.progress(f"Reading the source of {name}")
    with _unpacked(name, file.url, options) as folder:
        facts = read_source(name, folder, extras, options)
    if is_lasting and facts.whole:
        cache.store("archives", key, asdict(facts), ())
    return facts


def hashed_file(name: str, url: str, options: LockOptions) -> File:
    """The file at this URL with its SHA-256, for which uv fetches it."""
    no_build = [] if url.partition("#")[0].endswith(".whl") else [{"name": name, "version": "0"}]
    return compiled(Question([f"{name} @ {url}"], ["--no-deps"], metadata=no_build), options)[name].files[0]


def _located(name: str, version: str, options: LockOptions) -> Chosen:
    tied = {each: url for each, url in options.tied.items() if each == name}
    question = Question([f"{name}=={version}"], ["--no-deps"], metadata=[{"name": name}], tied=tied)
    return compiled(question, options)[name]


def _comes_as_wheels(name: str, version: str, source: File, options: LockOptions) -> bool:
    """Whether its makers compile it for their users, so that this source is not meant to be built."""
    request = options.request
    if name in request.build:
        return False
    wheels = [one for one in first_listing(name, request.indexes.settings()) if one.is_compiled_wheel]
    if any(one.version == Version(version) for one in wheels):
        return True
    if any(str(one.specifier) == f"=={version}" for one in request.about(name)):
        return False
    since = source.uploaded and source.uploaded - _WHEEL_STAYS_CURRENT
    earlier = (one for one in wheels if one.version < Version(version))
    return any(not (since and one.uploaded) or one.uploaded >= since for one in earlier)


@contextmanager
def _unpacked(name: str, url: str, options: LockOptions) -> Iterator[Path]:
    """uv has the credentials, so it fetches the archive, and unpacks it into a cache of its own."""
    with tempfile.TemporaryDirectory(prefix="envcheck-") as temporary:
        with suppress(NeedsBuildError):
            compiled(Question([f"{name} @ {url}"], ["--no-deps", f"--cache-dir={temporary}"]), options)
        found = (path.parent for path in Path(temporary).rglob("*") if path.name in _PROJECT_FILES)
        if (top := min(found, key=lambda folder: len(folder.parts), default=None)) is None:
            raise InputError(f"the archive of {name} holds no Python project")
        yield top


@contextmanager
def unpacked_wheel(name: str, version: str, options: LockOptions) -> Iterator[Path]:
    """The folder that holds a release's packages. uv unpacks a wheel as it hashes it."""
    url = _located(name, version, options).wheels[0].url.partition("#")[0]
    with tempfile.TemporaryDirectory(prefix="envcheck-") as temporary:
        compiled(Question([f"{name} @ {url}"], ["--no-deps", f"--cache-dir={temporary}"]), options)
        yield min(Path(temporary).rglob("*.dist-info"), key=lambda path: len(path.parts)).parent


def _request_key(options: LockOptions) -> str:
    request = options.request
    asked = (request.requirements, request.constraints, request.trees, sorted(request.build))
    whole = (VERSION, asked, request.indexes.settings(), options.target, options.as_of)
    return hashlib.sha256(repr(whole).encode(errors="replace")).hexdigest()  # an index's URL is not stored


def _tabled() -> Iterator[dict[str, Any]]:
    for name, entry in table("stacks")["source_only"].items():
        requires = entry["requires"]
        for release in index.releases(name):
            if release.requires is not None:
                requires = [
                    *(line for line in release.requires if "extra ==" not in line),
                    *entry["requires"],
                ]
                yield {"name": name, "version": release.version, "requires-dist": requires}
        yield {"name": name, "requires-dist": requires}  # any other release is taken to be like the newest
