"""Follows how much GPU memory and RAM a running job holds, for growth that will use up what is left."""

import time
from collections.abc import Callable, Iterator

from gpuwhy.diagnosis.growth import Growth, Use, steady_growth
from gpuwhy.host import processes
from gpuwhy.knowledge.waste import GROWING
from gpuwhy.launch.monitor.gpu_sampler import Sampler
from gpuwhy.model.findings import Evidence, ReportWarning, Where
from gpuwhy.model.units import show_duration, show_size
from gpuwhy.record.schema import Record

_MOST_USES = 720
_MOST_PROCESSES = 256


class MemoryTrend:
    def __init__(self, sampler: Sampler, pids: Callable[[], list[int]]) -> None:
        self.warnings: list[ReportWarning] = []  # at most one for the GPUs, and one for RAM
        self._sampler, self._pids = sampler, pids
        self._uses: dict[int | None, list[Use]] = {}  # by GPU; None is RAM
        self._looks, self._stride = 0, 1

    def look(self, record: Record, progress: int) -> None:
        self._looks += 1
        if self._looks % self._stride:
            return
        now = time.monotonic()
        for gpu, used, room in (*self._on_gpus(record), *self._in_ram()):
            uses = self._uses.setdefault(gpu, [])
            uses.append(Use(now, used, room, progress))
            is_told = any((each.where.gpu_index is None) == (gpu is None) for each in self.warnings)
            if not is_told and (growth := steady_growth(uses)):
                self.warnings.append(_warning(growth, gpu, record))
        if any(len(uses) > _MOST_USES for uses in self._uses.values()):
            self._uses = {gpu: uses[::2] for gpu, uses in self._uses.items()}
            self._stride *= 2

    def _on_gpus(self, record: Record) -> Iterator[tuple[int, int, int]]:
        totals = {card.gpu: card.total_bytes for card in record.cards}
        for use in self._sampler.uses:
            own = sum(held.used_bytes or 0 for held in use.holders if held.descendant)
            if own and use.used_bytes and (total := totals.get(use.gpu)):
                yield use.gpu, own, max(total - use.used_bytes, 0)

    def _in_ram(self) -> Iterator[tuple[None, int, int]]:
        """A control group also counts the pages that forked workers copy, which their own figures do not show."""
        held, room = self._sampler.limits.held_and_room()
        if room is not None:
            yield None, held or sum(map(processes.private_bytes, self._pids()[:_MOST_PROCESSES])), room


def _warning(growth: Growth, gpu: int | None, record: Record) -> ReportWarning:
    what = "RAM" if gpu is None else f"memory on GPU {gpu}"
    end = time.localtime(time.time() + growth.seconds_left)
    clock = time.strftime("%H:%M" if end[:3] == time.localtime()[:3] else "%H:%M on %Y-%m-%d", end)
    hourly = show_size(round(growth.bytes_a_second * 3600))
    summary = (
        f"as of {time.strftime('%H:%M')}, the job's {what} grows by {hourly} an hour, and at that rate will run out "
        f"in {show_duration(growth.seconds_left)}, at about {clock}"
    )
    seen = f"{what} rose steadily for {show_duration(growth.seen_seconds)}, to {show_size(growth.used_bytes)}"
    own_index = record.visible.index(gpu) if record.visible and gpu in record.visible else None
    where = Where(record.host.name, record.task.rank, own_index, gpu_index=gpu)
    return ReportWarning(GROWING, summary, (Evidence("/proc" if gpu is None else "NVML", None, seen),), where)
