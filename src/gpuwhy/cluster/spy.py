"""The one door to py-spy, which reads a process's Python stacks from outside, without pausing it."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from typing import Any, NamedTuple

from gpuwhy.cluster.hooked import Threads
from gpuwhy.model.event_types import Frame
from gpuwhy.model.facts import Unknown

_PATIENCE_SECONDS = 20
_JOINS = ("join", "_shutdown", "result", "as_completed")  # the main thread only waits for others, which do the work


class Spied(NamedTuple):
    threads: Threads
    counters: int  # a hash of its integer variables; no value is kept


def spy_on(pid: int) -> Spied | Unknown:
    # Under pipx or uv, py-spy lies beside gpuwhy's interpreter, and is not on PATH.
    beside = os.pathsep.join((sysconfig.get_path("scripts"), os.path.dirname(sys.argv[0])))
    program = shutil.which("py-spy") or shutil.which("py-spy", path=beside)
    if program is None:
        return Unknown("py-spy is not installed")
    words = [program, "dump", "--nonblocking", "--json", "--full-filenames", "--locals", "--pid", str(pid)]
    try:
        done = subprocess.run(
            words, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_SECONDS, start_new_session=True
        )
        if done.returncode == 0:
            return _read(pid, json.loads(done.stdout))
    except (OSError, subprocess.SubprocessError, ValueError, LookupError, TypeError) as error:
        return Unknown(f"py-spy failed ({type(error).__name__})")
    said = done.stderr.decode(errors="replace").strip()
    if re.search(r"(?i)permission|not permitted", said):
        return Unknown("py-spy may not read it (ptrace is restricted)")
    return Unknown("py-spy said: " + said.partition("\n")[0][:120])


def _read(pid: int, dumped: list[dict[str, Any]]) -> Spied:
    # Without pausing, py-spy cannot always tell a thread's id. It lists the oldest last.
    dumped = [thread for thread in reversed(dumped) if not any(map(_is_hook, thread["frames"]))]
    dumped.sort(key=lambda thread: thread["os_thread_id"] != pid)
    threads = tuple(
        tuple(
            Frame(frame["filename"], frame["line"], frame["name"].rpartition(".")[2])
            for frame in reversed(thread["frames"])
        )
        for thread in dumped
    )
    # Other threads count heartbeats, even in a job that hangs.
    working = dumped if threads and any(frame.function in _JOINS for frame in threads[0][-3:]) else dumped[:1]
    values = (each["repr"] or "" for thread in working for frame in thread["frames"] for each in frame["locals"] or ())
    return Spied(threads, hash(tuple(value for value in values if value.lstrip("-").isdigit())))


def _is_hook(frame: dict[str, Any]) -> bool:
    return bool(frame["name"] == "_serve" and frame["filename"].endswith("/inside/stacks.py"))
