"""One resolution by uv."""

import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from envcheck.catalog import index
from envcheck.catalog.frameworks import leading_packages
from envcheck.catalog.tables import table
from envcheck.errors import InputError
from envcheck.locking.mirrors import TORCH_FAMILY, torch_listing
from envcheck.locking.options import Bound, LockOptions
from envcheck.locking.pins import Pin, read_pins
from envcheck.locking.target import uv_platform
from envcheck.records.facts import Facts
from envcheck.uv import run_uv
from envcheck.versions import canonical

_UNDATED = re.compile(
    r"`([\w.-]+)` was filtered by `exclude-newer`(?!.*published)|([\w.-]+)\S* has no publish time"
)


class NoResolutionError(Exception):
    """The requirements conflict; the message is uv's explanation of why."""


class UnreachableError(InputError):
    """uv could not finish, for want of a server or a file."""


@dataclass(frozen=True)
class Resolution:
    pins: Mapping[str, Pin]
    undated: bool = False  # the index gave no upload dates for some packages, so the cut-off missed them


def resolve(options: LockOptions, bounds: Sequence[Bound] = ()) -> Resolution:
    """Resolve the request under `bounds`. Raises NoResolutionError or UnreachableError.

    Many mirrors give no upload dates, and under a cut-off uv then finds no release at all. So the
    packages that it reports as undated are tried again without one.
    """
    undated: set[str] = set()
    as_of = options.as_of
    while True:
        try:
            return Resolution(read_pins(_resolve(options, bounds, as_of, undated)), bool(undated))
        except NoResolutionError as conflict:
            found = {canonical(one or other) for one, other in _UNDATED.findall(str(conflict))}
            if as_of is None or not found - undated:
                raise
            # The first undated names may be private packages. If more follow, the whole index lacks dates.
            as_of = None if undated else as_of
            undated |= found


def _resolve(options: LockOptions, bounds: Sequence[Bound], as_of: date | None, undated: set[str]) -> str:
    request, stacks = options.request, table("stacks")
    # uv gives the newest release to whichever package it meets first, and fits the others to it. Were
    # torch first, its newest would be kept, with a vLLM so old that it pins none.
    rank = {name: place for place, name in enumerate(leading_packages())}
    wanted = sorted(request.requirements, key=lambda one: rank.get(canonical(one.name), len(rank)))
    family = TORCH_FAMILY if request.torch_backend else ()
    # uv's cut-off does not reach these, so constraints hold them to the day.
    uncut = [*family, *sorted(undated)] if as_of else index.packages()
    constraints = [
        *request.constraints,
        *(bound for bound in bounds if not bound.adds),
        *(_released_by(options.as_of, uncut) if options.as_of else ()),
    ]
    arguments = [
        "--overrides=overrides.in",
        "--only-binary=:all:",
        *(f"--no-binary={name}" for name in stacks["source_only"]),
        *(
            [cut_off(as_of), *(f"--exclude-newer-package={name}=false" for name in sorted(undated))]
            if as_of
            else []
        ),
        *(f"--find-links={torch_listing(str(request.torch_backend), name)}" for name in family),
        *index_arguments(options),
    ]
    inputs: dict[str, Sequence[object]] = {
        "request.in": [*wanted, *(bound for bound in bounds if bound.adds)],
        "constraints.in": constraints,
        "overrides.in": request.overrides,
        "pins.txt": [f"{name}=={version}" for name, version in options.kept.items()],
    }
    return _compile(inputs, arguments, options.target)


def compile_alone(specs: Iterable[str], arguments: Sequence[str], target: Facts, output: str) -> str:
    """Just these packages, without what they require, in the format that the output's name implies."""
    inputs = {"request.in": list(specs), "constraints.in": []}
    source_only = (f"--no-binary={name}" for name in table("stacks")["source_only"])
    return _compile(inputs, ["--no-deps", "--only-binary=:all:", *source_only, *arguments], target, output)


def cut_off(as_of: date) -> str:
    return f"--exclude-newer={as_of + timedelta(days=1)}T00:00:00Z"


def index_arguments(options: LockOptions) -> list[str]:
    """A requirements file's index options, as arguments that make uv choose as pip would.

    --index-url becomes --default-index, since UV_DEFAULT_INDEX would outrank the former.
    """
    given = options.request.index_options
    main = [option for option in given if option.startswith("--index-url=")]
    extra = any(option.startswith("--extra-index-url") for option in given)
    return [
        *(option.replace("--index-url", "--default-index", 1) for option in main[-1:]),
        *(option for option in given if option not in main),
        *(["--index-strategy=unsafe-best-match"] if extra else []),
    ]


def _compile(
    inputs: Mapping[str, Sequence[object]], arguments: Sequence[str], target: Facts, output: str = "pins.txt"
) -> str:
    """Run `uv pip compile` on `inputs`, which maps a file's name to its lines, and return what it wrote."""
    by_url = _by_url(inputs)
    command = [
        *("pip", "compile", "request.in", "--constraints=constraints.in", f"--output-file={output}"),
        *("--generate-hashes", "--no-header", "--no-annotate", f"--python={sys.executable}"),
        *_platform(target),
        *(argument for argument in arguments if argument.removeprefix("--no-binary=") not in by_url),
    ]
    metadata = [entry for entry in _source_metadata() if entry["name"] not in by_url]
    try:
        with tempfile.TemporaryDirectory(prefix="envcheck-") as name:
            for file, lines in inputs.items():
                Path(name, file).write_text(_text(lines), encoding="utf-8")
            done = run_uv(command, Path(name), {"dependency-metadata": metadata})
            if done.returncode == 0:
                return Path(name, output).read_text(encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write a temporary file: {error.strerror}") from error
    if "No solution found" in done.stderr:
        raise NoResolutionError(done.stderr.partition("No solution found")[2].partition("\n")[2])
    raise UnreachableError(f"uv could not resolve:\n{done.stderr}")


def _by_url(inputs: Mapping[str, Sequence[object]]) -> set[str]:
    lines = (str(line) for line in inputs["request.in"])
    return {canonical(re.split(r"[^\w.-]", line)[0]) for line in lines if "://" in line}


def _platform(target: Facts) -> list[str]:
    return [f"--python-version={target.python}", f"--python-platform={uv_platform(target)}"]


def _text(lines: Iterable[object]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _released_by(day: date, names: Iterable[str]) -> Iterator[str]:
    """The cut-off as constraints, for the packages whose dates envcheck knows."""
    for name in names:
        if before := [release.version for release in index.releases(name) if release.date <= day]:
            yield f"{name}<={before[-1]}"


def _source_metadata() -> Iterator[dict[str, Any]]:
    """What each source-only package requires, so that uv need not run its setup.py to learn it."""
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
