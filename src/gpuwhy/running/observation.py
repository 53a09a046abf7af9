"""Watches a running process and those below it, from outside."""

import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpuwhy.host import processes
from gpuwhy.host.gpus import Snapshot
from gpuwhy.host.holders import Job
from gpuwhy.host.nvml import Nvml
from gpuwhy.host.readings import CLOSE_SECONDS, LoadReader, may_be_the_jobs, own_pids
from gpuwhy.host.stretch_watch import StretchWatch
from gpuwhy.model.activity import Reading, Stretch
from gpuwhy.model.errors import UserError
from gpuwhy.record.schema import GpuUse
from gpuwhy.record.side_logs import RECORD_VARIABLE
from gpuwhy.running.file_locks import LockWait, lock_waits

_SAMPLES, _HIGHEST_RATE = 400, 100  # in a stretch; in a second
_READING_SECONDS = 0.5
_CLOSE_LOOKS = 5  # at least: only they tell the job's work from a neighbour's


class Observation(NamedTuple):
    pid: int
    process: processes.Process  # the job itself: the one that was asked about may be a shell around it
    age_seconds: float
    snapshot: Snapshot
    uses: tuple[GpuUse, ...]  # the latest
    perhaps_used: frozenset[int]
    stretches: tuple[Stretch, ...]  # two; fewer if the process ended
    is_stopped: bool
    lock_waits: tuple[LockWait, ...] = ()  # at the end

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in self.stretches)

    @property
    def readings(self) -> list[Reading]:
        return [each for stretch in self.stretches for each in stretch.readings]


def observe(pid: int, seconds: float, progress: Callable[[float], object]) -> Observation:
    """`progress` is told the seconds that have passed."""
    pid = _process_of(pid)
    process, started = _found(pid), processes.status(pid)
    job = Job(pid, process.words, process.variables)
    job.strangers = [os.getpid()]  # as when a notebook asks about its own kernel

    def is_alive() -> bool:
        now = processes.status(pid)
        return bool(now and started and now.start_ticks == started.start_ticks and processes.is_alive(pid))

    with Nvml() as nvml:
        snapshot, reader = nvml.snapshot(), LoadReader(nvml, min(CLOSE_SECONDS, seconds / _CLOSE_LOOKS))
        seen, start = [job.uses(snapshot)], time.monotonic()
        readings: list[Reading] = []
        used = {use.gpu for use in seen[0] if may_be_the_jobs(use)}

        def pause(length: float) -> bool:
            end = time.monotonic() + length
            while is_alive() and (left := end - time.monotonic()) > 0:
                if snapshot.failure is None and (now := nvml.snapshot(detail=False)).failure is None:
                    seen[:] = [job.uses(now)]
                    used.update(use.gpu for use in seen[0] if may_be_the_jobs(use))
                    readings.extend(reader.read(seen[0]))
                progress(min(time.monotonic() - start, seconds))
                time.sleep(min(left, _READING_SECONDS))
            return not is_alive()

        half = seconds / 2
        rate = max(min(round(_SAMPLES / half), _HIGHEST_RATE), 1)
        watch = StretchWatch(lambda: [pid, *processes.descendants([pid], [os.getpid()])], pause, rate)
        stretches: list[Stretch] = []
        try:
            while len(stretches) < 2:
                readings.clear()
                if (stretch := watch.watch(half, own_pids(seen[0]), with_worker=True)) is None:
                    break
                stretches.append(stretch._replace(readings=tuple(readings)))
        finally:
            watch.cancel()
    drivers = [each.pid for stretch in stretches[-1:] for each in stretch.profiles]
    is_stopped = any((found := processes.status(each)) and found.state in "Tt" for each in drivers)
    age = time.time() - (processes.started_at(pid) or time.time())
    job_itself, waits = _job_itself(pid, drivers) or process, lock_waits({pid, *processes.descendants([pid])})
    return Observation(pid, job_itself, age, snapshot, seen[0], frozenset(used), tuple(stretches), is_stopped, waits)


def _job_itself(root: int, drivers: Sequence[int]) -> processes.Process | None:
    """The eldest Python between the two, gpuwhy aside."""
    line = [drivers[0], *processes.ancestors(drivers[0])] if drivers else []
    pythons = (
        (processes.describe(pid) for pid in line[line.index(root) :: -1] if processes.is_python(pid))
        if root in line
        else ()
    )
    return next((each for each in pythons if each and not _is_gpuwhy(each)), None)


def _process_of(pid: int) -> int:
    """htop lists threads, by ids that look like pids. pgrep finds a helper of `gpuwhy run` by the job's words."""
    group = re.search(rb"\nTgid:\s*(\d+)", processes.read(pid, "status"))
    pid = int(group[1]) if group else pid
    if RECORD_VARIABLE in processes.variables(pid):
        return pid
    wrappers = [each for each in (pid, next(processes.ancestors(pid), 0)) if _is_gpuwhy(processes.describe(each))]
    return next((each for each in processes.descendants(wrappers) if RECORD_VARIABLE in processes.variables(each)), pid)


def _is_gpuwhy(process: processes.Process | None) -> bool:
    return process is not None and "gpuwhy" in map(os.path.basename, process.words[:3])


def _found(pid: int) -> processes.Process:
    if sys.platform != "linux":
        raise UserError("--pid needs Linux (WSL will do)")
    if pid == os.getpid() or not processes.is_alive(pid) or not (process := processes.describe(pid)):
        if processes.belongs_to_another_user(pid) and not processes.status(pid):
            raise UserError(f"pid {pid} is another user's, and this machine hides it")
        raise UserError(
            f"no process has pid {pid} here; `nvidia-smi` or `ps -u $USER` lists them, on the job's machine"
        )
    return process
