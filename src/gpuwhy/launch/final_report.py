"""The diagnosis of a launch, from its recorder. Only a launch with something to explain imports this."""

import contextlib
import os
import shlex
import sys

from gpuwhy.diagnosis.outcome import outcomes
from gpuwhy.engine import verdict
from gpuwhy.engine.waste import with_cures
from gpuwhy.host.task_place import is_one_of_several
from gpuwhy.launch.changes import changed_files, differences
from gpuwhy.logs.inputs import read_inputs, read_text
from gpuwhy.model.errors import InputError
from gpuwhy.model.facts import Fact
from gpuwhy.model.findings import Report, ReportWarning, Unchecked
from gpuwhy.record import store
from gpuwhy.record.file_names import OUTPUT_FILE
from gpuwhy.record.load import parse_timeline
from gpuwhy.record.run_facts import record_facts
from gpuwhy.record.write import Recorder
from gpuwhy.report import text

_CLOCK_SLACK_SECONDS = 0.02  # a file's time comes from a coarser clock


def diagnose(recorder: Recorder) -> Report:
    """From the record, as `gpuwhy explain` will read it; from memory if the disk has failed."""
    if recorder.folder and recorder.error is None:
        with contextlib.suppress(InputError):
            return verdict.diagnose(read_inputs([recorder.folder]))
    why = f"the record could not be written: {recorder.error.strerror if recorder.error else 'it has gone'}"
    return verdict.diagnose([*_facts_in_memory(recorder), Unchecked("the side logs", why)])


def with_its_cures(warning: ReportWarning, recorder: Recorder) -> ReportWarning:
    return with_cures(warning, outcomes(_facts_in_memory(recorder))[0])


def _facts_in_memory(recorder: Recorder) -> list[Fact]:
    folder = recorder.folder or "record"
    facts = record_facts(folder, recorder.record._replace(cut=None), parse_timeline(recorder.timeline()))
    with contextlib.suppress(InputError):
        facts += read_text(recorder.output.text().decode(errors="replace"), os.path.join(folder, OUTPUT_FILE))
    return facts


def add_history(recorder: Recorder) -> None:
    record = recorder.record
    if found := store.last_success(record.command, record.cwd):
        recorder.update(last_success=found[0], changes=differences(found[1], record))
    if record.cwd and record.started:
        records = os.path.dirname(recorder.folder) if recorder.folder else None
        without = recorder.folder if records == record.cwd else records
        recorder.update(changed_files=changed_files(record.cwd, record.started - _CLOCK_SLACK_SECONDS, without))


def show(recorder: Recorder, mid_line: bool, shared_folder: str | None) -> None:
    report = diagnose(recorder)
    error, folder = recorder.error, recorder.folder
    cut = f", but it was cut short ({error.strerror})" if error else ""
    notes = [f"the record is {shlex.quote(folder)}{cut}"] if folder and os.path.isdir(folder) else []
    task = recorder.record.task
    if is_one_of_several(task):
        whole = f"run: gpuwhy explain {shlex.quote(shared_folder)}" if shared_folder else "launch with --record DIR"
        notes.append(f"this is rank {task.rank} alone, the first task to end in failure; to weigh all tasks, {whole}")
    background = report.background._replace(notes=(*notes, *report.background.notes))
    with contextlib.suppress(OSError, AttributeError):
        sys.stderr.write("\n\n" if mid_line else "\n")
        text.write(report._replace(background=background), sys.stderr)
        sys.stderr.flush()
