"""Under `gpuwhy run --stall`, answers when gpuwhy asks what this process is doing.

It adds one thread, which sleeps until a signal is sent to it alone, so that no call of the job is ever interrupted.
"""

from __future__ import annotations

import _thread
import contextlib
import os
import signal
import sys

from .frames import stack_of
from .output import replace_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

# gpuwhy.cluster.hooked sends these.
DESCRIBE, DUMP_CALLS, DUMP_STACKS = (signal.SIGRTMAX - offset for offset in (3, 4, 5))
_NAMING_SECONDS = 1.0
_RENAMED_IN = (2, 8)  # from here on, torch reads the new names, and complains of the old ones
_OLD_NAMES = {
    "TORCH_FR_BUFFER_SIZE": "TORCH_NCCL_TRACE_BUFFER_SIZE",
    "TORCH_FR_DUMP_TEMP_FILE": "TORCH_NCCL_DEBUG_INFO_TEMP_FILE",
}


def _start(folder: str, descriptor: int) -> None:
    unnamed = _thread.allocate_lock()
    unnamed.acquire()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, range(signal.SIGHUP, signal.SIGSYS + 1))
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, range(signal.SIGRTMIN, signal.SIGRTMAX + 1))
        with contextlib.suppress(RuntimeError):  # no more threads may be started
            _thread.start_new_thread(_serve, (folder, descriptor, _thread.get_ident(), unnamed))
            unnamed.acquire(timeout=_NAMING_SECONDS)  # the job may take the interpreter's lock at once, and keep it
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _serve(folder: str, descriptor: int, main_thread: int, unnamed: _thread.LockType) -> None:
    with contextlib.suppress(Exception):
        try:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [DUMP_STACKS])
            with open("/proc/thread-self/comm", "wb") as name:  # this is how gpuwhy finds the thread
                name.write(b"gpuwhy-%d" % descriptor)
        finally:
            unnamed.release()
        while True:
            asked = signal.sigwait([DESCRIBE, DUMP_CALLS])
            with contextlib.suppress(Exception):
                import json

                answer = _describe(main_thread)
                if asked == DUMP_CALLS and answer["rank"] is not None:
                    # Without each call's stack: to name those frames, torch would import its compiler into the job.
                    for backend, dump in _flight_recorders().items():
                        replace_file(os.path.join(folder, f"{os.getpid()}.{backend}"), dump(True, False, False))
                replace_file(os.path.join(folder, f"{os.getpid()}.json"), json.dumps(answer).encode())


def _describe(main_thread: int) -> dict[str, Any]:
    innermost = sys._current_frames()
    del innermost[_thread.get_ident()]
    main = stack_of(innermost.pop(main_thread, None))
    threads = [main, *map(stack_of, innermost.values())]
    known = getattr(sys.modules.get("threading"), "_active", {})
    answer = {
        "threads": [[(f.f_code.co_filename, f.f_lineno, f.f_code.co_name) for f in frames] for frames in threads],
        "other_thread_ids": [getattr(known.get(thread), "native_id", None) for thread in innermost],
        "counters": hash(tuple(map(_counters, main))),
        "variables": {name: os.environ[name] for name in ("RANK", "WORLD_SIZE") if name in os.environ},
        "rank": None,
    }
    with contextlib.suppress(Exception):
        group = sys.modules["torch.distributed"].GroupMember.WORLD
        answer.update(rank=group.rank(), world_size=group.size())
        answer["calls"] = hash(tuple(dump(False, False, False) for dump in _flight_recorders().values()))
    return answer


def _counters(frame: FrameType) -> tuple[int, ...]:
    """Before 3.13, a look at a function's variables copies them, and the copy would keep its tensors alive."""
    if frame.f_code.co_name == "<module>":
        values = list(frame.f_globals.values())
    else:
        values = list(frame.f_locals.values()) if sys.version_info >= (3, 13) else []
    return tuple(value for value in values if type(value) is int)


def _flight_recorders() -> dict[str, Any]:
    c10d = sys.modules["torch._C"]._distributed_c10d
    names = {"nccl": "_dump_nccl_trace", "gloo": "_dump_fr_trace"}
    recorders = {backend: getattr(c10d, name) for backend, name in names.items() if hasattr(c10d, name)}
    # The newer backends have a recorder each. An older torch, whose signature names no backend, would refuse the call.
    if "gloo" in recorders and "backend" in (recorders["gloo"].__doc__ or ""):
        for backend in ("nccl2", "nccl-lazy"):
            recorders[backend] = lambda *what, backend=backend: c10d._dump_fr_trace(*what, backend=backend)
    return recorders


def _name_variables_for_old_torch() -> None:
    for folder in filter(os.path.isdir, sys.path):
        for name in os.listdir(folder):
            if name.startswith("torch-") and name.endswith("-info"):
                if tuple(map(int, name[len("torch-") :].split(".")[:2])) < _RENAMED_IN:
                    for new, old in _OLD_NAMES.items():
                        if new in os.environ:
                            os.environ.setdefault(old, os.environ[new])
                return


def arm(folder: str) -> None:
    import faulthandler

    # faulthandler needs no interpreter lock, so it still speaks when a native call holds that for ever.
    descriptor = os.open(os.path.join(folder, "faulthandler"), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    faulthandler.register(DUMP_STACKS, descriptor)
    _start(folder, descriptor)
    os.register_at_fork(after_in_child=lambda: _start(folder, descriptor))
    _name_variables_for_old_torch()
