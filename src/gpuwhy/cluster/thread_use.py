"""What the kernel has counted of each thread of a job. It sees work that no stack or variable shows."""

import contextlib
import os
import re
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gpuwhy.host import processes

HOOK_NAME = rb"gpuwhy-(\d+)\n?"  # of the hook's thread, with the descriptor that its faulthandler writes to
Thread = tuple[int, int]  # the process's id, and the thread's


class Use(NamedTuple):
    cpu_seconds: float = 0  # for a first thread, with the children that its process has waited for
    waits: int = 0  # how often it has gone to sleep
    preemptions: int = 0
    io_bytes: int = 0
    is_on_disk: bool = False  # in a wait that no signal ends


def read_threads(pids: Iterable[int]) -> dict[Thread, Use]:
    """Without the hook's, which works only because it is asked."""
    uses = {}
    for pid in pids:
        with contextlib.suppress(OSError):
            for thread in map(int, os.listdir(f"/proc/{pid}/task")):
                name, _, stat = processes.read(pid, f"task/{thread}/stat").partition(b"(")[2].rpartition(b")")
                switches = re.findall(rb"ctxt_switches:\s*(\d+)", processes.read(pid, f"task/{thread}/status"))
                if (fields := stat.split()) and not re.fullmatch(HOOK_NAME, name):
                    waits, preemptions = map(int, switches or (0, 0))
                    moved = re.findall(rb"[rw]char: (\d+)", processes.read(pid, f"task/{thread}/io"))
                    seconds = sum(map(int, fields[11 : 15 if thread == pid else 13])) / os.sysconf("SC_CLK_TCK")
                    uses[pid, thread] = Use(seconds, waits, preemptions, sum(map(int, moved)), fields[0] == b"D")
    return uses


class Stirrings:
    """When each thread was last seen to run, and to wake. One that is new has just done both."""

    def __init__(self) -> None:
        self._uses: Mapping[Thread, Use] = {}
        self.read_at = 0.0
        self.ran_at: dict[Thread, float] = {}
        self.woke_at: dict[Thread, float] = {}

    def read(self, pids: Iterable[int]) -> None:
        now, before, self._uses = time.monotonic(), self._uses, read_threads(pids)
        self.read_at = now
        self.ran_at = {
            thread: self.ran_at[thread] if before.get(thread) == use and not use.is_on_disk else now
            for thread, use in self._uses.items()
        }
        self.woke_at = {
            thread: self.woke_at[thread] if thread in before and before[thread].waits == use.waits else now
            for thread, use in self._uses.items()
        }
