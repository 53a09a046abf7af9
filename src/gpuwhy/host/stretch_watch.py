"""Watches a running job for a stretch of time: its processes' stacks, and what they and their workers compute."""

import math
import time
from collections.abc import Callable, Collection, Sequence

from gpuwhy.host import processes
from gpuwhy.host.cpu_time import CpuMeter, cpu_seconds, io_bytes
from gpuwhy.host.limits import cores_allowed
from gpuwhy.host.own_source import is_kept_from_training, text_of
from gpuwhy.host.spy import Recording, spy_on
from gpuwhy.host.task_place import place_of
from gpuwhy.inside.own_code import is_own
from gpuwhy.model.activity import CallStack, CpuUse, Profile, Stretch
from gpuwhy.model.facts import Unknown

MOST_DRIVERS = 16
_MOST_PROCESSES = 512
_METER_SECONDS = 2.5
_WORKER_NAME = b"pt_data_worker\n"  # older PyTorch leaves its workers their parent's name


class StretchWatch:
    """`pids` gives the job's processes, parents first. `pause` waits so long, and is true if the watch must end."""

    def __init__(self, pids: Callable[[], list[int]], pause: Callable[[float], bool], rate: int) -> None:
        self._pids: Callable[[], list[int]] = lambda: pids()[:_MOST_PROCESSES]
        self._pause, self._rate = pause, rate
        self._recordings: list[Recording] = []
        self._spawned_as: dict[int, int | None] = {}

    def helper_pids(self) -> list[int]:
        return [each.child.pid for each in self._recordings if each.child]

    def cancel(self) -> None:
        for recording in self._recordings:
            recording.cancel()

    def watch(self, seconds: float, on_gpu: Collection[int], *, with_worker: bool) -> Stretch | None:
        """The readings are for the caller to add. None if it was cut short."""
        pids = self._pids()
        drivers = self._drivers(pids, on_gpu)
        worker = next(iter(_workers(next(iter(drivers)), pids, drivers)), None) if drivers and with_worker else None
        sampled = [pid for pid in (*drivers, worker) if pid and processes.is_python(pid)]
        self._recordings = []
        for pid in sampled:  # one by one, so that each is known for a helper at once
            self._recordings.append(Recording(pid, math.ceil(seconds), self._rate))
        start, meter = time.monotonic(), CpuMeter()
        before = sum(map(cpu_seconds, pids)), sum(map(io_bytes, pids))
        workers: dict[int, list[int]] = {driver: [] for driver in drivers}
        meter.read(pids)
        is_whole = True
        while is_whole and (left := start + seconds - time.monotonic()) > 0:
            is_whole = not self._pause(min(left, _METER_SECONDS))
            pids = self._pids()
            meter.read(pids)
            for driver, known in workers.items():
                workers[driver] = max([*filter(meter.use, _workers(driver, pids, drivers))], known, key=len)
        passed = time.monotonic() - start
        used, moved = sum(map(cpu_seconds, pids)) - before[0], sum(map(io_bytes, pids)) - before[1]
        if not is_whole:
            self.cancel()
        seen = {pid: recording.samples() for pid, recording in zip(sampled, self._recordings, strict=True)}
        self._recordings = []
        if not is_whole:
            return None
        profiles = [
            _profile(pid, rank, seen.get(pid, Unknown("it is not Python")), meter, workers[pid])
            for pid, rank in drivers.items()
        ]
        if worker in seen and not isinstance(threads := seen[worker], Unknown) and threads:
            profiles[0] = profiles[0]._replace(worker_calls=threads[0])
        stacks = {calls for each in profiles for samples in (*each.threads, each.worker_calls) for calls in samples}
        own = [frame for frame in {frame for calls in stacks for frame in calls} if is_own(frame.file)]
        source = {frame: text_of(frame) for frame in own}
        allowed = cores_allowed([*drivers, *(pid for each in workers.values() for pid in each)])
        stretch = Stretch(passed, (), tuple(profiles), source, max(used, 0) / passed, allowed, max(moved, 0))
        return stretch._replace(kept_from_training=frozenset(filter(is_kept_from_training, own)))

    def _drivers(self, pids: Sequence[int], on_gpu: Collection[int]) -> dict[int, int | None]:
        """With their ranks: those on a GPU, the ranks that are on none, or else the one that has computed most."""
        ranks = {pid: place_of(processes.variables(pid)).rank for pid in pids}
        found = [pid for pid in pids if pid in on_gpu]
        for pid in [pid for pid in found or pids if _is_spawned(pid) and not _is_worker(pid)][:MOST_DRIVERS]:
            ranks[pid] = self._number_among_spawned(pid) if ranks[pid] is None else None  # else that is its task's
        # A launcher may have the rank of its task, and a rank's workers inherit the rank's.
        for rank in sorted({rank for rank in ranks.values() if rank is not None} - {ranks[pid] for pid in found}):
            if pythons := [pid for pid in pids if ranks[pid] == rank and processes.is_python(pid)]:
                found.append(_busiest(pythons))
        launchers = {above for pid in found for above in processes.ancestors(pid)}.difference(on_gpu)
        found = [pid for pid in found if pid not in launchers] or ([_busiest(pids)] if pids else [])
        return {pid: ranks[pid] for pid in found[:MOST_DRIVERS]}

    def _number_among_spawned(self, pid: int) -> int | None:
        if self._spawned_as.get(pid) is None:
            spied = spy_on(pid)
            self._spawned_as[pid] = None if isinstance(spied, Unknown) else spied.spawned_as
        return self._spawned_as[pid]


def _is_spawned(pid: int) -> bool:
    return b"spawn_main" in processes.read(pid, "cmdline")


def _busiest(pids: Sequence[int]) -> int:
    leading = [pid for pid in pids if not _is_worker(pid)] or pids
    return max(leading, key=lambda pid: (cpu_seconds(pid, with_children=False), pids.index(pid)))


def _is_worker(pid: int) -> bool:
    """A loader's, or else a copy that its parent forked."""
    parent = next(processes.ancestors(pid), 0)
    is_copy = processes.read(pid, "cmdline") == processes.read(parent, "cmdline")
    return is_copy or processes.read(pid, "comm") == _WORKER_NAME


def _workers(driver: int, pids: Sequence[int], drivers: Collection[int]) -> list[int]:
    below = [pid for pid in processes.descendants([driver], drivers) if pid in pids]
    named = [pid for pid in below if processes.read(pid, "comm") == _WORKER_NAME]
    return named or [pid for pid in below if _is_worker(pid) or _is_spawned(pid)]


def _profile(
    pid: int,
    rank: int | None,
    threads: tuple[tuple[CallStack, ...], ...] | Unknown,
    meter: CpuMeter,
    workers: list[int],
) -> Profile:
    profile = Profile(pid, rank, cpu=meter.use(pid) or CpuUse(), workers=tuple(filter(None, map(meter.use, workers))))
    if isinstance(threads, Unknown):
        return profile._replace(unreadable=threads.reason)
    return profile._replace(threads=threads, unreadable=None if threads else "it ran no Python code")
