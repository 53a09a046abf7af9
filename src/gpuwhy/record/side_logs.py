"""The logs and core dumps that the driver and its libraries write into the record themselves."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Mapping
from itertools import accumulate

from gpuwhy.host import processes
from gpuwhy.model.findings import ReportWarning, Unchecked
from gpuwhy.model.units import KIB, MIB, parse_version
from gpuwhy.record.bounded_log import BoundedLog
from gpuwhy.record.file_names import SIDE_LOGS

RECORD_VARIABLE = "GPUWHY_RECORD"
DUMP_DRIVER = (580,)  # the oldest that was seen to honour the flags; one that ignores them dumps the whole card
_DUMP_FLAGS = (
    "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory,"
    "skip_constbank_memory,skip_abort"
)
_DUMP: Mapping[str, str] = {
    "CUDA_ENABLE_COREDUMP_ON_EXCEPTION": "1",
    "CUDA_COREDUMP_FILE": "{}/core.%p",
    "CUDA_COREDUMP_GENERATION_FLAGS": _DUMP_FLAGS,
}
_DRIVER_LOG = "cuda.log"
# A log is left alone if the user set any of its variables. None marks one that gpuwhy itself never sets.
_LOGS: dict[str, Mapping[str, str | None]] = {
    "the driver's log": {"CUDA_LOG_FILE": "{}/" + _DRIVER_LOG},
    "cuDNN's log": {
        "CUDNN_LOGLEVEL_DBG": "1",
        "CUDNN_LOGERR_DBG": "1",  # the same, for cuDNN 8
        "CUDNN_LOGDEST_DBG": "{}/cudnn.%i.log",
        "CUDNN_LOGWARN_DBG": None,
        "CUDNN_LOGINFO_DBG": None,
    },
    "cuBLASLt's log": {"CUBLASLT_LOG_LEVEL": "1", "CUBLASLT_LOG_FILE": "{}/cublaslt.%i.log", "CUBLASLT_LOG_MASK": None},
}
_LARGEST_BYTES, _MOST_LOGS = MIB, 64
_MOST_DUMPS, _MOST_DUMP_BYTES = 8, 256 * MIB  # a dump holds the kernels that were loaded, which can be 100 MB
_EARLIER = ".earlier.log"
_OTHERS = "others.log"  # the text of the logs between the first and the last
_SECONDS_PER_FILE = 0.002  # between listings, which then take at most about 1% of a core


def without_inherited(variables: Mapping[str, str]) -> dict[str, str]:
    """Takes out the logs that an enclosing `gpuwhy run` turned on: they are not the user's."""
    outer, found = variables.get(RECORD_VARIABLE), dict(variables)
    for group in (*_LOGS.values(), _DUMP):
        if outer and any(found.get(name, "").startswith(outer + os.sep) for name in group):
            found = {name: value for name, value in found.items() if name not in group}
    return found


class SideLogs:
    def __init__(self, record_folder: str) -> None:
        self._record_folder = record_folder
        self._folder = os.path.join(record_folder, SIDE_LOGS)
        self._earlier: dict[str, BoundedLog] = {}
        self._with_text: set[str] = set()
        self._listing_due = 0.0
        os.mkdir(self._folder, 0o700)

    def variables(self, given: Mapping[str, str]) -> tuple[dict[str, str], list[Unchecked]]:
        found, unchecked = {RECORD_VARIABLE: self._record_folder}, []
        for what, group in _LOGS.items():
            if own := [name for name in group if name in given]:
                unchecked.append(Unchecked(what, f"{own[0]} was already set, and was left as it is"))
            else:
                found |= {name: value.format(self._folder) for name, value in group.items() if value}
        return found, unchecked

    def dump_variables(self, given: Mapping[str, str], driver: str | None) -> dict[str, str] | ReportWarning:
        if own := [name for name in _DUMP if name in given]:
            return ReportWarning("launch.no_dump", f"--dump does nothing, since {own[0]} is already set")
        if parse_version(driver or "") < DUMP_DRIVER:
            why = f"driver {driver} is older" if driver else "this driver's version is not known"
            summary = f"--dump needs driver {DUMP_DRIVER[0]} or later, or a dump could hold all GPU memory; {why}"
            return ReportWarning("launch.no_dump", summary)
        return {name: value.format(self._folder) for name, value in _DUMP.items()}

    def trim(self) -> None:
        """Keeps the folder within its bounds. The more files it holds, the less often it is listed."""
        if time.monotonic() >= self._listing_due:
            self._tidy(_is_abandoned)
        self._absorb_floods()

    def finish(self, outlived: bool = False) -> None:
        """Leaves each log in one piece under its own name, and none that is empty.

        If processes have `outlived` the job, the logs that they may yet write to stay as they are.
        """
        is_done = _is_abandoned if outlived else lambda _: True
        self._tidy(is_done, empties_allowed=0)
        self._absorb_floods()
        for path, log in self._earlier.items():
            is_there = os.path.exists(path)
            if is_there and not is_done(path):
                log.save()
                continue
            (self._absorb(path, path) if is_there else log).save()
            os.replace(path.removesuffix(".log") + _EARLIER, path)

    def _tidy(self, is_done: Callable[[str], bool], empties_allowed: int = _MOST_LOGS) -> None:
        files = self._files()
        empty = [path for path, size in files.items() if not size]
        removed = [path for path in empty if _remove_if_empty(path, is_done)] if len(empty) > empties_allowed else []
        self._listing_due = time.monotonic() + (len(files) - len(removed)) * _SECONDS_PER_FILE
        dumps = [path for path in files if os.path.basename(path).startswith("core.")]
        totals = accumulate(files[path] for path in dumps[:_MOST_DUMPS])
        for path in dumps[max(1, sum(total <= _MOST_DUMP_BYTES for total in totals)) :]:
            os.unlink(path)
        logs = [path for path, size in files.items() if size and path.endswith(".log")]
        middle = [path for path in logs if _writer_of(path)][_MOST_LOGS // 2 : -_MOST_LOGS // 2]
        ended = [path for path in middle if path not in self._earlier and not processes.is_alive(_writer_of(path))]
        self._with_text = {os.path.join(self._folder, _DRIVER_LOG), *logs} - {*ended}
        if ended:
            self._gather(ended, is_done)

    def _gather(self, paths: list[str], is_done: Callable[[str], bool]) -> None:
        others = os.path.join(self._folder, _OTHERS)
        for path in paths:
            self._absorb(path, others)
            _remove_if_empty(path, is_done)
        self._earlier[others].save()

    def has_dump(self) -> bool:
        return any(name.startswith("core.") for name in os.listdir(self._folder))

    def driver_log(self) -> bytes:
        with contextlib.suppress(OSError), open(os.path.join(self._folder, _DRIVER_LOG), "rb") as file:
            return file.read(8 * _LARGEST_BYTES)
        return b""

    def _files(self) -> dict[str, int]:
        """The size of each, oldest first."""
        with os.scandir(self._folder) as entries:
            files = [entry for entry in entries if not entry.name.endswith((_EARLIER, ".new"))]
        return {entry.path: entry.stat().st_size for entry in sorted(files, key=lambda entry: entry.stat().st_mtime)}

    def _absorb_floods(self) -> None:
        for path in self._with_text:
            with contextlib.suppress(FileNotFoundError):
                if os.stat(path).st_blocks * 512 > _LARGEST_BYTES:
                    self._absorb(path, path).save()

    def _absorb(self, path: str, into: str) -> BoundedLog:
        """Moves a log's text into the bounded file that ends up as `into`, and empties it under its writer."""
        if into not in self._earlier:
            self._earlier[into] = BoundedLog(into.removesuffix(".log") + _EARLIER, end_bytes=256 * KIB)
        with open(path, "r+b", buffering=0) as file:
            # A writer that does not append goes on at its old offset, after a hole.
            with contextlib.suppress(OSError):
                file.seek(0, os.SEEK_DATA)
            size = os.fstat(file.fileno()).st_size
            while file.tell() < size + _LARGEST_BYTES and (data := file.read(256 * KIB)):
                self._earlier[into].add(data.lstrip(b"\0"))
            file.truncate(0)
        return self._earlier[into]


def _writer_of(path: str) -> int:
    """The process that opened it; 0 for a file that all share."""
    found = re.fullmatch(r"(?:cudnn|cublaslt)\.([0-9]{1,9})\.log", os.path.basename(path))
    return int(found[1]) if found else 0


def _is_abandoned(path: str) -> bool:
    """A dead pid is not enough: a forked child goes on writing to its parent's log."""
    from gpuwhy.host.file_writers import has_no_writer

    return not processes.is_alive(_writer_of(path)) and has_no_writer(path)


def _remove_if_empty(path: str, is_done: Callable[[str], bool]) -> bool:
    """Its size is asked last, since a process may have written its last words just now."""
    if not is_done(path) or os.path.getsize(path):
        return False
    os.unlink(path)
    return True
