"""What the sampler keeps of how busy the job's GPUs are, and of which it has used at all."""

from collections import deque
from collections.abc import Sequence

from gpuwhy.host.nvml import Nvml
from gpuwhy.host.readings import LoadReader, may_be_the_jobs
from gpuwhy.model.activity import Reading
from gpuwhy.record.schema import Busy, GpuUse

_MOST_READINGS = 2048
_LONGEST_GAP_SECONDS = 15  # after a longer one, as when the job was stopped, a reading does not stand for it


class GpuActivity:
    def __init__(self, nvml: Nvml) -> None:
        self.perhaps_used: set[int] = set()  # by the job, or by a process that may be the job's
        self._reader = LoadReader(nvml)
        self._readings: deque[Reading] = deque(maxlen=_MOST_READINGS)
        self._busy_seconds: dict[int, float] = {}
        self._read_at: dict[int, float] = {}

    def add(self, uses: Sequence[GpuUse]) -> None:
        self.perhaps_used |= {use.gpu for use in uses if may_be_the_jobs(use)}
        for reading in self._reader.read(uses):
            gpu = reading.load.gpu
            gap = reading.time - self._read_at.get(gpu, reading.time)
            self._readings.append(reading)
            self._read_at[gpu] = reading.time
            if reading.pids:
                busy = reading.load.busy * gap * (gap < _LONGEST_GAP_SECONDS)
                self._busy_seconds[gpu] = self._busy_seconds.get(gpu, 0) + busy

    def since(self, time: float) -> list[Reading]:
        return [each for each in self._readings.copy() if each.time > time]

    def totals(self) -> tuple[Busy, ...]:
        return tuple(Busy(gpu, round(seconds, 2)) for gpu, seconds in sorted(self._busy_seconds.copy().items()))
