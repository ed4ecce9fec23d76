"""The sandbox's root: the host's folders, each under an overlay whose upper layer is in memory.

An overlay does what a read-only mount does not. It takes writes, and a socket or a named pipe seen through it
is no longer the host's.
"""

import os
import re
import shutil
import stat
from collections import deque
from contextlib import suppress
from pathlib import Path

from envcheck.sandbox import kernel
from envcheck.sandbox.spec import Spec

_OWN = tuple(map(Path, ("/proc", "/sys", "/dev", "/run", "/tmp")))
_DEVICES = ("null", "zero", "full", "random", "urandom")
_DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}
# The kernel lets the host's root write here from any namespace.
_KERNEL_SETTINGS = ("sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi", "driver")
_COPIED_BYTES = 2**18
_OPENED_FOLDERS = 2000


class Root:
    """A new root in `stage`, an empty folder that lies in none of the kept ones."""

    def __init__(self, stage: Path, spec: Spec) -> None:
        self.left_out: list[str] = []  # the folders on which the kernel refused an overlay
        self._spec = spec
        self._stage = stage
        self._root = stage / "root"
        self._mount_points = _mount_points()
        self._overlays = 0

    def enter(self) -> None:
        kernel.mount("tmpfs", self._stage, f"size={self._spec.layer_bytes},mode=755")
        self._root.mkdir()
        kernel.bind(self._root, self._root)  # pivot_root takes only a mount point
        self._mirror_entries(Path("/"))
        self._make_own_folders()
        for kept in sorted({Path(folder).resolve() for folder in self._spec.kept} - {Path("/"), *_OWN}):
            self._keep(kept)
        for path in self._spec.hidden:
            self._hide(self._inside(Path(path).resolve()))
        for pipe in map(Path, self._spec.pipes):
            self._bind_file(pipe.resolve())
        kernel.change_root(self._root)

    def _inside(self, path: Path) -> Path:
        return self._root / path.relative_to("/")

    def _mirror(self, folder: Path) -> None:
        # In a user namespace the kernel refuses an overlay on a folder that has a mount below it.
        if any(folder in point.parents for point in self._mount_points):
            self._mirror_entries(folder)
        else:
            self._overlay(folder)

    def _mirror_entries(self, folder: Path) -> None:
        for entry in folder.iterdir():
            if entry in _OWN or entry == self._stage:
                continue
            with suppress(PermissionError, FileNotFoundError):  # the user could not have read it either
                self._mirror_entry(entry)

    def _mirror_entry(self, entry: Path) -> None:
        target = self._inside(entry)
        try:
            found = entry.lstat()
        except OSError:  # a stale mount
            return
        if stat.S_ISLNK(found.st_mode):
            target.symlink_to(entry.readlink())
        elif stat.S_ISDIR(found.st_mode):
            target.mkdir()
            self._mirror(entry)
        elif stat.S_ISREG(found.st_mode) and found.st_size <= _COPIED_BYTES:
            shutil.copy(entry, target)
        elif stat.S_ISREG(found.st_mode):
            kernel.make_read_only(self._bind_file(entry))

    def _overlay(self, folder: Path, *, writable_below: bool = False) -> None:
        self._overlays += 1
        upper, work = self._stage / f"upper{self._overlays}", self._stage / f"work{self._overlays}"
        upper.mkdir()
        work.mkdir()
        if writable_below:
            _open_folders(folder, upper)
        # By descriptor, since a folder's name may hold the commas and colons that separate the options.
        lower = os.open(folder, os.O_PATH)
        try:
            options = f"lowerdir=/proc/self/fd/{lower},upperdir={upper},workdir={work},userxattr"
            kernel.mount("overlay", self._inside(folder), options)
        except OSError:
            self.left_out.append(str(folder))
        finally:
            os.close(lower)

    def _keep(self, folder: Path) -> None:
        """Give the folder an overlay of its own, since one further up may not be the user's to write."""
        target = self._inside(folder)
        if not os.path.isdir(folder):  # noqa: PTH112 - never raises
            if os.path.isfile(folder) and not target.exists():  # noqa: PTH113
                with suppress(PermissionError):
                    self._mirror_entry(folder)
            return
        if not os.access(folder, os.R_OK):
            return
        has_mounts = any(folder in point.parents for point in self._mount_points)
        if has_mounts and target.exists():
            return
        target.mkdir(parents=True, exist_ok=True)
        if has_mounts:
            self._mirror_entries(folder)
        else:
            self._overlay(folder, writable_below=True)
            if str(folder) in self.left_out:
                raise OSError(f"the kernel refuses an overlay on {folder}")

    def _make_own_folders(self) -> None:
        for folder in _OWN:
            self._inside(folder).mkdir()
        device_folder = self._inside(Path("/dev"))
        for name in _DEVICES:
            self._bind_file(Path("/dev", name))
        for name, target in _DEVICE_LINKS.items():
            (device_folder / name).symlink_to(target)
        for name in ("pts", "shm"):
            (device_folder / name).mkdir()
        kernel.mount("devpts", device_folder / "pts", "newinstance,ptmxmode=666")
        for shared in (device_folder / "shm", self._root / "tmp"):
            shared.chmod(0o1777)

        kernel.mount("proc", self._root / "proc", flags=kernel.NO_PROGRAMS)
        for settings in (self._root / "proc" / name for name in _KERNEL_SETTINGS):
            if settings.exists():
                kernel.bind(settings, settings)
                kernel.make_read_only(settings)
        with suppress(PermissionError):  # a container that masks parts of /sys gets none
            kernel.mount("sysfs", self._root / "sys", flags=kernel.NO_PROGRAMS)
            kernel.make_read_only(self._root / "sys")

    def _bind_file(self, source: Path) -> Path:
        target = self._inside(source)
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.touch()
        kernel.bind(source, target)
        return target

    def _hide(self, target: Path) -> None:
        if os.path.isdir(target):  # noqa: PTH112 - never raises
            kernel.mount("tmpfs", target, "size=1m")
        elif os.path.isfile(target):  # noqa: PTH113
            empty = self._stage / f"empty{len(os.listdir(self._stage))}"  # noqa: PTH208
            empty.touch()
            kernel.bind(empty, target)


def _open_folders(lower: Path, upper: Path) -> None:
    """Let the user write in the nearer folders that they share with others.

    The namespace knows only the user's own ids, and an overlay cannot copy up a folder with any other.
    """
    waiting = deque([lower])
    for _ in range(_OPENED_FOLDERS):
        if not waiting:
            return
        folder = waiting.popleft()
        with suppress(OSError), os.scandir(folder) as entries:
            found = folder.stat()
            if (found.st_uid or found.st_gid) and os.access(folder, os.W_OK):
                (upper / folder.relative_to(lower)).mkdir(parents=True, exist_ok=True)
            for _, entry in zip(range(_OPENED_FOLDERS), entries, strict=False):
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(Path(entry.path))


def _mount_points() -> set[Path]:
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    unescaped = (
        re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), line.split()[4]) for line in lines
    )
    return {Path(os.fsdecode(point)) for point in unescaped}
