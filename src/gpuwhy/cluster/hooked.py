"""gpuwhy's side of the hook in the job's Python processes (see inside/stacks.py)."""

import contextlib
import ctypes
import json
import os
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

from gpuwhy.cluster.thread_use import HOOK_NAME
from gpuwhy.host import processes
from gpuwhy.host.spy import Threads
from gpuwhy.inside import WATCH
from gpuwhy.inside.stacks import DESCRIBE, DUMP_CALLS, DUMP_STACKS
from gpuwhy.model.event_types import Frame
from gpuwhy.record.file_names import FLIGHT_BACKENDS

_TGKILL = {"x86_64": 234, "aarch64": 131, "ppc64le": 250}  # glibc has a wrapper only from 2.30
_PATIENCE_SECONDS = 3.0
_RAW_FILE = "faulthandler"


class Hooks:
    """The hooks of one task, which answer in `folder`."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        os.mkdir(folder, 0o700)

    def variables(self) -> dict[str, str]:
        return {WATCH: self._folder}

    def describe(self, pids: Sequence[int], dump_calls: bool = False) -> dict[int, dict[str, Any]]:
        """The answers that came in time. With `dump_calls`, `take_calls` then has the flight recorders' dumps."""
        asked = {}
        for pid in pids:
            self._take(f"{pid}.json")  # a late answer to the question before
            if (hook := _find_hook(pid)) and _send(pid, hook[0], DUMP_CALLS if dump_calls else DESCRIBE):
                asked[pid] = os.path.join(self._folder, f"{pid}.json")
        _wait_until(lambda: all(map(os.path.exists, asked.values())), _PATIENCE_SECONDS * (3 if dump_calls else 1))
        return {pid: json.loads(data) for pid in asked if (data := self._take(f"{pid}.json"))}

    def take_calls(self, pid: int) -> dict[str, bytes]:
        return {backend: data for backend in FLIGHT_BACKENDS if (data := self._take(f"{pid}.{backend}"))}

    def raw_stacks(self, pid: int) -> Threads:
        """Only for a process whose hook does not answer: faulthandler is not safe beside threads that run Python."""
        hook, path = _find_hook(pid), os.path.join(self._folder, _RAW_FILE)
        with contextlib.suppress(OSError):
            # The job may have closed the hook's file, and opened one of its own under that number.
            if hook and os.path.samefile(f"/proc/{pid}/fd/{hook[1]}", path) and _catches(pid, DUMP_STACKS):
                os.truncate(path, 0)
                _send(pid, hook[0], DUMP_STACKS)
                sizes = [0]

                def has_settled() -> bool:
                    sizes.append(os.path.getsize(path))
                    return 0 < sizes[-1] == sizes[max(len(sizes) - 6, 0)]

                _wait_until(has_settled, _PATIENCE_SECONDS)
                with open(path, errors="replace") as file:
                    return _parse_faulthandler(file.read())
        return ()

    def _take(self, name: str) -> bytes | None:
        path = os.path.join(self._folder, name)
        with contextlib.suppress(OSError), open(path, "rb") as file:
            os.unlink(path)
            return file.read()
        return None


def is_hooked(pid: int) -> bool:
    return _find_hook(pid) is not None


def _find_hook(pid: int) -> tuple[int, int] | None:
    """The hook's thread, and the descriptor that its faulthandler writes to."""
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            if named := re.fullmatch(HOOK_NAME, processes.read(pid, f"task/{thread}/comm")):
                return int(thread), int(named[1])
    return None


def _catches(pid: int, number: int) -> bool:
    """A signal that has lost its handler would end the process."""
    caught = re.search(rb"SigCgt:\s*([0-9a-f]+)", processes.read(pid, "status"))
    return bool(caught and int(caught[1], 16) >> (number - 1) & 1)


def _send(pid: int, thread: int, number: int) -> bool:
    call = _TGKILL.get(os.uname().machine)
    return call is not None and ctypes.CDLL(None).syscall(*map(ctypes.c_long, (call, pid, thread, number))) == 0


def _wait_until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)


def _parse_faulthandler(text: str) -> Threads:
    """It lists the newest thread first, and the innermost call first. The current thread is the hook's."""
    threads = []
    for block in re.split(r"(?m)^(?=(?:Current t|T)hread 0x)", text):
        if block.startswith("Thread"):
            calls = re.findall(r'(?m)^  File "(.*)", line (\d+) in (.*)$', block)
            threads.append(tuple(Frame(file, int(line), function) for file, line, function in reversed(calls)))
    return tuple(reversed(threads))
