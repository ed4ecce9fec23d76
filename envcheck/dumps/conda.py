"""What conda and mamba print: list, list --export and env export."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from envcheck.catalog.labels import labelled_build
from envcheck.dumps.merge import listing
from envcheck.dumps.names import NAME, VERSION, leading_version, package_name
from envcheck.records.facts import Facts, Machine, Package

# A build string ends in its build number (h955ad1f_0), or is the pytorch channel's py310_cu121.
_BUILD = r"[\w.]+_\d+(?:_cp\w+)?|py\d+(?:_[\w.]+)?|0(?=\s+[a-z])"
_ROW = re.compile(rf"({NAME})\s+({VERSION})\s+({_BUILD})(?:\s+\S+)?")
_EXPORTED = re.compile(rf"(?:- )?(?:[\w/-]+::)?({NAME})==?({VERSION})=([\w.]+)")
_EXPORTED_WITHOUT_BUILD = re.compile(rf"- (?:[\w/-]+::)?({NAME})=({VERSION})()")


def read_list(lines: Sequence[str]) -> Facts:
    return _facts(map(_ROW.fullmatch, lines))


def read_export(lines: Sequence[str]) -> Facts:
    """The conda part of an export. Its pip part is a freeze."""
    return _facts(_EXPORTED.fullmatch(line) or _EXPORTED_WITHOUT_BUILD.fullmatch(line) for line in lines)


def read_collected(lines: Sequence[str]) -> Facts:
    """collect_env asks whichever conda is on PATH, so beside pip's lines these only add to what pip shows."""
    rows = (_ROW.fullmatch(line, len("[conda] ")) for line in lines if line.startswith("[conda] "))
    by_pip = {package_name(pin[1]) for line in lines if (pin := re.match(rf"\[pip3?\] ({NAME})==", line))}
    return _facts(row for row in rows if row and (not by_pip or package_name(row[1]) in by_pip))


def _facts(rows: Iterable[re.Match[str] | None]) -> Facts:
    packages = [_package(*row.groups()) for row in rows if row]
    # pip installs over conda's copy, and conda goes on listing both.
    by_pip = {package.name for package in packages if package.origin != "conda"}
    facts = listing(
        package for package in packages if package.origin != "conda" or package.name not in by_pip
    )
    nvcc = facts.version("cuda-nvcc")
    return replace(facts, machine=Machine(nvcc=".".join(nvcc.split(".")[:2]) if nvcc else None))


def _package(name: str, version: str, build: str) -> Package:
    package = Package(package_name(name), leading_version(version))
    if build in ("pypi_0", "dev_0"):
        return replace(package, origin="editable" if build == "dev_0" else None)
    labelled = labelled_build(build)
    return replace(package, origin="conda", build=labelled if labelled.backend else None)
