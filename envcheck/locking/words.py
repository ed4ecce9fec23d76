"""Read the words of a `lock` command as a request."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envcheck.catalog.tables import table
from envcheck.errors import InputError
from envcheck.locking.indexes import BUILD_TAG, RequestIndexes, is_pytorchs, pytorch_tag
from envcheck.locking.lines import applies, lockable
from envcheck.locking.mirrors import TORCH_FAMILY
from envcheck.locking.record import Given
from envcheck.locking.request import Request
from envcheck.locking.target import DEFAULT_PYTHON
from envcheck.records.facts import Facts, Machine
from envcheck.records.installs import RequirementLine
from envcheck.records.repository import Repository
from envcheck.requirements import names_a_file, read_spec, split_extras
from envcheck.requirements.repository import read_repository
from envcheck.versions import canonical

_PRERELEASES = ("allow", "disallow", "explicit", "if-necessary", "if-necessary-or-explicit")


def read_request(
    given: Given, *, torch_backend: str | None = None, flash_attn: str | None = None, arch: str = "x86_64"
) -> Request:
    """Raises InputError if a word or a file cannot be read, or nothing is left to lock."""
    if flash_attn not in (None, "build", "none"):
        raise InputError(f"--flash-attn takes build or none, not {flash_attn!r}")
    if torch_backend and not re.fullmatch(f"{BUILD_TAG}|pypi", torch_backend, re.ASCII):
        raise InputError(f"--torch-backend takes cpu, pypi or a CUDA such as cu126, not {torch_backend!r}")
    lines, repositories = _read_words(given)
    request = _with_settings(request_of(lines, repositories.values()), repositories)
    if not (request.requirements or request.local):
        raise InputError(f"nothing to lock in {' '.join(given.wanted)}; name a profile, such as trl-vllm")
    if flash_attn == "build" and "flash-attn" not in request.by_name:
        request = replace(request, requirements=(*request.requirements, Requirement("flash-attn")))
    request, implied = _without_pytorchs_index(request, arch)
    return replace(
        request,
        torch_backend=None if torch_backend == "pypi" else torch_backend or implied,
        backend_is_implied=bool(implied and not torch_backend),
        flash_attn=flash_attn,
        profiles=tuple(word for word in given.wanted if word in table("stacks")["profiles"]),
        given=given,
        build=frozenset(map(canonical, given.build)),
    )


def request_of(lines: Iterable[RequirementLine], repositories: Iterable[Repository]) -> Request:
    """The lines, with the indexes that the repositories name."""
    roles: dict[str, list[Requirement]] = {"requirement": [], "constraint": [], "override": []}
    tied = []
    for line in lines:
        requirement = lockable(line)
        roles[line.role].append(requirement)
        if line.index:
            tied.append((requirement, line.index))
    read = list(repositories)
    strategy = _uv_setting(read, "index-strategy", str)
    options = tuple(option for one in read for option in one.index_options)
    indexes = RequestIndexes(
        options, tuple(each for one in read for each in one.indexes), tuple(tied), strategy
    )
    prerelease = "allow" if "--pre" in options else _uv_setting(read, "prerelease", str)
    return Request(
        tuple(roles["requirement"]),
        tuple(roles["constraint"]),
        indexes,
        overrides=tuple(roles["override"]),
        prerelease=prerelease if prerelease in _PRERELEASES else None,
    )


def split_specs(lists: Iterable[str]) -> tuple[str, ...]:
    """Each is specs with commas between, as --with takes it."""
    # A comma also stands inside "a>=1,<2" and "a[b,c]".
    between = r",(?=\s*[A-Za-z0-9])(?![^\[]*\])"
    return tuple(spec.strip() for text in lists for spec in re.split(between, text.strip(", ")))


def path_in(word: str) -> tuple[str, list[str]] | None:
    """The file or folder that a word names, with the extras in brackets after it. None for any other word."""
    if word in table("stacks")["profiles"]:
        return None
    path, extras = split_extras(word)
    return (path, list(extras)) if names_a_file(word) else None


def _read_words(given: Given) -> tuple[list[RequirementLine], dict[str, Repository]]:
    profiles = table("stacks")["profiles"]
    lines: list[RequirementLine] = []
    repositories: dict[str, Repository] = {}
    paths = [found[0] for word in given.wanted if (found := path_in(word))]
    if given.project_extras and not paths:
        raise InputError(
            "--extra names an extra of a project, so name its folder too; for a package, use --with"
        )
    project = next(filter(os.path.isdir, paths), None) or next(filter(_may_have_extras, paths), None)
    for word in given.wanted:
        if word in profiles:
            lines += (read_spec(spec, None) for spec in profiles[word]["requires"])
        elif found := path_in(word):
            path, extras = found
            extras += given.project_extras if path == (project or paths[0]) else ()
            repositories[path] = read = read_repository(Path(path), extras)
            if read.unread and not (read.requirements or _builds_a_checkout(read, given)):
                way = f"; pass --build {read.local[0].name} to let it run" if read.local else ""
                raise InputError(f"{read.unread[0]}: only running this would tell what it installs{way}")
            lines += read.requirements
        else:
            _refuse_mistyped(word, profiles)
            lines.append(read_spec(word, None))
    for spec in given.added:
        if path_in(spec):
            raise InputError(f"{spec} is a file or a folder, and --with and --add take only packages")
        lines.append(read_spec(spec, None))
    return lines, repositories


def _may_have_extras(path: str) -> bool:
    return path.endswith((".toml", ".py", ".cfg", ".lock"))


def _builds_a_checkout(repository: Repository, given: Given) -> bool:
    return any(one.name in map(canonical, given.build) for one in repository.local)


def _refuse_mistyped(word: str, profiles: Mapping[str, object]) -> None:
    """A mistyped profile would be taken for a package, and a stranger may own that name."""
    if re.fullmatch(r"[\w+-]+", word) and (
        get_close_matches(word.lower(), profiles, cutoff=0.85) or word.lower().endswith("-vllm")
    ):
        raise InputError(f"there is no profile {word!r}; the profiles are {', '.join(profiles)}")


def _with_settings(request: Request, repositories: Mapping[str, Repository]) -> Request:
    read = list(repositories.values())
    ranges = dict(_python_ranges(read))
    named = {word: one.python for word, one in repositories.items() if one.python}
    pythons = {word: python for word, python in named.items() if not Path(word).is_dir()}
    excluded = _uv_setting(read, "exclude-dependencies", list) or ()
    metadata = _uv_setting(read, "dependency-metadata", list) or ()
    return replace(
        request,
        repositories=repositories,
        pythons=pythons,
        requires_python=ranges,
        without_dependencies=frozenset(name for one in read for name in one.without_dependencies),
        excluded=frozenset(canonical(name) for name in excluded if isinstance(name, str)),
        metadata=tuple(entry for entry in metadata if isinstance(entry, dict)),
    )


def _python_ranges(repositories: Iterable[Repository]) -> Iterator[tuple[str, SpecifierSet]]:
    for file, text in (pair for one in repositories for pair in one.requires_python.items()):
        try:
            yield file, SpecifierSet(text)
        except InvalidSpecifier as error:
            raise InputError(f"{file}: {text[:80]!r} is not a range of Pythons") from error


def _uv_setting(repositories: Sequence[Repository], key: str, kind: type) -> Any:
    values = (one.uv_settings.get(key) for one in repositories)
    return next((value for value in values if isinstance(value, kind)), None)


def _without_pytorchs_index(request: Request, arch: str) -> tuple[Request, str | None]:
    """The request without that index, and the build of torch that it or a pin stands for.

    PyTorch's index holds stale copies of other packages, and a lock names no index. So its builds of
    torch are locked by URL.
    """
    named = request.indexes
    linux = Facts(python=DEFAULT_PYTHON, machine=Machine(arch=arch))
    others = replace(
        named,
        options=tuple(one for one in named.options if not is_pytorchs(one)),
        uv=tuple(one for one in named.uv if not is_pytorchs(one.url)),
        tied=tuple(
            (one, url)
            for one, url in named.tied
            if not (is_pytorchs(url) and canonical(one.name) in TORCH_FAMILY)
        ),
    )
    pins = (str(one.specifier) for one in request.about("torch") if applies(one, linux))
    tags = [found[1] for pin in pins if (found := re.search(rf"\+({BUILD_TAG})\b", pin))]
    places = [
        *(url for one, url in named.tied if canonical(one.name) == "torch" and applies(one, linux)),
        *named.options,
        *(one.url for one in named.uv if not one.explicit),
    ]
    implied = [*([] if others.needed_to_install else tags), *map(pytorch_tag, places)]
    return replace(request, indexes=others), next(filter(None, implied), None)
