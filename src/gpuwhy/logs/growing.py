"""Logs that are still being written: a file that grows and is rotated, and a pipe that stays open."""

import os
import queue
import stat
import sys
import threading
from typing import IO, NamedTuple

from gpuwhy.logs.opening import HEAD, why_no_text
from gpuwhy.model.errors import InputError

MOST_AT_ONCE = 1 << 20
_MARK = 256  # the last bytes that were read; if they change, the file was emptied and has grown again
_PIPE_PIECE, _PIPE_PIECES = 64 << 10, 64


class Growth(NamedTuple):
    data: bytes = b""
    starts_over: bool = False  # `data` is the start of a file, whose lines count from 1
    news: str | None = None  # what became of the file


class GrowingFile:
    """Follows a name, as `tail -F` does."""

    has_ended = False

    def __init__(self, path: str) -> None:
        self.name = path
        self._file: IO[bytes] = open(path, "rb", buffering=0)  # noqa: SIM115  # for as long as it is followed
        self._mark = b""
        self._is_gone = False
        _check_text(path, self._file.read(HEAD))
        self._file.seek(0)
        self.size_at_start = os.fstat(self._file.fileno()).st_size

    def poll(self) -> Growth:
        try:
            return self._poll()
        except OSError as error:  # a network file system loses its handles; the name may open again
            return self._reopened() or self._gone((error.strerror or "unreadable").lower())

    def tail(self, size: int) -> bytes:
        """The end of what it held at the start. To be asked before anything is read."""
        self._file.seek(max(self.size_at_start - size, 0))
        data = self._file.read(min(size, self.size_at_start))
        self._file.seek(0)
        return data

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        self._mark = (self._mark + data[-_MARK:])[-_MARK:]
        return data

    def _poll(self) -> Growth:
        self._file.seek(-len(self._mark), os.SEEK_CUR)
        if self._file.read(len(self._mark)) != self._mark:
            self._file.seek(0)
            self._mark = b""
            return Growth(starts_over=True, news="was emptied; reading it from its start")
        if data := self.read(MOST_AT_ONCE):
            return Growth(data)
        if not os.path.exists(self.name):
            return self._gone("is gone")
        named = os.stat(self.name)
        # Until the new file holds something, the program may still be writing to the old one.
        if named.st_size and not os.path.samestat(named, os.fstat(self._file.fileno())):
            return (
                Growth(data) if (data := self.read(MOST_AT_ONCE)) else self._reopened() or self._gone("is unreadable")
            )
        return Growth()

    def _reopened(self) -> Growth | None:
        try:
            if not os.path.isfile(self.name):
                return None
            file = open(self.name, "rb", buffering=0)  # noqa: SIM115
        except OSError:
            return None
        self._file.close()
        self._file, self._mark, self._is_gone = file, b"", False
        return Growth(starts_over=True, news="was replaced; reading the new file")

    def _gone(self, why: str) -> Growth:
        was_gone, self._is_gone = self._is_gone, True
        return Growth(news=None if was_gone else f"{why}; waiting for it")


class OpenPipe:
    """A thread waits on it, since not every system can poll a pipe. A writer that is too fast is made to wait."""

    def __init__(self, path: str, is_filling: threading.Event) -> None:
        self.name = "<stdin>" if path == "-" else path
        self.has_ended = False
        self._is_checked = False
        self._pieces: queue.Queue[bytes | OSError] = queue.Queue(_PIPE_PIECES)
        threading.Thread(target=self._fill, args=(path, is_filling), daemon=True).start()

    def poll(self) -> Growth:
        data = bytearray()
        while len(data) < MOST_AT_ONCE and not self._pieces.empty():
            piece = self._pieces.get()
            if isinstance(piece, OSError):
                raise _unreadable(self.name, piece)
            data += piece
            self.has_ended = not piece
        if data and not self._is_checked:
            self._is_checked = True
            _check_text(self.name, bytes(data[:HEAD]))
        return Growth(bytes(data))

    def _fill(self, path: str, is_filling: threading.Event) -> None:
        try:
            descriptor = sys.stdin.fileno() if path == "-" else os.open(path, os.O_RDONLY)
            while piece := os.read(descriptor, _PIPE_PIECE):
                self._pieces.put(piece)
                if self._pieces.qsize() >= _PIPE_PIECES // 2:
                    is_filling.set()
            self._pieces.put(b"")
        except OSError as error:
            self._pieces.put(error)
        is_filling.set()


def open_growing(path: str, is_filling: threading.Event) -> GrowingFile | OpenPipe:
    """`-` is standard input. `is_filling` is set when a pipe should be read without delay."""
    try:
        mode = stat.S_IFIFO if path in ("-", "/dev/stdin") else os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            raise InputError(f"{path}: it is a folder; name the logs to follow, such as {path.rstrip('/')}/*.log")
        if not (stat.S_ISREG(mode) or stat.S_ISFIFO(mode)):
            raise InputError(f"{path}: it is a device, not a log")
        return GrowingFile(path) if stat.S_ISREG(mode) else OpenPipe(path, is_filling)
    except OSError as error:
        raise _unreadable(path, error) from None


def _unreadable(name: str, error: OSError) -> InputError:
    return InputError(f"{name}: {(error.strerror or str(error)).lower()}")


def _check_text(name: str, head: bytes) -> None:
    if head.startswith(b"\x1f\x8b"):
        raise InputError(f"{name}: it is compressed, so it cannot be followed; explain it without --follow")
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{name}: it is in UTF-16, so it cannot be followed; explain it without --follow")
    if head.strip(b"\0") and (why := why_no_text(head)):
        raise InputError(f"{name}: {why}")
