"""How much processes compute, wait for a core, and read or write."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterable

from gpuwhy.host import processes
from gpuwhy.model.activity import CpuUse
from gpuwhy.model.units import MIB

WORKING_BYTES_A_SECOND = MIB // 10  # a job that reads or writes more has not stopped


def cpu_seconds(pid: int, *, with_children: bool = True) -> float:
    """That of all its threads, and of the children that it has waited for."""
    ticks = processes.read(pid, "stat").rpartition(b")")[2].split()[11 : 15 if with_children else 13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def io_bytes(pid: int) -> int:
    return _counted(processes.read(pid, "io"), b"[rw]char")


def written_bytes(pid: int) -> int:
    """Since it started, with those of the children that it has waited for."""
    return _counted(processes.read(pid, "io"), b"wchar")


def _counted(listing: bytes, names: bytes) -> int:
    return sum(map(int, re.findall(names + rb": (\d+)", listing)))


def _first_threads_io_bytes(pid: int) -> int:
    return _counted(processes.read(pid, f"task/{pid}/io"), b"[rw]char")


def _queued_seconds(pid: int) -> float:
    return sum(map(int, processes.read(pid, "schedstat").split()[1:2])) / 1e9


class CpuMeter:
    """Each process counts for as long as it is seen, since a loader's workers may be replaced at every epoch."""

    def __init__(self) -> None:
        self._last: dict[int, tuple[float, ...]] = {}
        self._seconds: Counter[int] = Counter()
        self._computing: Counter[int] = Counter()
        self._queued: Counter[int] = Counter()
        self._moved: Counter[int] = Counter()

    def read(self, pids: Iterable[int]) -> None:
        now = {pid: _totals(pid) for pid in pids}
        totals = (self._seconds, self._computing, self._queued, self._moved)
        for pid in now.keys() & self._last.keys():
            passed = [new - old for new, old in zip(now[pid], self._last[pid], strict=True)]
            if min(passed) >= 0:  # or else it has just ended
                for total, amount in zip(totals, passed, strict=True):
                    total.update({pid: amount})
        self._last = now

    def use(self, pid: int) -> CpuUse | None:
        seconds = self._seconds[pid]
        if not seconds:
            return None
        return CpuUse(self._computing[pid] / seconds, self._queued[pid] / seconds, bool(self._moved[pid]))


def _totals(pid: int) -> tuple[float, ...]:
    return time.monotonic(), cpu_seconds(pid, with_children=False), _queued_seconds(pid), _first_threads_io_bytes(pid)
