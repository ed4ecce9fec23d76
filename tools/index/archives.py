"""A remote wheel or sdist as `PackageFiles`. Nothing in either is ever run."""

import io
import struct
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable
from typing import IO

from tools.index.remote import RemoteFile

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends in the lengths of the name and of the extra field


class Archive:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = sorted(names)
        self._known = set(self._names)
        for name in self._names:
            while (name := name.rpartition("/")[0]) and name not in self._known:
                self._known.add(name)

    def names(self, folder: str = "") -> list[str]:
        prefix = f"{folder.strip('/')}/" if folder else ""
        return [name for name in self._names if name.startswith(prefix)]

    def files_in(self, folder: str) -> list[str]:
        return [name for name in self.names(folder) if name.rpartition("/")[0] == folder]

    def exists(self, name: str) -> bool:
        return name.rstrip("/") in self._known

    def read(self, name: str) -> bytes:
        raise NotImplementedError

    def open(self, name: str) -> IO[bytes]:
        return _spooled([self.read(name)])

    def checksum(self, name: str) -> str:
        """Equal for equal contents, in any archive."""
        data = self.read(name)
        return f"{zlib.crc32(data):08x}-{len(data)}"

    def prefetch(self, names: Iterable[str]) -> None:
        """Say which files are about to be read, so that they come in a few requests."""


class Wheel(Archive):
    def __init__(self, remote: RemoteFile) -> None:
        self._remote = remote
        # zipfile would report a failed request as a file that is no zip.
        remote.prefetch([(remote.size - 1, remote.size)])
        self._zip = zipfile.ZipFile(remote)
        self._members = {member.filename: member for member in self._zip.infolist() if not member.is_dir()}
        super().__init__(self._members)

    def read(self, name: str) -> bytes:
        return self._zip.read(self._member(name))

    def open(self, name: str) -> IO[bytes]:
        """Binaries run to a gigabyte and are read once, so they stay out of the cache."""
        member = self._member(name)
        if member.compress_type != zipfile.ZIP_DEFLATED:
            return super().open(name)
        self._remote.seek(member.header_offset)
        lengths = _LOCAL_HEADER.unpack(self._remote.read(_LOCAL_HEADER.size))
        start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
        inflate = zlib.decompressobj(-zlib.MAX_WBITS).decompress
        return _spooled(map(inflate, self._remote.stream(start, start + member.compress_size)))

    def checksum(self, name: str) -> str:
        member = self._member(name)
        return f"{member.CRC:08x}-{member.file_size}"

    def prefetch(self, names: Iterable[str]) -> None:
        members = map(self._member, names)
        self._remote.prefetch(
            (each.header_offset, each.header_offset + each.compress_size) for each in members
        )

    def _member(self, name: str) -> zipfile.ZipInfo:
        if name not in self._members:
            raise FileNotFoundError(name)
        return self._members[name]


class Sdist(Archive):
    """Names lose the top folder and a leading src/, so that they read as in a wheel."""

    def __init__(self, remote: RemoteFile) -> None:
        self._contents: dict[str, bytes] = {}
        with tarfile.open(fileobj=io.BytesIO(remote.read())) as tar:
            for member in tar:
                if member.isfile() and (file := tar.extractfile(member)):
                    self._contents[member.name.partition("/")[2].removeprefix("src/")] = file.read()
        super().__init__(self._contents)

    def read(self, name: str) -> bytes:
        if name not in self._contents:
            raise FileNotFoundError(name)
        return self._contents[name]


def _spooled(chunks: Iterable[bytes]) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115 - the caller closes it
    file.writelines(chunks)
    file.seek(0)
    return file
