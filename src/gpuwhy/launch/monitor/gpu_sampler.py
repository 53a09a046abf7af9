"""Samples the GPUs and the host's memory while the job runs."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from gpuwhy.host import live, processes
from gpuwhy.host.gpus import Failure, Snapshot
from gpuwhy.host.holders import Job
from gpuwhy.host.limits import Limits
from gpuwhy.host.nvml import Nvml
from gpuwhy.host.readings import own_pids
from gpuwhy.host.threads import start_thread
from gpuwhy.host.visibility import order_is_known, visible_gpus
from gpuwhy.launch.monitor.gpu_activity import GpuActivity
from gpuwhy.model.findings import ReportWarning, Unchecked
from gpuwhy.model.units import MIB
from gpuwhy.record.gpu_facts import is_working, show_holder
from gpuwhy.record.schema import GpuUse, Sample
from gpuwhy.record.write import Recorder

_SHORTEST_SECONDS, _USUAL_SECONDS, _LONGEST_SECONDS = 0.25, 1.0, 10.0
_SHARE_OF_A_CORE = 0.004
_RETRY_SECONDS = 60
_ALARMS, _SECONDS_PER_ALARM = 20, 2.0  # so many extra samples at once, and then one every so often
_BUSY_SECONDS, _BUSY_SHARE = 2.0, 0.005  # between lines that say how busy a GPU is; the share is of the job's age
_HOST_STEP_BYTES = 64 * MIB  # a smaller change in the host's memory is not worth a line


class Sampler:
    """It looks once before the launch, then now and again, and at once when the job prints an error."""

    def __init__(
        self,
        nvml: Nvml,
        recorder: Recorder,
        job: Job,
        variables: Mapping[str, str],
        known: Snapshot | None,
        warn: Callable[[ReportWarning], None],
    ) -> None:
        self._nvml, self._recorder, self._job, self._variables, self._warn = nvml, recorder, job, variables, warn
        self.limits = Limits()
        self.activity = GpuActivity(nvml)
        self.first = known
        self.reserved: Sequence[str] | None = None  # UUIDs
        self.uses: tuple[GpuUse, ...] = ()
        self.job_pids: set[int] = set()  # all of the job's that were ever seen on a GPU
        self.job_gpus: set[int] = set()
        self.on_news: Callable[[], None] = lambda: None  # an error was printed, or a process came onto a GPU
        self._strays: set[str | None] = set()
        self._lost: dict[int, Failure] = {}
        self._last: Sample | None = None
        self._start = 0.0
        self._retry_at = 0.0
        self._alarms_due = 0.0
        self._ready, self._launched, self._wake, self._ended = (threading.Event() for _ in range(4))
        self._leftovers: Callable[[], list[int]] = list
        self._thread = start_thread(self._run, self._give_up)

    def await_first(self, seconds: float) -> Snapshot | None:
        return self.first if self._ready.wait(seconds) else None

    def launched(self) -> None:
        self._start = time.monotonic()
        self._launched.set()

    def alarm(self) -> None:
        """A process that has just printed an error still holds its memory, but not for long."""
        now = time.monotonic()
        if self._alarms_due < now + _ALARMS * _SECONDS_PER_ALARM and not self._wake.is_set():
            self._alarms_due = max(self._alarms_due, now) + _SECONDS_PER_ALARM
            self._wake.set()
            self.on_news()

    def finish(self, leftovers: Callable[[], list[int]], seconds: float) -> None:
        """Records what is still held now that the job has ended."""
        self._leftovers = leftovers
        self._ended.set()
        self._wake.set()
        self._thread.join(seconds if self._ready.is_set() else 0)
        if self._thread.is_alive():
            self._recorder.note(Unchecked("the GPUs as the job ended", "NVML did not answer in time"))

    def _give_up(self, error: Exception) -> None:
        self._recorder.note(Unchecked("GPU memory over time", f"gpuwhy ran into {type(error).__name__}: {error}"))
        self._ready.set()

    def _run(self) -> None:
        self._describe(self.first or self._nvml.snapshot())
        self._ready.set()
        self._launched.wait()
        self._add(self.uses)
        pause, costs = _SHORTEST_SECONDS, deque([0.0], maxlen=3)
        while not self._ended.is_set():
            self._wake.wait(pause)
            self._wake.clear()
            spent = self._cpu_seconds()
            self._sample()
            costs.append(self._cpu_seconds() - spent)
            affordable = min(costs) / _SHARE_OF_A_CORE  # meeting a new process costs more, but only once
            # Most jobs that fail for want of memory do so early.
            usual = min(_USUAL_SECONDS, max(_SHORTEST_SECONDS, (time.monotonic() - self._start) / 60))
            pause = min(_LONGEST_SECONDS, max(usual, affordable))
        self._settle()

    def _settle(self) -> None:
        """Workers often follow their parent within a moment."""
        deadline = time.monotonic() + 1
        while True:
            answered = self._sample()
            holding = {held.pid for use in self.uses for held in use.holders if held.descendant}
            if not holding or not holding & set(self._leftovers()) or time.monotonic() > deadline:
                break
            time.sleep(0.1)
        if answered:
            self._recorder.update(after=self.uses)

    def _describe(self, snapshot: Snapshot) -> None:
        self.first, self.uses = snapshot, self._job.uses(snapshot)
        known = snapshot.failure is None and order_is_known(snapshot, self._variables)
        visible = tuple(gpu.position for gpu in visible_gpus(snapshot, self._variables))
        self._recorder.update(
            driver=snapshot.driver,
            driver_cuda=snapshot.cuda,
            nvml_error=snapshot.failure.code if snapshot.failure is not None else None,
            cards=live.cards(snapshot),
            visible=visible if known or (snapshot.failure is None and not visible) else None,
            before=self.uses,
        )
        self._recorder.note(*live.unseen(snapshot))
        if snapshot.failure is not None:
            self._retry_at = float("inf")

    def _sample(self) -> bool:
        if time.monotonic() < self._retry_at:
            self._add(())
            return False
        snapshot = self._nvml.snapshot(detail=False)
        if snapshot.failure is not None:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            self._recorder.note(Unchecked("the GPUs, for part of the run", snapshot.failure.reason))
            return False
        self.uses = self._job.uses(snapshot)
        self.activity.add(self.uses)
        self._add(self.uses)
        self._note_losses(snapshot)
        self._note_strays(snapshot)
        own = own_pids(self.uses)
        self.job_gpus |= {use.gpu for use in self.uses for held in use.holders if held.descendant}
        if not own <= self.job_pids:
            self.job_pids |= own
            self.on_news()
        return True

    def _add(self, uses: tuple[GpuUse, ...]) -> None:
        host = self.limits.read()
        seconds = round(time.monotonic() - self._start, 3)
        sample = Sample(
            seconds, uses, host.available_bytes, host.cgroup_used_bytes, host.shm_free_bytes, self.activity.totals()
        )
        last = self._last
        steps = (_HOST_STEP_BYTES, _HOST_STEP_BYTES, min(_HOST_STEP_BYTES, (host.shm_total_bytes or 0) // 64))
        changes = zip(sample[2:5], (last or sample)[2:5], steps, strict=True)
        is_due = (
            last
            and sample.busy
            and (self._ended.is_set() or seconds - last.seconds >= max(_BUSY_SECONDS, seconds * _BUSY_SHARE))
        )
        if (
            not last
            or is_due
            or last.gpus != uses
            or any(abs((new or 0) - (old or 0)) > step for new, old, step in changes)
        ):
            self._last = sample
            self._recorder.add_sample(sample)

    def _note_losses(self, snapshot: Snapshot) -> None:
        """A GPU that only gave no answer for a time was not lost."""
        self._lost = {gpu: failure for gpu, failure in self._lost.items() if failure.code is not None}
        self._lost |= {gpu.position: gpu.failure for gpu in snapshot.gpus if gpu.failure is not None}
        reasons, cards = {gpu: failure.reason for gpu, failure in self._lost.items()}, self._recorder.record.cards
        marked = tuple(
            card._replace(lost=reasons.get(card.gpu)) if card.uuid and not card.defect else card for card in cards
        )
        if marked != cards:
            self._recorder.update(cards=marked)

    def _note_strays(self, snapshot: Snapshot) -> None:
        if self.reserved is None:
            return
        own = {held.pid: held for use in self.uses for held in use.holders if held.descendant and is_working(held)}
        for gpu in (unit for card in snapshot.gpus for unit in card.instances or (card,)):
            user = next((own[process.pid] for process in gpu.listed if process.pid in own), None)
            if user and gpu.uuid not in (*self.reserved, *self._strays):
                self._strays.add(gpu.uuid)
                given = self._variables.get("CUDA_VISIBLE_DEVICES")
                summary = (
                    f"{show_holder(user)} is using GPU {gpu.position}, which this job did not reserve; "
                    f"something has overwritten CUDA_VISIBLE_DEVICES={given!r}"
                )
                self._warn(ReportWarning("launch.unreserved_gpu", summary))

    def _cpu_seconds(self) -> float:
        return time.thread_time() + processes.first_thread_seconds(self._nvml.pid or 0)
