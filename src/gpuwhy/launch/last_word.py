"""Says why a job failed to each who should hear it, and once: the user, an enclosing run, and Kubernetes."""

import contextlib
import os
import shlex
import time
from typing import NamedTuple

from gpuwhy.host.task_place import speaks_first
from gpuwhy.launch import console, final_report
from gpuwhy.launch.inner_runs import InnerRun, leave_word, lines_of
from gpuwhy.launch.monitor import slurm_ending
from gpuwhy.launch.nesting import Nesting
from gpuwhy.launch.plan import Plan
from gpuwhy.launch.process.channels import identity_of
from gpuwhy.model.findings import Report, ReportWarning
from gpuwhy.record.file_names import RECORD_FILE
from gpuwhy.record.side_logs import RECORD_VARIABLE
from gpuwhy.record.write import Recorder
from gpuwhy.report import wording


class LastWord(NamedTuple):
    plan: Plan
    recorder: Recorder
    nesting: Nesting | None
    mid_line: bool

    def say(self, warnings: list[ReportWarning]) -> list[ReportWarning]:
        """Returns those of the warnings that are still to be printed."""
        recorder, nesting = self.recorder, self.nesting
        shared = os.path.dirname(recorder.folder) if recorder.folder else None
        speaks = not recorder.is_explained() and (
            bool(nesting and nesting.has_spoken) or speaks_first(recorder.record.task, shared)
        )
        if speaks:
            self._complete_record()
        if nesting and not nesting.has_own_failure() and (inner := final_report.of_inner_run(nesting.last.folder)):
            self._pass_on(nesting, inner, speaks)
            return [each for each in warnings if each not in nesting.unseen()] + nesting.unseen(but_the_last=True)
        output = nesting.output if nesting else None
        if not speaks:
            if self._is_in_a_pod():
                self._tell_kubernetes(final_report.diagnose(recorder, output), speaks)
            self._tell_outer_run((), "")
            return warnings
        report = final_report.diagnose(recorder, output)
        self._tell_kubernetes(report, speaks)
        self._show(final_report.with_its_record(report, recorder, shared if self.plan.record_parent else None))
        return []

    def _complete_record(self) -> None:
        recorder = self.recorder
        recorder.enter_history()
        with recorder.shielded("why Slurm ended the job"):
            slurm_ending.note_ending(recorder)
        with recorder.shielded("what changed since the last success"):
            final_report.add_history(recorder)
        recorder.save_record()

    def _pass_on(self, nesting: Nesting, inner: Report, speaks: bool) -> None:
        """The job's failure is that of a run inside it."""
        recorder, run = self.recorder, nesting.last
        self._tell_kubernetes(inner, speaks)
        if speaks and not nesting.is_last_seen:
            self._show(inner)
        else:
            self._tell_outer_run(run.page, run.verdict)
        if speaks and recorder.record.status and not nesting.passed_status_on:
            where = f"; its record is {shlex.quote(recorder.folder)}" if recorder.folder else ""
            ending = f"after that failure, the job exited with status {recorder.record.status}"
            console.say(f"{ending}, and gave no other cause{where}", mid_line=self.mid_line)
        with contextlib.suppress(OSError):  # bare `gpuwhy explain` opens the latest, and that one has the side logs
            os.utime(os.path.join(run.folder, RECORD_FILE), (time.time(),) * 2)

    def _show(self, report: Report) -> None:
        page = final_report.show(report, self.mid_line)
        cause = "".join(f" [{finding.cause}]" for finding in report.findings[:1])
        self._tell_outer_run(lines_of(page), wording.verdict(report) + cause)

    def _tell_outer_run(self, page: tuple[str, ...], verdict: str) -> None:
        record, folder = self.recorder.record, self.recorder.folder
        if folder:
            run = InnerRun(folder, record.status or 0, record.task.launch, time.time(), page, verdict, identity_of(2))
            leave_word(self.plan.variables, run)

    def _is_in_a_pod(self) -> bool:
        """Inside another run, that one writes the message."""
        return "KUBERNETES_SERVICE_HOST" in self.plan.variables and RECORD_VARIABLE not in self.plan.variables

    def _tell_kubernetes(self, report: Report, speaks: bool) -> None:
        if self._is_in_a_pod():
            with self.recorder.shielded("the termination message"):
                from gpuwhy.launch.termination_log import leave_verdict

                leave_verdict(report, replace=speaks)
