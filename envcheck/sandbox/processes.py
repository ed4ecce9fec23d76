"""The processes below one, as /proc shows them."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_TICKS = os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    threads: int
    resident_bytes: int
    cpu_seconds: float
    working: bool  # it runs, waits for a core, or waits for a disk

    def read(self, name: str) -> str:
        """One of its files under /proc; empty once it has ended."""
        try:
            return Path(f"/proc/{self.pid}/{name}").read_text(errors="replace")
        except OSError:
            return ""

    def own_bytes(self) -> int:
        """Its memory, with each page that it shares counted in proportion."""
        for line in self.read("smaps_rollup").splitlines():
            if line.startswith("Pss:"):
                return int(line.split()[1]) * 1024
        return 0


def descendants(ancestor: int) -> list[Process]:
    children: dict[int, list[Process]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError, IndexError):
            # The fields of proc_pid_stat(5) from the third on. The name before them may hold anything.
            fields = Path(f"/proc/{name}/stat").read_bytes().rpartition(b")")[2].split()
            if fields[0] != b"Z":
                process = Process(
                    pid=int(name),
                    parent=int(fields[1]),
                    threads=int(fields[17]),
                    resident_bytes=int(fields[21]) * _PAGE_BYTES,
                    cpu_seconds=(int(fields[11]) + int(fields[12])) / _TICKS,
                    working=fields[0] in (b"R", b"D"),
                )
                children.setdefault(process.parent, []).append(process)
    found = children.pop(ancestor, [])
    for process in found:
        found.extend(children.pop(process.pid, ()))
    return found
