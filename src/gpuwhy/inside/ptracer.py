"""Lets gpuwhy's py-spy read this process. Under Yama only its ancestors may, unless it names another."""

from __future__ import annotations

import os

from .guard import shielded

_PR_SET_PTRACER = 0x59616D61
_START_TIME = 19  # among the fields after the name


def identity(pid: int) -> str:
    """With its start, since on another machine, in a container, or later on, the pid is a stranger's."""
    with open(f"/proc/{pid}/stat", "rb") as status:
        return f"{pid}:{int(status.read().rpartition(b')')[2].split()[_START_TIME])}"


def arm(tracer: str) -> None:
    """Only as a process starts, so that one which the job names later stands. A fork does not inherit it."""
    _admit(tracer)
    os.register_at_fork(after_in_child=lambda: _admit(tracer))


def _admit(tracer: str) -> None:
    with shielded:
        pid = int(tracer.partition(":")[0])
        if os.path.exists(f"/proc/{pid}") and identity(pid) == tracer:
            native = __import__("_ctypes")  # ctypes itself is too dear to import at every start
            native.call_function(native.dlsym(native.dlopen(None), "prctl"), (_PR_SET_PTRACER, pid, 0, 0, 0))
