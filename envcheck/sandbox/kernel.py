"""The system calls that Python 3.10 has no function for."""

import ctypes
import fcntl
import os
import platform
import socket
import struct
from pathlib import Path

_libc = ctypes.CDLL(None, use_errno=True)

_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC = 0x1, 0x20, 0x1000, 0x4000
NO_PROGRAMS = 0x2 | 0x4 | 0x8  # MS_NOSUID, MS_NODEV and MS_NOEXEC
_MNT_DETACH = 2
_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 36, 38
_SYS_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41, "ppc64le": 203}
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 0x1


def mount(kind: str, target: Path, options: str = "", flags: int = 0) -> None:
    _checked(_libc.mount(kind.encode(), bytes(target), kind.encode(), flags, os.fsencode(options)), target)


def bind(source: Path, target: Path) -> None:
    _checked(_libc.mount(bytes(source), bytes(target), None, _MS_BIND | _MS_REC, None), source)


def make_read_only(target: Path) -> None:
    # In a user namespace, a remount must repeat the flags that the mount came with.
    inherited = os.statvfs(target).f_flag & NO_PROGRAMS
    flags = _MS_REMOUNT | _MS_BIND | _MS_RDONLY | inherited
    _checked(_libc.mount(None, bytes(target), None, flags, None), target)


def change_root(root: Path) -> None:
    """Make `root` the root, and drop the old one so that no path leads back to it. See pivot_root(2)."""
    os.chdir(root)
    _checked(_libc.syscall(_SYS_PIVOT_ROOT[platform.machine()], b".", b"."), root)
    _checked(_libc.umount2(b".", _MNT_DETACH), root)
    os.chdir("/")


def raise_loopback() -> None:
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def become(uid: int, gid: int) -> None:
    """Take the user's own ids again, in an inner namespace from which no mount can be undone."""
    _checked(_libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS), "unshare")
    Path("/proc/self/uid_map").write_text(f"{uid} 0 1")
    Path("/proc/self/gid_map").write_text(f"{gid} 0 1")
    _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl")


def adopt_orphans() -> None:
    _checked(_libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), "prctl")


def _checked(result: int, subject: object) -> None:
    if result != 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), str(subject))
