"""One launch, from choosing its GPUs to its exit status."""

import contextlib
import os
import shutil
import signal
import threading
import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from gpuwhy.host.gpus import Failure, Snapshot
from gpuwhy.host.holders import Job
from gpuwhy.host.kernel_ring import KernelLog
from gpuwhy.host.nvml import Nvml
from gpuwhy.host.threads import start_thread
from gpuwhy.launch import console, preflight
from gpuwhy.launch.ending import Ending
from gpuwhy.launch.first_record import first_record
from gpuwhy.launch.hook_variables import hook_variables
from gpuwhy.launch.monitor.gpu_sampler import Sampler
from gpuwhy.launch.monitor.pace_watch import PaceWatch
from gpuwhy.launch.monitor.process_tracker import Tracker
from gpuwhy.launch.monitor.waste_watch import WasteWatch
from gpuwhy.launch.plan import Observer, Plan, RunningJob
from gpuwhy.launch.process.channels import Channel, open_channels
from gpuwhy.launch.process.job_process import JobProcess, finish_unless_ended
from gpuwhy.launch.reservation.lock_handover import Tether
from gpuwhy.model.findings import ReportWarning, Unchecked
from gpuwhy.record.side_logs import RECORD_VARIABLE, without_inherited
from gpuwhy.record.write import Recorder

if TYPE_CHECKING:
    from gpuwhy.launch.reservation.reserve import Reserved

_NVML_PATIENCE_SECONDS = 3.0  # a launch that chooses no GPU goes ahead without NVML after this
_ALARM_BYTES = 1 << 14  # a larger piece of output is a flood, and too dear to search


def launch(plan: Plan, nvml: Nvml) -> int:
    """Runs the job, and returns its status, negative for a signal. It takes over this process's signals for good."""
    with contextlib.ExitStack() as stack:
        stack.callback(nvml.close)
        reserved = None
        if os.getpid() == 1:  # which ignores a signal that it has no handler for, even while it waits in the queue
            signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
        if plan.wait_seconds and not shutil.which(plan.words[0]):  # better now than after hours in the queue
            there = os.sep in plan.words[0] and os.path.exists(plan.words[0])
            return cannot_run(plan.words, PermissionError(0, "Permission denied") if there else FileNotFoundError())
        if plan.gpus:
            from gpuwhy.launch.reservation.reserve import Request, reserve

            request = Request(plan.gpus, plan.min_free_bytes, plan.wait_seconds)
            reserved = stack.enter_context(reserve(request, plan.variables, nvml, console.say))
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            session = _Session(plan, nvml, reserved)
            process, channels = session.prepare()
        except Exception as error:
            console.say(f"the job runs unwatched, after a fault in gpuwhy ({error!r})")
            return _become_job(plan, reserved, mask)
        return session.run(process, channels)


def _become_job(plan: Plan, reserved: "Reserved | None", mask: Iterable[int]) -> int:
    if reserved and reserved.posting:
        os.set_inheritable(reserved.posting.file, True)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        os.execvpe(plan.words[0], [*plan.words], {**plan.variables, **_choice(plan, reserved)})
    except OSError as error:
        return cannot_run(plan.words, error)


def _choice(plan: Plan, reserved: "Reserved | None") -> dict[str, str]:
    return reserved.variables if reserved else {"CUDA_VISIBLE_DEVICES": ""} if plan.gpus == 0 else {}


class _Session:
    def __init__(self, plan: Plan, nvml: Nvml, reserved: "Reserved | None") -> None:
        self._plan, self._nvml, self._reserved = plan, nvml, reserved
        given = without_inherited(plan.variables)
        chosen = _choice(plan, reserved)
        self._variables = given | chosen
        self._recorder = Recorder(first_record(plan, given, chosen), plan.record_parent, listed=not plan.rerun)
        self._job = Job(os.getpid(), plan.words, given)
        snapshot = reserved.snapshot if reserved else None
        self._sampler = Sampler(nvml, self._recorder, self._job, self._variables, snapshot, self._warn)
        if plan.gpus is not None:
            self._sampler.reserved = [gpu.uuid or "" for gpu in reserved.gpus] if reserved else []
        self._tether: Tether | None = None
        self._tracker: Tracker | None = None
        self._waste: WasteWatch | None = None
        self._pace: PaceWatch | None = None
        self._ended = threading.Event()
        self._being_ended = threading.Lock()

    def prepare(self) -> tuple[JobProcess, dict[int, Channel]]:
        recorder, sampler = self._recorder, self._sampler
        snapshot = sampler.await_first(_NVML_PATIENCE_SECONDS) or Snapshot(Failure(None, "NVML is slow to start"))
        with recorder.shielded("the launch's settings"):
            self._advise(snapshot)
        with recorder.shielded("the library logs"):
            self._add_variables(snapshot)
        with recorder.shielded("the reservation's end"):
            self._tie_reservation()
        process = JobProcess(self._plan.words)
        process.other_helpers = lambda: [self._nvml.pid or 0, *(self._pace.helper_pids() if self._pace else ())]
        self._job.strangers = process.not_the_jobs
        return process, open_channels(self._on_output)

    def run(self, process: JobProcess, channels: dict[int, Channel]) -> int:
        recorder, sampler = self._recorder, self._sampler
        kernel_log, kills = KernelLog(), sampler.limits.read().cgroup_oom_kills
        recorder.update(started=time.time())
        try:
            process.start(self._variables, channels)
        except OSError as error:
            return self._not_started(error)
        start = time.monotonic()
        sampler.launched()
        recorder.update(pid=process.pid)
        with recorder.shielded("the job's processes"):
            self._watch(process, channels)
        status = process.wait()
        self._ended.set()
        recorder.update(status=status, failed=status != 0, seconds=round(time.monotonic() - start, 3))
        ending = Ending(self._plan, recorder, sampler, self._tracker, self._waste, process, channels, kernel_log, kills)

        def conclude() -> None:
            self._being_ended.acquire()  # an observer that has ended the first process has yet to end the rest
            if self._pace:
                self._pace.finish()
            if self._tracker:
                self._tracker.finish(2)
            if self._plan.rerun:
                process.end(2)
            ending.conclude(self._hand_over(process.pids()))

        finish_unless_ended(conclude, ending.apologise)
        return status

    def _watch(self, process: JobProcess, channels: dict[int, Channel]) -> None:
        tell = self._tether.tell if self._tether else lambda _: None
        tell([process.pid])
        self._tracker = Tracker(self._recorder, self._variables, process.pids, lambda: self._sampler.job_pids, tell)
        self._sampler.on_news = self._tracker.look_now

        def warn(warning: ReportWarning) -> None:
            console.warn(warning, mid_line=2 in channels and channels[2].ends_mid_line)

        if not self._plan.rerun:
            waste = self._waste = WasteWatch(self._recorder, self._sampler, process.pids, warn)
            self._pace = PaceWatch(
                self._recorder, self._sampler, self._variables, process.pids, lambda: waste.progress, warn
            )

        def end(grace_seconds: float) -> None:
            with self._being_ended:
                process.end(grace_seconds)

        job = RunningJob(self._recorder, process.pids, console.say, end)
        for observer in self._plan.observers:
            start_thread(partial(self._observe, observer, job))

    def _observe(self, observer: Observer, job: RunningJob) -> None:
        with self._recorder.shielded("the watch on the running job"):
            while not self._ended.wait(observer.interval_seconds):
                observer.observe(job)

    def _on_output(self, data: bytes) -> None:
        if len(data) < _ALARM_BYTES and (b"rror" in data or b"RROR" in data or b"Traceback" in data):
            self._sampler.alarm()
        self._recorder.add_output(data)

    def _warn(self, warning: ReportWarning, aloud: bool = True) -> None:
        self._recorder.note(warning)
        if aloud and RECORD_VARIABLE in self._plan.variables:
            from gpuwhy.launch.inner_runs import has_warned

            aloud = not has_warned(self._plan.variables, warning)
        if aloud:
            console.warn(warning)

    def _advise(self, snapshot: Snapshot) -> None:
        plan = self._plan
        first_task = not self._recorder.record.task.rank  # the others would only repeat it
        for warning in preflight.about_variables(plan.words, self._variables, snapshot):
            if plan.gpus != 0 or warning.id == "env.typo":
                self._warn(warning, first_task or warning.id == "launch.ps_has_gpus")
        if engine := preflight.container_engine(plan.words):
            self._job.runs_elsewhere = True
            self._warn(preflight.about_container(engine, bool(plan.gpus)), first_task)
            self._recorder.note(
                Unchecked("the container's processes, libraries and library logs", f"{engine} ran them")
            )
        if self._reserved:
            for warning in self._reserved.warnings:
                self._warn(warning)
        else:
            for warning in preflight.about_full_gpus(snapshot, self._variables, self._sampler.uses):
                self._warn(warning, first_task)

    def _add_variables(self, snapshot: Snapshot) -> None:
        recorder = self._recorder
        if recorder.side_logs is None or recorder.folder is None:
            self._warn(ReportWarning("launch.no_record", f"this run cannot be recorded: {recorder.error}"))
            return
        extra, unchecked = recorder.side_logs.variables(self._variables)
        recorder.note(*unchecked)
        if self._plan.dump:
            dump = recorder.side_logs.dump_variables(self._variables, snapshot.driver)
            if isinstance(dump, ReportWarning):
                self._warn(dump, not recorder.record.task.rank)
            else:
                extra |= dump
        self._variables |= extra
        if self._plan.hook:
            with recorder.shielded("the hook"):
                self._variables |= hook_variables(recorder.folder, self._variables)
        for observer in self._plan.observers:
            self._variables |= observer.variables(recorder.folder, self._variables)

    def _tie_reservation(self) -> None:
        if self._reserved and self._reserved.posting:
            from gpuwhy.launch.reservation.reserve import TOKEN_VARIABLE

            token = self._reserved.token
            self._variables[TOKEN_VARIABLE] = f"{self._variables.get(TOKEN_VARIABLE, '')} {token}".strip()
            self._tether = Tether(self._reserved.posting.file, token)

    def _hand_over(self, leftovers: list[int]) -> list[int]:
        """Frees the GPUs for the next in the queue at once. While some of the job still runs, returns them instead."""
        if self._tether:
            self._tether.tell(leftovers)
        if self._reserved and self._tether and leftovers:
            self._reserved.posting = None  # the tether holds it
            return [gpu.position for gpu in self._reserved.gpus]
        if self._reserved:
            self._reserved.release()
        return []

    def _not_started(self, error: OSError) -> int:
        self._hand_over([])
        self._recorder.discard()
        return cannot_run(self._plan.words, error)


def cannot_run(words: Sequence[str], error: OSError) -> int:
    from gpuwhy.launch.process.shell_spelling import instead

    program = words[0]
    missing = isinstance(error, FileNotFoundError | NotADirectoryError) or not program
    found = missing and os.sep in program and os.path.exists(program)
    why = "its interpreter was not found" if found else "command not found" if missing else error.strerror
    console.say(f"{program}: {why}{instead(words) if missing and not found else ''}")
    return 127 if missing else 126
