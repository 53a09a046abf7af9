"""One file that lets a record end well on a full disk.

Its bytes are room that is given back at the end. Its name says that the record was cut, and how the job ended, since a
disk that takes no more bytes still lets a file be renamed.
"""

import contextlib
import errno
import os
import re
from typing import Any

from gpuwhy.model.units import KIB
from gpuwhy.record.file_names import CUT_PREFIX, RECORD_FILE, SPARE_FILE
from gpuwhy.record.schema import Record
from gpuwhy.record.whole_writes import append_whole

FOR_LOGS, FOR_THE_RECORD = 80 * KIB, 48 * KIB
_CUT = re.escape(CUT_PREFIX) + r"(E\w+),(|ok|failed|interrupted),(-?[0-9]{1,9})?,(.*)"


class SpareRoom:
    """None of its methods raises."""

    def __init__(self, folder: str) -> None:
        self._folder, self._path = folder, os.path.join(folder, SPARE_FILE)

    def set_aside(self) -> None:
        with contextlib.suppress(OSError):
            append_whole(self._path, os.urandom(FOR_LOGS + FOR_THE_RECORD))  # which no disk can compress

    def give_back(self, but_bytes: int = 0) -> None:
        with contextlib.suppress(OSError):
            os.truncate(self._path, min(but_bytes, os.path.getsize(self._path)))

    def mark(self, error: OSError | None, record: Record) -> None:
        """As cut by `error`, or as whole again."""
        path = os.path.join(self._folder, _cut_name(error, record) if error else SPARE_FILE)
        with contextlib.suppress(OSError):
            if path != self._path:
                append_whole(self._path, b"")
                os.rename(self._path, path)
                self._path = path
                append_whole(os.path.join(self._folder, RECORD_FILE), b"")  # which makes the folder a record

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path)
        self._path = os.path.join(self._folder, SPARE_FILE)


def _cut_name(error: OSError, record: Record) -> str:
    ending = "interrupted" if record.interrupted else "failed" if record.failed else "ok"
    ending = "," if record.status is None else f"{ending},{record.status}"
    host = (record.host.name or "").replace(os.sep, "_")
    return f"{CUT_PREFIX}{errno.errorcode.get(error.errno or 0, 'EIO')},{ending},{host}"


def with_mark(fields: dict[str, Any], folder: str | os.PathLike[str]) -> dict[str, Any]:
    """The fields of a record's JSON, with what could not be written there."""
    with contextlib.suppress(OSError):
        for name in os.listdir(folder):
            if found := re.fullmatch(_CUT, name):
                code, ending, status, host = found.groups()
                marked = os.path.getmtime(os.path.join(folder, name))
                known = {"started": marked, "host": {"name": host}, **fields}
                known["cut"] = os.strerror(getattr(errno, code, errno.EIO))
                if status:
                    known.update(status=int(status), failed=ending == "failed", interrupted=ending == "interrupted")
                return known
    return fields
