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
from gpuwhy.record.bounded_log import BoundedLog, private
from gpuwhy.record.file_names import OUTPUT_FILE, RECORD_FILE, TIMELINE_FILE
from gpuwhy.record.schema import Record, Sample, to_json
from gpuwhy.record.side_logs import SideLogs
from gpuwhy.record.thinning import Line, thinned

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
        self.error: OSError | None = None  # why the record is missing, or not whole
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
        with self._writing():
            self.folder = task_folder(parent, record) if parent else store.new_entry(record.command, record.cwd)
            self.side_logs = SideLogs(self.folder)
        if not (is_one_of_several(record.task) and record.task.rank):
            self.enter_history()
        self.output = BoundedLog(self.folder and os.path.join(self.folder, OUTPUT_FILE))
        self._thread = start_thread(self._keep_saving)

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
            self.note(Unchecked(what, f"gpuwhy met {type(error).__name__}: {error}"))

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
            path = os.path.join(self.folder, name)
            with self._writing():
                with open(path + ".new", "wb", opener=private) as file:
                    file.write(data)
                os.replace(path + ".new", path)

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
        self._save(final=True)
        if self.side_logs:
            with self._writing():
                self.side_logs.finish(outlived)

    def discard(self) -> None:
        """For a command that could not be started."""
        import shutil

        self.close()
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)

    def save_record(self) -> None:
        record = self.record
        if record is not self._saved:
            self.write(RECORD_FILE, json.dumps(to_json(record), indent=1).encode() + b"\n")
            self._saved = record

    def _keep_saving(self) -> None:
        eager_until = time.monotonic() + _EAGER_SECONDS
        while not self._closing.is_set():
            self._wake.clear()
            rewrote = self._save()
            if self.side_logs:
                with contextlib.suppress(OSError):
                    self.side_logs.trim()
            self._closing.wait(_LONG_PAUSE_SECONDS if rewrote or time.monotonic() > eager_until else _PAUSE_SECONDS)
            self._wake.wait(_IDLE_SECONDS)

    def _save(self, final: bool = False) -> bool:
        self.save_record()
        with self._lock:
            saved, self._samples_saved = self._samples_saved, len(self._samples)
            lines = b"".join(each.text for each in self._samples[saved:])
        if saved is None:
            self.write(TIMELINE_FILE, lines)
        elif lines and self.folder:
            with self._writing(), open(os.path.join(self.folder, TIMELINE_FILE), "ab", opener=private) as file:
                file.write(lines)
        with self._writing():
            return self.output.save(final)
        return True

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = error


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
