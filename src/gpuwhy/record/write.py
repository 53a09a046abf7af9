"""Writes one launch's record. It stays readable after a `kill -9` at any moment, and no fault here reaches the job."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gpuwhy.host.task_place import is_one_of_several, plain_name
from gpuwhy.host.threads import start_thread
from gpuwhy.model.findings import ReportWarning, Unchecked
from gpuwhy.model.units import MIB
from gpuwhy.record import store
from gpuwhy.record.bounded_log import BoundedLog
from gpuwhy.record.file_names import OUTPUT_FILE, RECORD_FILE, SIDE_LOGS, TIMELINE_FILE
from gpuwhy.record.schema import Record, Sample, to_json
from gpuwhy.record.side_logs import SideLogs
from gpuwhy.record.spare_room import FOR_LOGS, FOR_THE_RECORD, SpareRoom
from gpuwhy.record.thinning import Line, thinned
from gpuwhy.record.whole_writes import append_whole, replace_whole

_MOST_TIMELINE_BYTES = MIB
_IDLE_SECONDS, _PAUSE_SECONDS, _LONG_PAUSE_SECONDS = 0.5, 0.1, 0.5
_EAGER_SECONDS = 5  # after that, ten saves a second would be a third of what a chatty job costs us


class Recorder:
    """Its methods change what is in memory, from any thread. One thread of its own writes to the disk."""

    def __init__(self, record: Record, parent: str | None, listed: bool = True) -> None:
        """`parent` is what `--record` named. A record that is not `listed` stays out of the user's history."""
        self.record = record
        self.folder: str | None = None
        self.side_logs: SideLogs | None = None
        self._errors: dict[str, OSError] = {}  # by the name of each file that is not as it should be
        self._unwritten: dict[str, bytes] = {}
        self.last_output = time.time()
        self.is_explained: Callable[[], bool] = lambda: False  # already, by this task or another
        self._in_history = parent is None
        self._listed = listed
        self._lock = threading.Lock()
        self._wake, self._closing = threading.Event(), threading.Event()
        self._saved: Record | None = None
        self._samples: list[Line] = []
        self._timeline_bytes = 0
        self._samples_saved: int | None = 0  # None once they have been thinned
        with self._writing(SIDE_LOGS):
            self.folder = task_folder(parent, record) if parent else store.new_entry(record.command, record.cwd)
            self.side_logs = SideLogs(self.folder)
        self._spare = SpareRoom(self.folder) if self.folder else None
        if not (is_one_of_several(record.task) and record.task.rank):
            self.enter_history()
        self.output = BoundedLog(self.folder and os.path.join(self.folder, OUTPUT_FILE))
        self._thread = start_thread(self._keep_saving)

    @property
    def error(self) -> OSError | None:
        """Why the record is missing, or is not whole at present."""
        return next(iter(self._errors.copy().values()), None)

    def update(self, **fields: Any) -> None:
        with self._lock:
            self.record = self.record._replace(**fields)
        self._wake.set()

    def note(self, *notes: ReportWarning | Unchecked) -> None:
        with self._lock:
            warnings = (*self.record.warnings, *(note for note in notes if isinstance(note, ReportWarning)))
            unchecked = (*self.record.unchecked, *(note for note in notes if isinstance(note, Unchecked)))
            self.record = self.record._replace(warnings=warnings, unchecked=tuple(dict.fromkeys(unchecked)))
        self._wake.set()

    def replace_warnings(self, kind: str, warnings: Sequence[ReportWarning]) -> None:
        """All those whose id is `kind`."""
        with self._lock:
            if [each for each in self.record.warnings if each.id == kind] != list(warnings):
                others = (each for each in self.record.warnings if each.id != kind)
                self.record = self.record._replace(warnings=(*others, *warnings))
                self._wake.set()

    @contextlib.contextmanager
    def shielded(self, what: str) -> Iterator[None]:
        """A fault of gpuwhy's own in the block only leaves `what` unchecked."""
        try:
            yield
        except Exception as error:
            self.note(Unchecked(what, f"gpuwhy ran into {type(error).__name__}: {error}"))

    def add_output(self, data: bytes) -> None:
        self.last_output = time.time()
        self.output.add(data)
        if not self._wake.is_set():
            self._wake.set()

    def add_sample(self, sample: Sample) -> None:
        line = json.dumps(to_json(sample), separators=(",", ":")).encode() + b"\n"
        with self._lock:
            self._samples.append(Line(sample.seconds, line))
            self._timeline_bytes += len(line)
            if self._timeline_bytes > _MOST_TIMELINE_BYTES:
                self._samples = thinned(self._samples, _MOST_TIMELINE_BYTES * 3 // 4)
                self._timeline_bytes = sum(len(each.text) for each in self._samples)
                self._samples_saved = None
        self._wake.set()

    def timeline(self) -> bytes:
        with self._lock:
            return b"".join(each.text for each in self._samples)

    def write(self, name: str, data: bytes) -> None:
        """Replaces a file of the record in one step."""
        if self.folder:
            self._unwritten[name] = data
            with self._writing(name):
                replace_whole(os.path.join(self.folder, name), data)
                self._unwritten.pop(name, None)

    def enter_history(self) -> None:
        """Lets `gpuwhy explain` find a record that is elsewhere."""
        if self.folder and self._listed and not self._in_history:
            self._in_history = True
            with contextlib.suppress(OSError):
                store.prune(store.new_entry(self.record.command, self.record.cwd, self.folder))

    def close(self, outlived: bool = False) -> None:
        """Writes all that is left; `save_record` writes later changes. Processes may have `outlived` the job."""
        self._closing.set()
        self._wake.set()
        self._thread.join()
        if self._spare:
            self._spare.give_back(but_bytes=FOR_THE_RECORD)
        self._save_record()
        for name, data in self._unwritten.copy().items():
            self.write(name, data)
        self._save_output(final=True)
        if OUTPUT_FILE in self._errors:
            self.output.save_abridged(FOR_LOGS * 3 // 4)
        self._save_timeline()
        if self.side_logs:
            with self._writing(SIDE_LOGS):
                self.side_logs.finish(outlived)
        if self._spare:
            self._spare.give_back()
        self.save_record()

    def discard(self) -> None:
        """For a command that could not be started."""
        import shutil

        self.close()
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)

    def save_record(self) -> None:
        """After `close`. What the disk will not take of the job's end is left in a file's name."""
        self._save_record()
        if self._spare and RECORD_FILE in self._errors:
            self._spare.mark(self.error, self.record)
        elif self._spare:
            self._spare.remove()

    def _keep_saving(self) -> None:
        eager_until = time.monotonic() + _EAGER_SECONDS
        self._save_record()
        if self._spare:
            self._spare.set_aside()
        while not self._closing.is_set():
            self._wake.clear()
            self._save_timeline()
            rewrote = self._save_output()
            self._save_record()
            if self._spare:
                self._spare.mark(self.error, self.record)
            if self.side_logs:
                with contextlib.suppress(OSError):
                    self.side_logs.trim()
            self._closing.wait(_LONG_PAUSE_SECONDS if rewrote or time.monotonic() > eager_until else _PAUSE_SECONDS)
            self._wake.wait(_IDLE_SECONDS)

    def _save_record(self) -> None:
        others = [error for name, error in self._errors.copy().items() if name != RECORD_FILE]
        if (cut := _reason(others[0]) if others else None) != self.record.cut:
            self.update(cut=cut)
        record = self.record
        if self.folder and record is not self._saved:
            with self._writing(RECORD_FILE):
                data = json.dumps(to_json(record), indent=1).encode() + b"\n"
                replace_whole(os.path.join(self.folder, RECORD_FILE), data)
                self._saved = record

    def _save_timeline(self) -> None:
        with self._lock:
            saved, self._samples_saved = self._samples_saved, len(self._samples)
            lines = b"".join(each.text for each in self._samples[saved:])
        if lines and self.folder:
            with self._writing(TIMELINE_FILE):
                (replace_whole if saved is None else append_whole)(os.path.join(self.folder, TIMELINE_FILE), lines)
            with self._lock:
                if TIMELINE_FILE in self._errors and self._samples_saved is not None:
                    self._samples_saved = saved

    def _save_output(self, final: bool = False) -> bool:
        """True if that was dear."""
        with self._writing(OUTPUT_FILE):
            return self.output.save(final)
        return True

    @contextlib.contextmanager
    def _writing(self, name: str) -> Iterator[None]:
        try:
            yield
            self._errors.pop(name, None)
        except OSError as error:
            if self.folder and not self._errors:  # the job's processes write into the record too, and never try again
                why = f"for a time, nothing could be written to the record ({_reason(error)})"
                self.note(Unchecked("some of the library logs, and of what the hook saw", why))
            self._errors[name] = error


def _reason(error: OSError) -> str:
    return error.strerror or str(error)


def task_folder(parent: str, record: Record) -> str:
    """A folder of this task's own, even if another task, or an earlier launch, would give it the same name."""
    parent = os.path.abspath(parent)
    os.makedirs(parent, 0o700, exist_ok=True)
    task = record.task
    launch = task.launch or time.strftime("%Y%m%d-%H%M%S")
    name = "-".join(filter(None, (launch, None if task.rank is None else f"rank{task.rank}", record.host.name)))
    path = first_choice = os.path.join(parent, plain_name(name))
    for attempt in range(2, 100_000):
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)
            return path
        path = f"{first_choice}.{attempt}"
    raise FileExistsError(first_choice)
