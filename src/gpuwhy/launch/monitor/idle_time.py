"""For how long a running job's GPUs have waited, and for how long it has computed without some of them."""

from collections.abc import Callable, Mapping, Sequence

from gpuwhy.diagnosis.card_load import WAITS_BELOW, demand
from gpuwhy.diagnosis.drivers import COMPUTES
from gpuwhy.diagnosis.unused_gpus import Unused, without_work
from gpuwhy.host.cpu_time import cpu_seconds
from gpuwhy.knowledge.gpu_variables import Grant
from gpuwhy.launch.monitor.gpu_sampler import Sampler
from gpuwhy.model.activity import Reading

_LONG_WAIT_SECONDS = 600
_MOST_PROCESSES = 256


class Waiting:
    """One GPU, from its first work on."""

    def __init__(self) -> None:
        self._seconds = self._worked = self._present_wait = 0.0

    def add(self, readings: Sequence[Reading], seconds: float) -> None:
        self._seconds += seconds
        self._worked += demand(readings) * seconds
        self._present_wait = self._present_wait + seconds if demand(readings) <= WAITS_BELOW else 0

    @property
    def _is_mostly_idle(self) -> bool:
        return self._worked <= WAITS_BELOW * self._seconds

    @property
    def matters(self) -> bool:
        """A slow phase of a job that is otherwise busy must last long."""
        return self._present_wait >= _LONG_WAIT_SECONDS or (self._present_wait > 0 and self._is_mostly_idle)

    @property
    def was_only_slow_to_start(self) -> bool:
        return not self._present_wait and not self._is_mostly_idle and self._seconds < 3 * _LONG_WAIT_SECONDS

    @property
    def is_most_of_the_job(self) -> bool:
        return self._present_wait >= _LONG_WAIT_SECONDS and self._is_mostly_idle


class Disuse:
    def __init__(
        self, sampler: Sampler, pids: Callable[[], list[int]], visible: Sequence[int], grant: Grant | None
    ) -> None:
        self.unused: Unused | None = None
        self._sampler, self._pids, self._visible, self._grant = sampler, pids, visible, grant
        self._cpu_seconds = 0.0
        self._has_worked: dict[int, bool] = {}

    def add(self, pulses: Mapping[int, bool], seconds: float) -> None:
        """`pulses` says, for each GPU that the job holds, whether it ran anything there in those seconds."""
        sampler, before = self._sampler, self.unused
        self._has_worked |= {gpu: ran or self._has_worked.get(gpu, False) for gpu, ran in pulses.items()}
        idle = [gpu for gpu, ran in self._has_worked.items() if not ran]
        answering = [use.gpu for use in sampler.uses if use.gpu in self._visible]
        self.unused = without_work(answering, self._grant, sampler.activity.perhaps_used, sampler.job_gpus, idle)
        if self.unused and (before is None or before.gpus == self.unused.gpus):
            earlier, self._cpu_seconds = self._cpu_seconds, sum(map(cpu_seconds, self._pids()[:_MOST_PROCESSES]))
            computes = any(pulses.values()) or self._cpu_seconds - earlier >= COMPUTES * seconds
            self.unused = self.unused._replace(seconds=(before.seconds if before else 0) + seconds * computes)
