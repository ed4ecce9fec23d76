"""The installed distributions, read from their metadata folders.

importlib.metadata takes ten times as long, as it parses every README, and hides duplicates.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from envcheck.errors import InputError
from envcheck.records.facts import Copy, Origin, Package
from envcheck.urls import file_name, read_direct_url
from envcheck.versions import canonical

# pip renames a folder to "~..." while it uninstalls, and leaves it if it is interrupted.
_METADATA = re.compile(r"([A-Za-z0-9][\w.]*?(?:-[A-Za-z][\w.]*)*)(?:-(\d[^-]*))?(?:-py.*)?\.(dist|egg)-info")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_HEADER = re.compile(r"\n((?i:name|version|requires-dist|requires-python)):(.*)")


@dataclass(frozen=True)
class Distribution:
    package: Package
    metadata: Path
    installer: str


def read_distributions(sys_path: Iterable[str]) -> dict[str, Distribution]:
    """For each name, the copy that an import finds, with the copies that it hides."""
    copies = defaultdict(list)
    for folder in dict.fromkeys(map(os.path.realpath, sys_path)):
        for found in _in_folder(Path(folder)):
            copies[found.package.name].append(found)
    return {name: _with_hidden(*found) for name, found in sorted(copies.items())}


def main_installer(distributions: Iterable[Distribution]) -> str | None:
    counts = Counter(found.installer for found in distributions if found.installer)
    return counts.most_common(1)[0][0] if counts else None


def _with_hidden(first: Distribution, *others: Distribution) -> Distribution:
    # An editable install often has a second record of itself in its source folder.
    hidden = tuple(
        Copy(other.package.version, same_folder=other.metadata.parent == first.metadata.parent)
        for other in others
        if other.package.version != first.package.version
    )
    return replace(first, package=replace(first.package, hidden=hidden))


def _in_folder(folder: Path) -> Iterator[Distribution]:
    try:
        names = os.listdir(folder)  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        if folder.name.endswith("-packages"):
            raise InputError(f"cannot read {folder}: {error.strerror}") from error
        return
    found = [(folder / name, match) for name in names if (match := _METADATA.fullmatch(name))]
    if "EGG-INFO" in names and (match := _METADATA.fullmatch(f"{folder.name}-info")):
        found.append((folder / "EGG-INFO", match))
    # Of two records in one folder, the code is likelier to be that of the one written last.
    found.sort(key=lambda pair: -_written(pair[0]))
    for path, match in found:
        yield _read(path, match)


def _written(path: Path) -> int:
    try:
        return path.lstat().st_mtime_ns
    except OSError:
        return 0


def _read(path: Path, named: re.Match[str]) -> Distribution:
    egg = named[3] == "egg"
    headers = _headers(path / ("PKG-INFO" if egg else "METADATA")) or _headers(path)
    requires = headers.get("requires-dist") or (_egg_requires(_text(path / "requires.txt")) if egg else [])
    installer = _text(path / "INSTALLER").strip()
    origin, source = _origin(path, installer, egg)
    package = Package(
        name=canonical(headers.get("name", [""])[0] or named[1]),
        version=headers.get("version", [""])[0] or named[2],
        requires=tuple(requires) if headers else None,
        requires_python=headers.get("requires-python", [""])[0] or None,
        origin=origin,
        source=source,
    )
    return Distribution(package, path, installer)


def _headers(path: Path) -> dict[str, list[str]]:
    """The few fields that we use. The README below them, often far longer, is not read."""
    data = b""
    with suppress(OSError), path.open("rb") as file:
        while not (end := _BLANK_LINE.search(data)) and (more := file.read(max(len(data), 8192))):
            data += more
        data = data[: end.start()] if end else data
    headers: dict[str, list[str]] = {}
    for key, value in _HEADER.findall("\n" + data.decode("utf-8-sig", errors="replace")):
        headers.setdefault(key.lower(), []).append(value.strip())
    return headers


def _egg_requires(text: str) -> list[str]:
    """requires.txt groups its lines under `[extra:marker]`."""
    requires, condition = [], ""
    for line in map(str.strip, text.splitlines()):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            condition = " and ".join(
                filter(None, [marker and f"({marker})", extra and f'extra == "{extra}"'])
            )
        elif line:
            requires.append(f"{line}; {condition}" if condition else line)
    return requires


def _origin(path: Path, installer: str, egg: bool) -> tuple[Origin | None, str | None]:
    if installer == "conda":  # its direct_url.json names the folder that the package was built in
        return "conda", None
    if egg:
        in_site = {"site-packages", "dist-packages"} & set(path.parts)
        return (None if in_site else "editable"), None
    if not os.path.exists(path / "direct_url.json"):  # noqa: PTH110 - never raises
        return "index", None
    direct = read_direct_url(path)
    if direct is None:
        return None, None
    if direct.vcs_info:
        return "vcs", direct.vcs_info.commit_id or None
    if direct.dir_info and direct.dir_info.editable:
        return "editable", None
    file = file_name(direct.url)
    return "file", file if file.endswith(".whl") else None


def _text(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="replace")
    except OSError:
        return ""
