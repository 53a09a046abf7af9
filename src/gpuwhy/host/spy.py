"""All use of py-spy, which reads a process's Python stacks from outside, without pausing it."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from typing import Any, NamedTuple

from gpuwhy.model.activity import CallStack
from gpuwhy.model.event_types import Frame
from gpuwhy.model.facts import Unknown

Threads = tuple[CallStack, ...]  # the main thread first

_PATIENCE_SECONDS = 20
_JOINS = ("join", "_shutdown", "result", "as_completed")  # the main thread only waits for others, which do the work
_NOT_INSTALLED = Unknown("py-spy is not installed")
_FAULTS = (OSError, subprocess.SubprocessError, ValueError, LookupError, TypeError)


class Spied(NamedTuple):
    threads: Threads
    counters: int  # a hash of its integer variables; no value is kept
    spawned_as: int | None  # its number among those that torch.multiprocessing.spawn started


def spy_on(pid: int) -> Spied | Unknown:
    words = _command("dump", pid, "--json", "--locals")
    if words is None:
        return _NOT_INSTALLED
    try:
        done = subprocess.run(
            words, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_SECONDS, start_new_session=True
        )
        return _refusal(done.stderr) if done.returncode else _read(pid, json.loads(done.stdout))
    except _FAULTS as error:
        return _failure(error)


class Recording:
    """Samples one process's stacks in the background, for about `seconds`."""

    def __init__(self, pid: int, seconds: int, rate: int) -> None:
        self._pid, self._why_not = pid, _NOT_INSTALLED
        self.child: subprocess.Popen[bytes] | None = None
        try:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 (`samples` closes it)
            output = ("--format", "speedscope", "--output", f"/proc/self/fd/{self._file.fileno()}")
            if words := _command("record", pid, "--idle", "--duration", str(seconds), "--rate", str(rate), *output):
                self.child = subprocess.Popen(
                    words,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    pass_fds=[self._file.fileno()],
                    start_new_session=True,
                )
        except OSError as error:
            self._why_not = _failure(error)

    def cancel(self) -> None:
        if self.child:
            self.child.kill()

    def samples(self) -> tuple[tuple[CallStack, ...], ...] | Unknown:
        """Ends it, or waits if it was started with signals blocked. The main thread comes first."""
        if self.child is None:
            return self._why_not
        with self._file, self.child as child:
            try:
                child.send_signal(signal.SIGINT)  # py-spy counts samples, not seconds, and may run late
                _, said = child.communicate(timeout=_PATIENCE_SECONDS)
                self._file.seek(0)
                return _refusal(said) if child.returncode else _read_speedscope(self._pid, json.load(self._file))
            except _FAULTS as error:
                return _failure(error)
            finally:
                child.kill()


def _command(verb: str, pid: int, *options: str) -> list[str] | None:
    # Under pipx or uv, py-spy lies beside gpuwhy's interpreter, and is not on PATH.
    beside = os.pathsep.join((sysconfig.get_path("scripts"), os.path.dirname(sys.argv[0])))
    program = shutil.which("py-spy") or shutil.which("py-spy", path=beside)
    return [program, verb, "--nonblocking", "--full-filenames", *options, "--pid", str(pid)] if program else None


def _failure(error: Exception) -> Unknown:
    return Unknown(f"py-spy failed ({type(error).__name__})")


def _refusal(stderr: bytes) -> Unknown:
    said = stderr.decode(errors="replace").strip()
    if re.search(r"(?i)permission|not permitted", said):
        return Unknown("py-spy may not read it (ptrace is restricted)")
    return Unknown("py-spy said: " + said.partition("\n")[0][:120])


def _frame(file: str, line: int | None, qualified_name: str) -> Frame:
    return Frame(file, line, qualified_name.rpartition(".")[2])


def _read(pid: int, dumped: list[dict[str, Any]]) -> Spied:
    # Without pausing, py-spy cannot always tell a thread's id. It lists the oldest last.
    dumped = [thread for thread in reversed(dumped) if not any(map(_is_hook, thread["frames"]))]
    dumped.sort(key=lambda thread: thread["os_thread_id"] != pid)
    threads = tuple(
        tuple(_frame(frame["filename"], frame["line"], frame["name"]) for frame in reversed(thread["frames"]))
        for thread in dumped
    )
    # Other threads count heartbeats, even in a job that hangs.
    working = dumped if threads and any(frame.function in _JOINS for frame in threads[0][-3:]) else dumped[:1]
    values = (each["repr"] or "" for thread in working for frame in thread["frames"] for each in frame["locals"] or ())
    counters = hash(tuple(value for value in values if value.lstrip("-").isdigit()))
    return Spied(threads, counters, _spawned_as(dumped[0]["frames"]) if dumped else None)


def _spawned_as(frames: list[dict[str, Any]]) -> int | None:
    wrappers = (frame for frame in frames if frame["filename"].endswith("torch/multiprocessing/spawn.py"))
    numbers = (each["repr"] or "" for frame in wrappers for each in frame["locals"] or () if each["name"] == "i")
    return next((int(number) for number in numbers if number.isdigit()), None)


def _is_hook(frame: dict[str, Any]) -> bool:
    return bool(frame["name"] == "_serve" and frame["filename"].endswith("/inside/stacks.py"))


def _read_speedscope(pid: int, recorded: dict[str, Any]) -> tuple[tuple[CallStack, ...], ...]:
    frames = [_frame(each["file"], each["line"], each["name"]) for each in recorded["shared"]["frames"]]
    threads = []
    for profile in recorded["profiles"]:
        samples = tuple(tuple(frames[index] for index in sample) for sample in profile["samples"] if sample)
        if samples:
            is_main = "MainThread" in profile["name"] or profile["name"].startswith(f"Thread {pid} ")
            was_started = samples[0][0].function in ("_bootstrap", "_serve")
            threads.append(((not is_main, was_started), samples))
    return tuple(samples for _, samples in sorted(threads, key=lambda thread: thread[0]))
