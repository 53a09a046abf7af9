"""Starts, once a job has run for a while, the watch on how well it uses its GPUs."""

import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from gpuwhy.host.threads import start_thread
from gpuwhy.launch.monitor.gpu_sampler import Sampler
from gpuwhy.model.findings import ReportWarning
from gpuwhy.record.write import Recorder

if TYPE_CHECKING:
    from gpuwhy.launch.monitor.pace_judge import PaceJudge

_PAUSE_SECONDS = 5.0
_LAST_SECONDS = 2.0


class PaceWatch:
    """It never acts on the job. `progress` is how often that has printed a step."""

    def __init__(
        self,
        recorder: Recorder,
        sampler: Sampler,
        variables: Mapping[str, str],
        pids: Callable[[], list[int]],
        progress: Callable[[], int],
        warn: Callable[[ReportWarning], None],
    ) -> None:
        self._judge: PaceJudge | None = None
        self._ended = threading.Event()

        def run() -> None:
            with recorder.shielded("how busy the job kept its GPUs"):
                while not self._ended.wait(_PAUSE_SECONDS):
                    if self._judge is None and (sampler.job_gpus or recorder.record.visible):
                        from gpuwhy.launch.monitor.pace_judge import PaceJudge

                        self._judge = PaceJudge(recorder, sampler, variables, pids, progress, warn, self._ended.wait)
                    if self._judge:
                        self._judge.look()

        self._thread = start_thread(run)

    def helper_pids(self) -> list[int]:
        return self._judge.stretches.helper_pids() if self._judge else []

    def finish(self) -> None:
        self._ended.set()
        if self._judge:
            self._judge.stretches.cancel()
        self._thread.join(_LAST_SECONDS)
