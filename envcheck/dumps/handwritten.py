"""What people type in place of a listing: versions in a row, the GPUs, or the last line of an install."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envcheck.catalog.hardware import parse_gpus
from envcheck.dumps.merge import listing
from envcheck.dumps.names import NAME, VERSION, is_known, leading_version, package_name
from envcheck.errors import InputError
from envcheck.records.facts import Facts, Machine, Package

_ITEM = re.compile(r"([A-Za-z][A-Za-z_-]{1,30}?)(?: ?[:=]{1,2} ?| |-|)v?(\d{1,4}\.\d[\w.+]{0,60})")
_BULLET = re.compile(r"^[-*+] +")
_INSTALLED = re.compile(rf"({NAME}?)-({VERSION})")
_GPUS = re.compile(r"(?i)gpus? ?: ?(.{2,60})")
_COUNT = re.compile(r"(?i)^\d+ ?[x*\u00d7]|[x*\u00d7] ?\d{1,2}$")


def read(lines: Sequence[str]) -> Facts:
    plain = [_BULLET.sub("", line) for line in lines]
    facts = listing(package for line in plain for package in _packages(line))
    return replace(facts, machine=next(filter(None, map(_machine, plain)), Machine()))


def _packages(line: str) -> Iterator[Package]:
    """Only from a line that holds nothing else: a sentence may be about another version than the writer's."""
    if line.startswith("Successfully installed "):
        items = [_INSTALLED.fullmatch(word) for word in line.split()[2:]]
    else:
        items = [_ITEM.fullmatch(part.strip()) for part in re.split("[,;\u3001]", line.rstrip(",;."))]
    if all(items):
        for item in filter(None, items):
            name = package_name(item[1])
            if is_known(name) or (name == "python" and item[2].startswith("3.")):
                yield Package(name, leading_version(item[2]))


def _machine(line: str) -> Machine | None:
    stated = _GPUS.fullmatch(line)
    try:
        vendor, gpus = parse_gpus(stated[1]) if stated else (None, ())
    except InputError:
        return None
    if not (stated and gpus):
        return None
    return Machine(vendor=vendor, gpus=gpus, gpus_counted=bool(_COUNT.search(stated[1])))
