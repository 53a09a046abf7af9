"""All use of NVML. A child process makes the calls, so a hang or a crash becomes an unknown with a reason."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from typing import IO, Any, NamedTuple

from gpuwhy.host.gpus import Failure, Gpu, GpuProcess, Snapshot
from gpuwhy.model.activity import Load, NarrowLink, Slowdown
from gpuwhy.model.facts import Unknown

START_SECONDS = 20.0  # without persistence mode, starting takes seconds for each GPU
ANSWER_SECONDS = 5.0
_PATIENCE_GROWTH = 8  # each question to a GPU that hangs may leave a process that cannot be killed


class _NoAnswer(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class _Silence(NamedTuple):
    """A GPU that did not answer is left alone for so many seconds, until this time."""

    failure: Failure
    seconds: float
    until: float


class Nvml:
    """A connection that is kept between queries. It starts NVML in the background at once. For one thread at a time."""

    def __init__(self, start_seconds: float = START_SECONDS, answer_seconds: float = ANSWER_SECONDS) -> None:
        self._start_seconds, self._answer_seconds = start_seconds, answer_seconds
        self._silences: dict[int, _Silence] = {}
        self._child: subprocess.Popen[bytes] | None = None
        with contextlib.suppress(_NoAnswer):
            self._start()

    def __enter__(self) -> "Nvml":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    def snapshot(self, detail: bool = True) -> Snapshot:
        """The driver and every GPU. Without `detail`, only their UUIDs, memory and processes."""
        skipped = {index: each.failure for index, each in self._silences.items() if time.monotonic() < each.until}
        while True:
            try:
                driver = self._ask({"detail": detail, "skip": list(skipped)})
            except _NoAnswer as error:
                return Snapshot(error.failure)
            gpus = []
            try:
                for index in range(driver["count"]):
                    gpus.append(Gpu(index, skipped[index]) if index in skipped else self._read_gpu(index))
            except _NoAnswer as error:  # ask again, without the GPU that hung
                skipped[len(gpus)] = error.failure
                continue
            cuda = (driver["cuda"] // 1000, driver["cuda"] % 1000 // 10) if driver["cuda"] else None
            return Snapshot(None, driver["driver"], cuda, tuple(gpus))

    def _read_gpu(self, index: int) -> Gpu:
        """A busy driver, as when many processes start at once, is slow for a while, so a silence is not final."""
        earlier = self._silences.pop(index, None)
        try:
            return _gpu(self._read(self._answer_seconds))
        except _NoAnswer as error:
            pause = earlier.seconds * _PATIENCE_GROWTH if earlier else self._answer_seconds
            self._silences[index] = _Silence(error.failure, pause, time.monotonic() + pause)
            raise

    def links(self, indices: Sequence[int]) -> dict[tuple[int, int], str]:
        """How each pair is connected, as one of `gpus.LINKS`, in both orders. Pairs that are not known are left out."""
        try:
            self._ask({"links": list(indices)})
            found = self._read(self._answer_seconds)
        except _NoAnswer:
            return {}
        return {pair: link for first, second, link in found if link for pair in ((first, second), (second, first))}

    def loads(self, indices: Sequence[int], close_seconds: float | None, shared: Sequence[int]) -> list[Load] | None:
        """Of those GPUs that tell; None if NVML did not answer.

        A close look also divides the last `close_seconds` of the `shared` ones by pid.
        """
        try:
            self._ask({"loads": list(indices), "close_seconds": close_seconds, "shared": list(shared)})
            found = self._read(self._answer_seconds)
        except _NoAnswer:
            return None
        return [_load(fields, close_seconds is not None) for fields in found if "busy" in fields]

    def close(self) -> None:
        """Does not wait: a process that is stuck in the driver cannot be killed."""
        child, self._child = self._child, None
        if child and child.stdin:
            child.kill()
            child.stdin.close()

    def _start(self) -> "subprocess.Popen[bytes]":
        script = os.path.join(os.path.dirname(__file__), "nvml_child.py")
        try:
            self._child = subprocess.Popen(
                [sys.executable, "-I", "-S", script, *filter(None, sys.path)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
            threading.Thread(target=_collect, args=(self._child, self._lines), daemon=True).start()
        except (OSError, RuntimeError) as error:
            self.close()
            raise _NoAnswer(Failure(None, f"no process could be started to ask NVML: {error}")) from error
        return self._child

    def _ask(self, request: dict[str, Any]) -> Any:
        pipe = (self._child or self._start()).stdin
        with contextlib.suppress(OSError, ValueError):  # it has ended; its last line says why
            assert pipe
            pipe.write(json.dumps(request).encode() + b"\n")
        driver = self._read(self._start_seconds)
        if "failure" in driver:
            self.close()
            raise _NoAnswer(Failure(*driver["failure"]))
        return driver

    def _read(self, seconds: float) -> Any:
        try:
            while line := self._lines.get(timeout=seconds):
                with contextlib.suppress(ValueError):  # NVML prints some of its warnings
                    return json.loads(line)
            reason = "NVML crashed"
        except queue.Empty:
            reason = f"NVML did not answer within {seconds:g} s"
        self.close()
        raise _NoAnswer(Failure(None, reason))


def snapshot() -> Snapshot:
    with Nvml() as nvml:
        return nvml.snapshot()


def _collect(child: "subprocess.Popen[bytes]", lines: "queue.SimpleQueue[bytes]") -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are for the main thread
    pipe: IO[bytes] | None = child.stdout
    assert pipe
    with pipe, open(pipe.fileno(), "rb", closefd=False) as buffered:
        for line in buffered:
            lines.put(line)
    lines.put(b"")
    child.wait()


def _load(fields: dict[str, Any], is_close: bool) -> Load:
    return Load(
        fields["index"],
        fields["busy"],
        is_close,
        dict(fields["by_pid"]) if "by_pid" in fields else None,
        Slowdown(*fields["slowdown"]) if "slowdown" in fields else None,
        NarrowLink(*fields["link"]) if "link" in fields else None,
    )


def _gpu(fields: dict[str, Any]) -> Gpu:
    failure = fields.pop("failure", None)
    listed = fields.pop("processes", None)
    why_not = fields["reasons"].get("processes", failure[1] if failure else "")
    return Gpu(
        fields.pop("index"),
        Failure(*failure) if failure else None,
        processes=Unknown(why_not) if listed is None else tuple(GpuProcess(*process) for process in listed),
        capability=tuple(fields.pop("capability", ())) or None,
        instances=tuple(map(_gpu, fields.pop("instances", ()))),
        **fields,
    )
