"""What an outer run has to add, once runs inside its job have failed."""

import os
import shlex
from collections.abc import Collection, Sequence

from gpuwhy.diagnosis.incident import incident_of
from gpuwhy.launch import final_report
from gpuwhy.launch.inner_runs import InnerRun, reported_in, without_output_of
from gpuwhy.model.findings import ReportWarning
from gpuwhy.model.symptoms import symptom_of_exit
from gpuwhy.record.file_names import KERNEL_FILE, OUTPUT_FILE, RECORD_FILE
from gpuwhy.record.write import Recorder

_ID = "launch.inner_failed"
_PROMPT_SECONDS = 10  # a script that ends with the same status much later has met something else


class Nesting:
    def __init__(self, recorder: Recorder, runs: Sequence[InnerRun], channels: Collection[str]) -> None:
        self._recorder, self._runs = recorder, runs
        self.output = recorder.output.text()  # that by which the job is judged
        self._seen = reported_in(self.output, runs, recorder.record.task.launch, channels)
        seen = {run.folder for run in self._seen}
        self._unseen = [run for run in runs if run.page and run.folder not in seen]
        self.has_spoken = any(run.page for run in runs)
        self.last = next((run for run in reversed(runs) if run.page), runs[-1])
        self.is_last_seen = self.last in self._seen

    def unseen(self, but_the_last: bool = False) -> list[ReportWarning]:
        runs = [run for run in self._unseen if not (but_the_last and run is self.last)]
        return [_warning(runs, f"failed, with the report sent elsewhere: {runs[-1].verdict}")] if runs else []

    @property
    def passed_status_on(self) -> bool:
        record = self._recorder.record
        since = (record.started or 0) + (record.seconds or 0) - _PROMPT_SECONDS
        statuses = {run.status for run in self._runs if run.ended > since}
        return record.status in statuses | {128 - status for status in statuses if status < 0}

    def has_own_failure(self) -> bool:
        """If so, the record's output loses what those runs printed and reported: it would be blamed again."""
        recorder, own = self._recorder, without_output_of(self.output, self._seen, self._unseen)
        recorder.write(OUTPUT_FILE, own)
        if self._only_echoes(own):
            recorder.write(OUTPUT_FILE, self.output)
            return False
        self.output = own
        if self._seen:
            recorder.note(_warning(self._seen, "failed too, and is left out of this record"))
        recorder.save_record()
        return True

    def _only_echoes(self, own_output: bytes) -> bool:
        if (self._recorder.record.status or 0) < 0 and not self.passed_status_on:
            return False
        incident = incident_of(final_report.facts_of(self._recorder, own_output))
        if incident is None or incident.symptom == "child_failed":
            return True
        source = os.path.basename(incident.ending.source.source)
        if source == KERNEL_FILE or (source == RECORD_FILE and self.passed_status_on):  # the host shows it to both
            return not incident.crash
        deaths = {symptom_of_exit(run.status) for run in self._runs if run.status}  # which a shell or a launcher tells
        return incident.symptom in deaths and source != RECORD_FILE and not incident.crash


def _warning(runs: Sequence[InnerRun], what: str) -> ReportWarning:
    which = "a run inside this job" if len(runs) == 1 else f"the last of {len(runs)} runs inside this job"
    return ReportWarning(_ID, f"{which} {what} (to see it: gpuwhy explain {shlex.quote(runs[-1].folder)})")
