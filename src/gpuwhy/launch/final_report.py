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


def diagnose(recorder: Recorder, output: bytes | None = None) -> Report:
    return verdict.diagnose(facts_of(recorder, output))


def facts_of(recorder: Recorder, output: bytes | None = None) -> list[Fact]:
    """From the record, as `gpuwhy explain` will read it. If the disk has failed, from memory, or from `output`."""
    if recorder.folder and recorder.error is None:
        with contextlib.suppress(InputError):
            return read_inputs([recorder.folder])
    why = f"the record could not be written: {recorder.error.strerror if recorder.error else 'it has gone'}"
    return [*_facts_in_memory(recorder, output), Unchecked("the library logs", why)]


def of_inner_run(folder: str) -> Report | None:
    with contextlib.suppress(InputError):
        report = verdict.diagnose(read_inputs([folder]))
        note = f"this is the failure of a run inside the job, whose record is {shlex.quote(folder)}"
        return _with_notes(report, [note]) if report.failed else None
    return None


def with_its_cures(warning: ReportWarning, recorder: Recorder) -> ReportWarning:
    return with_cures(warning, outcomes(_facts_in_memory(recorder))[0])


def _facts_in_memory(recorder: Recorder, output: bytes | None = None) -> list[Fact]:
    folder, printed = recorder.folder or "record", recorder.output.text() if output is None else output
    facts = record_facts(folder, recorder.record._replace(cut=None), parse_timeline(recorder.timeline()))
    with contextlib.suppress(InputError):
        facts += read_text(printed.decode(errors="replace"), os.path.join(folder, OUTPUT_FILE))
    return facts


def add_history(recorder: Recorder) -> None:
    record = recorder.record
    if found := store.last_success(record.command, record.cwd):
        recorder.update(last_success=found[0], changes=differences(found[1], record))
    if record.cwd and record.started:
        records = os.path.dirname(recorder.folder) if recorder.folder else None
        without = recorder.folder if records == record.cwd else records
        recorder.update(changed_files=changed_files(record.cwd, record.started - _CLOCK_SLACK_SECONDS, without))


def with_its_record(report: Report, recorder: Recorder, shared_folder: str | None) -> Report:
    error, folder = recorder.error, recorder.folder
    cut = f", but it was cut short ({error.strerror})" if error else ""
    notes = [f"the record is {shlex.quote(folder)}{cut}"] if folder and os.path.isdir(folder) else []
    task = recorder.record.task
    if is_one_of_several(task):
        whole = f"run: gpuwhy explain {shlex.quote(shared_folder)}" if shared_folder else "launch with --record DIR"
        notes.append(f"this is rank {task.rank} alone, the first task to end in failure; to weigh all tasks, {whole}")
    return _with_notes(report, notes)


def _with_notes(report: Report, notes: list[str]) -> Report:
    return report._replace(background=report.background._replace(notes=(*notes, *report.background.notes)))


def show(report: Report, mid_line: bool) -> str:
    """Returns the page, whether or not it could be printed."""
    stream, page = sys.stderr, None
    with contextlib.suppress(OSError, AttributeError):
        page = text.render_for(stream, report)
        stream.write(("\n\n" if mid_line else "\n") + page)
        stream.flush()
    return page or text.render(report)
