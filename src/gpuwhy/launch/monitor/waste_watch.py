"""Warns, once, of a job that runs on but wastes its GPU. It never acts on the job."""

import contextlib
import glob
import os
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from gpuwhy.host.threads import start_thread
from gpuwhy.inside.loss import KIND, PULSE_FILE
from gpuwhy.knowledge.waste import FALLBACK, GROWING, NAN
from gpuwhy.launch.monitor.gpu_sampler import Sampler
from gpuwhy.model.findings import ReportWarning
from gpuwhy.record.file_names import INSIDE_FOLDER
from gpuwhy.record.write import Recorder

if TYPE_CHECKING:
    from gpuwhy.launch.monitor.output_reader import OutputReader

_PAUSE_SECONDS = 5.0
_SHARE_OF_A_CORE = 0.001
_MOST_OF_A_KIND = 5
_RECOVERED = ReportWarning("harmless.recovered", "the loss is finite again, so the warning of it no longer holds")
_EXPLAINED = _RECOVERED._replace(summary="the job's output accounts for that loss, so the warning no longer holds")
_WHAT = "whether the job wasted its GPU"


class WasteWatch:
    def __init__(
        self, recorder: Recorder, sampler: Sampler, pids: Callable[[], list[int]], warn: Callable[[ReportWarning], None]
    ) -> None:
        self._recorder, self._sampler, self._pids, self._warn = recorder, sampler, pids, warn
        self._output: OutputReader | None = None
        self._said: set[object] = set()
        self._ended = threading.Event()
        self._thread = start_thread(self._run)

    @property
    def progress(self) -> int:
        """How often the job was seen to have printed a step."""
        return self._output.progress if self._output else 0

    def finish(self, *, aloud: bool) -> None:
        """Reads the last of the output, which for a short job is all of it."""
        self._ended.set()
        self._thread.join()
        with self._recorder.shielded(_WHAT):
            self._read(aloud)

    def _run(self) -> None:
        if self._ended.wait(_PAUSE_SECONDS):
            return
        with self._recorder.shielded(_WHAT):
            from gpuwhy.launch.monitor.memory_trend import MemoryTrend

            trend, pause = MemoryTrend(self._sampler, self._pids), 0.0
            while not self._ended.wait(pause):
                self._read(aloud=True)
                spent = time.thread_time()
                trend.look(self._recorder.record, self.progress + self._last_pulse())
                pause = max(_PAUSE_SECONDS, (time.thread_time() - spent) / _SHARE_OF_A_CORE)
                self._keep(GROWING, trend.warnings, aloud=True)

    def _last_pulse(self) -> int:
        """When the hook last showed that the job trains: like a count of steps, it rises only while that lasts."""
        if self._recorder.folder:
            with contextlib.suppress(OSError):
                return int(os.path.getmtime(os.path.join(self._recorder.folder, INSIDE_FOLDER, PULSE_FILE)))
        return 0

    def _read(self, aloud: bool) -> None:
        is_first_task = not self._recorder.record.task.rank  # the others would only repeat it
        if self._recorder.output.total_bytes:
            from gpuwhy.launch.monitor.output_reader import OutputReader

            self._output = self._output or OutputReader(self._recorder.output)
            self._output.catch_up(to_the_end=self._ended.is_set())
        printed = self._output.spoilt_loss() if self._output else []
        spoilt = printed or self._loss_from_the_hook()
        self._keep(NAN, spoilt, aloud and bool(printed or is_first_task))  # one that has come back is struck
        if not spoilt and NAN in self._said and _RECOVERED not in self._said:
            self._said.add(_RECOVERED)
            self._warn(_EXPLAINED if self._hook_has_a_bad_loss() else _RECOVERED)
        if self._output:
            self._keep(FALLBACK, self._output.fallbacks()[:_MOST_OF_A_KIND], aloud and is_first_task)

    def _hook_has_a_bad_loss(self) -> bool:
        folder = self._recorder.folder
        return bool(folder and glob.glob(os.path.join(glob.escape(folder), INSIDE_FOLDER, f"{KIND}.*")))

    def _loss_from_the_hook(self) -> list[ReportWarning]:
        folder = self._recorder.folder
        if not (folder and self._hook_has_a_bad_loss()):
            return []  # a healthy job's end does not wait for the imports
        from gpuwhy.launch.monitor.loss_from_hook import TAIL, loss_warnings

        output = self._recorder.output
        return loss_warnings(folder, output.since(max(output.total_bytes - TAIL, 0))[0].decode(errors="replace"))

    def _keep(self, kind: str, warnings: list[ReportWarning], aloud: bool) -> None:
        self._recorder.replace_warnings(kind, warnings)
        for warning in warnings if aloud else ():
            key = kind if kind == NAN else warning.summary  # that one's summary moves on with the job
            if key not in self._said:
                from gpuwhy.launch.final_report import with_its_cures

                self._said.add(key)
                self._warn(with_its_cures(warning, self._recorder))
