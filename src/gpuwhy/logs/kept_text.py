"""Keeps what is read from a pipe, which cannot be read again, so that a shared report can learn its names."""

from collections import deque
from typing import IO

KEPT_AT_EACH_END = 4 << 20


class KeptText:
    def __init__(self, pipe: IO[bytes]) -> None:
        self._read = pipe.read
        self.seekable, self.seek, self.tell = pipe.seekable, pipe.seek, pipe.tell  # standard input may be a core dump
        self._start: list[bytes] = []
        self._end: deque[bytes] = deque()
        self._start_bytes = self._end_bytes = 0

    def read(self, size: int) -> bytes:
        data = self._read(size)
        if self._start_bytes < KEPT_AT_EACH_END:
            self._start.append(data)
            self._start_bytes += len(data)
        else:
            self._end.append(data)
            self._end_bytes += len(data)
            while self._end_bytes - len(self._end[0]) >= KEPT_AT_EACH_END:
                self._end_bytes -= len(self._end.popleft())
        return data

    def __bytes__(self) -> bytes:
        return b"".join([*self._start, *self._end])
