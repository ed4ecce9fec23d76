"""What pip and uv print: list, freeze and show."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Literal

from envcheck.dumps.merge import listing
from envcheck.dumps.names import NAME, VERSION, is_known, leading_version, package_name
from envcheck.records.facts import Facts, Package
from envcheck.urls import file_name
from envcheck.versions import canonical, within

_HEADER = re.compile(r"\|?\s*Package[\s|]+Version\b.*")
_RULER = re.compile(r"[-:| ]{3,}")
# After the version: a build number, a location, or what `--outdated` and `-v` add.
_ROW = re.compile(
    rf"(?:[-*|] +)?(?P<name>{NAME})[\s|]+v?(?P<version>{VERSION})"
    r"(?:\s+\d\S*(?:\s+(?:wheel|sdist))?)?(?:\s+(?P<path>(?:/|~|[A-Z]:\\).*))?(?:\s*\|)?"
)
_PIN = re.compile(rf"({NAME})(?:\[[\w,. -]*\])? ?===? ?({VERSION})")
_DIRECT = re.compile(rf"({NAME})(?:\[[\w,. -]*\])? @ (\S+)")
_EDITABLE = re.compile(r"-e (\S+)")
_EDITABLE_NOTE = re.compile(rf"# Editable .*\(({NAME})==({VERSION})\)")
_BULLET = re.compile(r"^(?:[-*+]|\[pip3?\]) +")
_JSON = re.compile(rf'\{{\s*"name": ?"({NAME})",\s*"version": ?"({VERSION})"')
_USING = re.compile(r"Using Python (\d\.\d+\.\d+)\S* environment")

# Without --all, `pip freeze` leaves these out. From Python 3.12 it leaves out only pip.
_BUILD_TOOLS = frozenset({"pip", "setuptools", "wheel", "distribute"})


def read_table(lines: Sequence[str]) -> Facts:
    rows = [line for line in lines if not _RULER.fullmatch(line) and line]
    packages: list[Package] = []
    headed = False
    for is_row, group in groupby(rows, key=lambda line: bool(_ROW.fullmatch(line))):
        run = list(group)
        if not is_row:
            headed = bool(_HEADER.fullmatch(run[-1]))
            continue
        found = [package for line in run if (package := _row(line))]
        # Rows with no header are the output of grep, or were typed.
        if headed or any(is_known(package.name) or package.name == "python" for package in found):
            packages += found
    python = next((using[1] for line in lines if (using := _USING.match(line))), None)
    facts = listing(packages)
    return replace(facts, python=python or facts.python)


def read_json(text: str) -> Facts:
    """`pip list --format json`, which is one long line."""
    return listing(
        Package(canonical(name), leading_version(version)) for name, version in _JSON.findall(text)
    )


def read_freeze(lines: Sequence[str]) -> Facts:
    # uv reports an install as "- old==1" and "+ new==2".
    replaced = {pin[1] for line in lines if line.startswith("+ ") and (pin := _PIN.match(line, 2))}
    kept = (line for line in lines if not (line.startswith("- ") and line[2:].split("==")[0] in replaced))
    return listing(package for line in kept for package in _frozen(line))


def read_show(lines: Sequence[str]) -> Facts:
    packages: list[Package] = []
    absent: set[str] = set()
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        name = re.fullmatch(rf"Name: ({NAME})", line)
        if name and following.startswith("Version: "):
            packages.append(Package(canonical(name[1]), leading_version(following.removeprefix("Version: "))))
        elif packages and line.startswith("Editable project location: "):
            packages[-1] = replace(packages[-1], origin="editable")
        elif missing := re.fullmatch(r"(?i)warning: Package\(s\) not found(?: for)?: (.+)", line):
            absent |= {canonical(name) for name in re.findall(NAME, missing[1])}
    return replace(listing(packages), absent=frozenset(absent))


def installer(lines: Sequence[str], facts: Facts) -> Literal["pip", "uv", "conda"] | None:
    if any(_USING.match(line) or re.search(r"\buv pip (list|freeze|show)\b", line) for line in lines):
        return "uv"
    if _is_uv_freeze(lines):
        return "uv"
    if "torch" in facts.packages and facts.packages["torch"].origin == "conda":
        return "conda"
    asked_pip = re.compile(r"\bpip3? (list|freeze|show)\b|^\[pip3?\]|\bpypi_0\b|^- pip:$")
    return "pip" if any(map(asked_pip.search, lines)) else None


def hidden_by_freeze(lines: Sequence[str], facts: Facts) -> frozenset[str]:
    """The packages that may be installed although a whole listing lacks them."""
    if any(map(_HEADER.fullmatch, lines)) or "pip" in facts.packages or _is_uv_freeze(lines):
        return frozenset()
    hidden = frozenset({"pip"}) if within(facts.python, ">=3.12") else _BUILD_TOOLS
    return hidden - facts.packages.keys()


def has_unnamed_editable(lines: Sequence[str]) -> bool:
    """uv prints only the folder of an editable install, which may hold any package."""
    return any(
        _EDITABLE.fullmatch(line) and not _EDITABLE_NOTE.fullmatch(before) and not any(_frozen(line))
        for before, line in zip(["", *lines], lines, strict=False)
    )


def _is_uv_freeze(lines: Sequence[str]) -> bool:
    """pip spells these Jinja2, MarkupSafe and PyYAML. A compiled requirements file explains its pins."""
    names = {line.partition("==")[0] for line in lines}
    return {"jinja2", "markupsafe", "pyyaml"} <= names and not any(name.startswith("# via") for name in names)


def _row(line: str) -> Package | None:
    row = _ROW.fullmatch(line)
    if row is None or row["name"].lower() in ("cuda", "ubuntu", "driver"):
        return None
    editable = row["path"] and not re.search(r"(site|dist)-packages", row["path"])
    version = leading_version(row["version"])
    return Package(package_name(row["name"]), version, origin="editable" if editable else None)


def _frozen(line: str) -> Iterator[Package]:
    if note := _EDITABLE_NOTE.fullmatch(line):
        yield Package(canonical(note[1]), leading_version(note[2]), origin="editable")
    elif editable := _EDITABLE.fullmatch(line):
        egg = re.search(rf"#egg=({NAME})", editable[1])
        name = package_name(egg[1] if egg else file_name(editable[1]))
        if egg or is_known(name):
            yield Package(name, None, origin="editable", source=_commit(editable[1]))
    elif direct := _DIRECT.match(line := _BULLET.sub("", line)):
        if "://" in direct[2]:
            yield _from_url(canonical(direct[1]), direct[2])
    elif "==" in line:
        # Markdown may have joined the lines of a freeze into one.
        pins = re.split(r"\s[#\\(]|;|\s--hash", line)[0]
        if not _PIN.sub("", pins).strip(" \t,"):
            for name, version in _PIN.findall(pins):
                if "." in version or len(version) > 5 or is_known(canonical(name)):
                    yield Package(package_name(name), leading_version(version))


def _from_url(name: str, url: str) -> Package:
    """Only the file's name or the commit is kept: the rest may hold a password or a user's name."""
    if re.match(r"(git|hg|svn|bzr)\+", url):
        return Package(name, None, origin="vcs", source=_commit(url))
    file = file_name(url)
    if wheel := re.fullmatch(r"[\w.]+-(\d[\w.+!]*)-[\w.-]+\.whl", file):
        return Package(name, leading_version(wheel[1]), origin="file", source=file)
    if sdist := re.fullmatch(r"[\w.-]+?-(\d[\w.+!]*?)\.(tar\.gz|zip)", file):
        return Package(name, leading_version(sdist[1]), origin="file")
    # conda records the folder that it built the package in.
    return Package(name, None, origin="conda" if re.search(r"_\d{10,}/work", url) else "file")


def _commit(url: str) -> str | None:
    found = re.search(r"@([0-9a-f]{7,40})(?:#|$)", url)
    return found[1] if found else None
