"""The file locks that a job's processes are waiting for, and who holds them."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpuwhy.host import processes

# A lock that is held, or with an arrow one that waits for the lock of the same number.
_LOCK = r"(?m)^(\d+): +(-> +)?(?:FLOCK|POSIX|OFDLCK) +\w+ +\w+ +(-?\d+) +\w+:\w+:(\d+) "
_LONGEST_COMMAND = 80


class LockWait(NamedTuple):
    path: str | None
    holder: int | None  # None if the process that took the lock has left it to another, or is not seen from here
    command: str
    is_the_jobs_own: bool

    def show(self) -> str:
        if self.holder is None:
            return f"{self.path or 'a file'}, whose holder is not known"
        return f"{self.path or 'a file'}, which pid {self.holder}{f' ({self.command})' if self.command else ''} holds"


def lock_waits(job: Collection[int]) -> tuple[LockWait, ...]:
    locks = []
    with suppress(OSError):
        locks = re.findall(_LOCK, Path("/proc/locks").read_text())
    holders = {number: int(pid) for number, arrow, pid, _ in locks if not arrow}
    waits = []
    for number, arrow, pid, inode in locks:
        if arrow and int(pid) in job:
            holder = holders.get(number, 0)
            process = processes.describe(holder) if holder > 0 and processes.is_alive(holder) else None
            command = " ".join(process.words)[:_LONGEST_COMMAND] if process else ""
            waits.append(
                LockWait(_open_file(int(pid), int(inode)), holder if process else None, command, holder in job)
            )
    return tuple(waits)


def _open_file(pid: int, inode: int) -> str | None:
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            if link.stat().st_ino == inode:
                return os.readlink(link)
    return None
