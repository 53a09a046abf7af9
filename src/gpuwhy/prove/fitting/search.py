"""Which size to run next, from the peaks of the runs so far. Nothing here runs a job.

A run's peak is the larger of what the optimizer's step needs and what the batch needs, so it is flat for small sizes.
A line from the memory that is always held through one peak therefore overestimates, and is trusted until a size has
been confirmed. A line through two peaks may underestimate, and is used only to improve on a confirmed size.
"""

from math import isqrt, log
from typing import Literal, NamedTuple

from gpuwhy.model.units import show_size

USABLE = 0.92  # of the room: the allocator rounds, and strands the ends of its blocks
_WORTH_A_RUN = 1.12
_PROBE_SHARE = 8


class Run(NamedTuple):
    size: int
    # confirmed: it ran past the point of failure. measured: it was ended sooner, once its peak was known.
    outcome: Literal["confirmed", "measured", "failed"]
    peak: int = 0  # 0 if unknown


class Choice(NamedTuple):
    size: int
    why: str
    is_probe: bool = False  # it may be ended once its peak is known


class Search(NamedTuple):
    original: int
    room: int
    base: int = 0  # held whatever the size
    floor: int = 0  # the peak of the optimizer's step
    wanted: int = 0  # the allocation that failed
    power: int = 1  # memory grows at worst as the size to this
    unit: int = 1  # sizes are multiples of it
    whole: int | None = None  # sizes should divide it: the effective batch
    is_late: bool = False  # the job ran for a while first, so a run's first steps do not show its peak
    runs: tuple[Run, ...] = ()

    def after(self, run: Run) -> "Search":
        return self._replace(runs=(*self.runs, run))

    @property
    def best(self) -> Run | None:
        return max((run for run in self.runs if run.outcome == "confirmed"), default=None)

    @property
    def _too_large(self) -> int:
        return min([self.original, *(run.size for run in self.runs if run.outcome == "failed")])

    @property
    def _peaks(self) -> list[Run]:
        latest = {run.size: run for run in self.runs if run.outcome != "failed" and run.size < self._too_large}
        return sorted(run for run in latest.values() if run.peak > self.base)

    def next(self, runs_left: int) -> Choice | None:
        """None when the search is over, with or without a `best`."""
        if runs_left < 1 or self._too_large <= self.unit:
            return None
        if self.best:
            return self._better(self.best, runs_left)
        return self._predicted(runs_left) if self._peaks else self._blind(runs_left)

    def _blind(self, runs_left: int) -> Choice:
        failures = len(self.runs)
        if failures and (runs_left == 1 or failures > 2 or self._too_large <= _PROBE_SHARE * self.unit / 2):
            return Choice(self.unit, "the least")
        share = 2 * 2**failures if self.is_late and runs_left > 2 else _PROBE_SHARE * 2**failures
        # The allocation that failed was one of several like it.
        share = max(share, 4 * self.wanted // max(self.room - self.base, 1))
        size = self._allowed(max(self._too_large / share ** (1 / self.power), min(2, self._too_large - 1)))
        if runs_left == 1 or self.is_late:
            return Choice(size, "a guess")
        return Choice(size, "small, to measure its peak", is_probe=True)

    def _predicted(self, runs_left: int) -> Choice:
        known = self._peaks[-1]
        most = self._by_one_peak(known)
        why = f"{self._sum(known)}, so up to {int(most)} fits {self._usable()}"
        if most >= self._too_large:  # yet that failed: the peak comes later, or the allocator strands much
            return self._backed_off(known, runs_left)
        if runs_left == 1:  # there is no room for a mistake
            most, why = max(known.size, most * 0.75), f"{why}; less, since this is the last run"
        return Choice(self._allowed(max(most, min(known.size, most * 1.05))), why)

    def _backed_off(self, known: Run, runs_left: int) -> Choice:
        size = max(known.size, self._too_large / (2 if runs_left > 1 else 4) ** (1 / self.power))
        return Choice(self._allowed(size), f"{self._too_large} failed, though the peak at {known.size} leaves it room")

    def _better(self, best: Run, runs_left: int) -> Choice | None:
        rising = [run for run in self._peaks if run.peak > self.floor * 1.02 and run.size <= best.size]
        between, why = isqrt(best.size * self._too_large), f"between {best.size} and {self._too_large}"
        if not rising or rising[-1].size != best.size:
            safe = self._by_one_peak(best) if best.peak > self.base else 0
            most = safe if runs_left == 1 and best.size * 1.5 <= safe < between else float(between)
        else:
            most, why = self._by_one_peak(best), self._sum(best)
            has_overshot = any(run.outcome == "failed" for run in self.runs[self.runs.index(best) :])
            if rising[1:] and rising[-2].peak < best.peak and not has_overshot:
                most = self._by_two_peaks(rising[-2], best)
                why = " and ".join(f"{show_size(run.peak)} at {run.size}" for run in rising[-2:])
            why += f", so up to {int(most)} fits {self._usable()}"
            if most >= self._too_large:
                most, why = (best.size + self._too_large) / 2, f"between {best.size} and {self._too_large}"
        size = self._allowed(most)
        return Choice(size, why) if best.size * _WORTH_A_RUN <= size < self._too_large else None

    def _by_one_peak(self, known: Run) -> float:
        spare = max(self.room * USABLE - self.base, 0) / (known.peak - self.base)
        return float(known.size * spare ** (1 / self.power if spare > 1 else 1))

    def _by_two_peaks(self, small: Run, large: Run) -> float:
        growth = log((large.peak - self.base) / (small.peak - self.base)) / log(large.size / small.size)
        power = min(max(growth + 0.2, 1), self.power)  # the steeper terms gain as the size grows
        slope = (large.peak - small.peak) / (large.size**power - small.size**power)
        return float(max(large.size**power + (self.room * USABLE - large.peak) / slope, 0) ** (1 / power))

    def _allowed(self, most: float) -> int:
        """The largest round size up to `most`."""
        count = max(int(min(most, self._too_large - 1)) // self.unit, 1)
        if self.whole:
            for parts in range(-(-self.whole // (count * self.unit)), 2 * self.whole // (count * self.unit) + 1):
                if self.whole % (parts * self.unit) == 0:
                    return self.whole // parts
        step = 1 << max(count.bit_length() - 4, 0)
        return count // step * step * self.unit

    def _sum(self, known: Run) -> str:
        return f"{show_size(self.base)} is always held, and {known.size} adds {show_size(known.peak - self.base)}"

    def _usable(self) -> str:
        return f"{USABLE:.0%} of {show_size(self.room)}"
