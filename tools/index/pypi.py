"""The releases of a package, as the simple index lists them (PEP 691 and PEP 700)."""

import contextlib
import os
from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

import envcheck.cache
from tools.index.archives import Archive, Sdist, Wheel
from tools.index.remote import TIMEOUT, RemoteFile, session


def cache_folder() -> Path:
    return envcheck.cache.folder() / "index-builder"


@dataclass(frozen=True)
class Upload:
    filename: str
    url: str
    size: int
    date: date
    yanked: bool
    requires_python: str | None
    tags: frozenset[Tag]  # empty for an sdist

    def files(self) -> Archive:
        # PyPI never reuses a file name, so the name is a safe key.
        remote = RemoteFile(self.url, self.size, cache_folder() / "blocks" / self.filename)
        return Wheel(remote) if self.tags else Sdist(remote)


@dataclass(frozen=True)
class Published:
    """One release of one package."""

    package: str
    version: str
    uploads: tuple[Upload, ...]

    @property
    def date(self) -> date:
        return min(upload.date for upload in self.uploads)

    @property
    def yanked(self) -> bool:
        return all(upload.yanked for upload in self.uploads)

    @property
    def upload(self) -> Upload:
        """The file that speaks for the release: what Linux on x86_64 gets, for the Python nearest 3.11."""
        return min(self.uploads, key=_preference)

    def files(self) -> Archive:
        return self.upload.files()


@cache
def published(package: str) -> tuple[Published, ...]:
    """Ascending. Pre-releases are left out, unless the package has made nothing else."""
    index = os.environ.get("ENVCHECK_INDEX_URL", "https://pypi.org/simple").rstrip("/")
    accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
    response = session().get(f"{index}/{package}/", headers=accept, timeout=TIMEOUT)
    response.raise_for_status()
    uploads = defaultdict(list)
    for file in response.json()["files"]:
        if named := _version_and_tags(file["filename"]):
            uploads[named[0]].append(
                Upload(
                    filename=file["filename"],
                    url=file["url"],
                    size=file["size"],
                    date=date.fromisoformat(file["upload-time"][:10]),
                    yanked=bool(file.get("yanked")),
                    requires_python=file.get("requires-python") or None,
                    tags=named[1],
                )
            )
    versions = [version for version in uploads if not version.is_prerelease] or list(uploads)
    return tuple(Published(package, str(version), tuple(uploads[version])) for version in sorted(versions))


def _version_and_tags(filename: str) -> tuple[Version, frozenset[Tag]] | None:
    with contextlib.suppress(InvalidWheelFilename, InvalidVersion):
        if filename.endswith(".whl"):
            _, version, _, tags = parse_wheel_filename(filename)
            return version, tags
        if filename.endswith(".tar.gz"):
            return Version(filename.removesuffix(".tar.gz").rpartition("-")[2]), frozenset()
    return None


def _preference(upload: Upload) -> tuple[int, int, str]:
    if not upload.tags:
        return 2, 0, upload.filename
    return min((_platform_rank(tag), _python_distance(tag), upload.filename) for tag in upload.tags)


def _platform_rank(tag: Tag) -> int:
    if tag.platform.startswith(("manylinux", "linux")) and tag.platform.endswith("x86_64"):
        return 0
    return 1 if tag.platform == "any" else 3


def _python_distance(tag: Tag) -> int:
    minor = tag.interpreter.removeprefix("cp3")
    if minor.isdigit():
        return abs(int(minor) - 11)
    return 0 if tag.interpreter == "py3" else 99
