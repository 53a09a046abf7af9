"""What happens once the job has ended: the record is completed, and a failure is explained."""

import contextlib
import os
import signal
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gpuwhy.host.kernel_ring import KernelLine, KernelLog
from gpuwhy.launch import console
from gpuwhy.launch.leftovers import leftover_warnings
from gpuwhy.launch.monitor.gpu_sampler import Sampler
from gpuwhy.launch.monitor.process_tracker import Tracker
from gpuwhy.launch.monitor.waste_watch import WasteWatch
from gpuwhy.launch.plan import Plan
from gpuwhy.launch.process.channels import Channel
from gpuwhy.launch.process.job_process import JobProcess
from gpuwhy.model.facts import Unknown
from gpuwhy.model.findings import ReportWarning, Unchecked
from gpuwhy.record import store
from gpuwhy.record.file_names import INNER_PREFIX, KERNEL_FILE
from gpuwhy.record.write import Recorder

if TYPE_CHECKING:
    from gpuwhy.launch.nesting import Nesting

_INTERRUPT_SECONDS = 10  # a job that fails this soon after Ctrl-C failed of it
_NVML_SECONDS = 4


class Ending(NamedTuple):
    plan: Plan
    recorder: Recorder
    sampler: Sampler
    tracker: Tracker | None
    waste: WasteWatch | None
    process: JobProcess
    channels: Mapping[int, Channel]
    kernel_log: KernelLog
    oom_kills_before: int | None

    def conclude(self, still_reserved: Sequence[int]) -> None:
        """`still_reserved` are the GPUs that what is left of the job keeps."""
        recorder, ended = self.recorder, time.monotonic()
        for channel in set(self.channels.values()):
            channel.drain()
        self.sampler.finish(self.process.pids, _NVML_SECONDS)
        if self._was_interrupted(ended):
            recorder.update(interrupted=True, failed=False)
        if self.waste:
            self.waste.finish(aloud=not recorder.record.failed)  # a failure's report has its warnings
        xids = False
        with recorder.shielded("the kernel log"):
            xids = self._read_kernel()
        leftovers = leftover_warnings(recorder.record.after or (), still_reserved, self.process.pids, ended)
        nesting = self._nesting()
        warnings = [*self._lost_output(), *leftovers, *(nesting.unseen() if nesting else ())]
        recorder.note(*warnings)
        recorder.close(outlived=bool(self.process.pids()))
        warnings += self._cut_record()
        record = recorder.record
        if record.failed or (not record.interrupted and (xids or self._left_anything_to_read())):
            warnings = self._explain(nesting, warnings)
        for warning in warnings:
            console.warn(warning)
        if recorder.folder and not self.plan.record_parent:
            with contextlib.suppress(OSError):
                store.prune(recorder.folder)

    def apologise(self, error: Exception) -> None:
        where = f"; its record is {self.recorder.folder}" if self.recorder.folder else ""
        console.say(f"the job has ended, but a fault in gpuwhy kept it from being explained ({error!r}){where}")

    def _was_interrupted(self, ended: float) -> bool:
        status, pressed = self.recorder.record.status, self.process.interrupted_at
        if status in (-signal.SIGINT, 128 + signal.SIGINT):
            return True
        ending = self.recorder.output.text()[-8192:] if status else b""
        if pressed is not None and (ended - pressed < _INTERRUPT_SECONDS or b"KeyboardInterrupt" in ending):
            return True
        broken = status in (-signal.SIGPIPE, 128 + signal.SIGPIPE) or b"Broken pipe" in ending
        return broken and any(channel.lost_reader for channel in self.channels.values())

    def _read_kernel(self) -> bool:
        """Keeps the lines about this job, and says whether there were any."""
        kills = self.sampler.limits.read().cgroup_oom_kills
        if kills is not None and self.oom_kills_before is not None:
            self.recorder.update(oom_kills=kills - self.oom_kills_before)
        lines = self.kernel_log.read()
        if isinstance(lines, Unknown):
            self.recorder.note(Unchecked("the kernel log", lines.reason))
            return False
        ours = [line.text for line in lines if self._concerns_job(line)]
        if ours:
            self.recorder.write(KERNEL_FILE, "".join(f"{text}\n" for text in ours).encode())
        return bool(ours)

    def _concerns_job(self, line: KernelLine) -> bool:
        from gpuwhy.knowledge.xids import xid_points_at

        if line.pid in {self.process.pid, *self.sampler.job_pids, *(self.tracker.seen if self.tracker else ())}:
            return True
        if line.oom_kill or (line.xid is not None and xid_points_at(line.xid) != "hardware"):
            return False  # a neighbour's
        if line.xid is None and "fallen off the bus" not in line.text:
            return False
        record = self.recorder.record
        used = self.sampler.job_gpus or record.visible
        addresses = [card.pci_address for card in record.cards if used is None or card.gpu in used]
        return line.pci_address in addresses if line.pci_address else used != ()

    def _lost_output(self) -> list[ReportWarning]:
        errors = {channel.write_error.strerror for channel in self.channels.values() if channel.write_error}
        return [
            ReportWarning("launch.output_lost", f"some of the job's output could not be written: {why}")
            for why in errors
        ]

    def _cut_record(self) -> list[ReportWarning]:
        folder, error = self.recorder.folder, self.recorder.error
        if folder is None or error is None or isinstance(error, FileNotFoundError):  # someone has removed it
            return []
        return [ReportWarning("launch.no_record", f"this run's record was cut short ({error.strerror}): {folder}")]

    def _left_anything_to_read(self) -> bool:
        side_logs = self.recorder.side_logs
        with contextlib.suppress(OSError):
            if side_logs and (side_logs.has_dump() or side_logs.driver_log()):
                return True
        return bool(self.recorder.output.total_bytes)

    def _nesting(self) -> "Nesting | None":
        """None unless runs inside the job have failed."""
        folder = self.recorder.folder
        with self.recorder.shielded("the runs inside the job"), contextlib.suppress(OSError):
            if folder and not self.plan.rerun and any(name.startswith(INNER_PREFIX) for name in os.listdir(folder)):
                from gpuwhy.launch.inner_runs import take_words
                from gpuwhy.launch.nesting import Nesting

                channels = [channel.identity for channel in self.channels.values()]
                return Nesting(self.recorder, runs, channels) if (runs := take_words(folder)) else None
        return None

    def _explain(self, nesting: "Nesting | None", warnings: list[ReportWarning]) -> list[ReportWarning]:
        """Returns the warnings that no report has shown."""
        from gpuwhy.launch import final_report

        recorder = self.recorder
        if not recorder.record.failed and not final_report.diagnose(recorder).failed:
            return warnings
        recorder.update(failed=True)
        recorder.save_record()
        if self.plan.rerun:
            return warnings
        from gpuwhy.launch.last_word import LastWord

        mid_line = 2 in self.channels and self.channels[2].ends_mid_line
        return LastWord(self.plan, recorder, nesting, mid_line).say(warnings)
