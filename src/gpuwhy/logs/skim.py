"""Streams a log of any length, and cuts out the few stretches that are worth parsing."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from gpuwhy.logs.scan import log_scanner

WHOLE = 48 << 10  # a log this short is parsed entire
CHUNK = 1 << 20
TRACEBACK_REACH = 24 << 10
REPORT_REACH = 5000  # gpuwhy's own report is recognised by its first line
BEHIND, AHEAD = 260, 1600
TAIL, TAIL_AFTER_CAP = 1000, 64 << 10
# What keeps time linear and memory flat when every line is an error.
HITS_PER_ANCHOR = 20_000
COPIES_PER_MESSAGE = 3
WINDOWS_FOR_RANKS, WINDOWS_FOR_MESSAGES = 5000, 6000

_RANK = re.compile(rb"\[[Rr]ank ?(\d+)|^ *(\d+): |^\[\d+,(\d+)\]<")
_VARYING = b"0123456789abcdef"


class Skimmer:
    """Yields (first line's number, bytes) for each stretch, in order. A repeated message is kept a few times a rank."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self._hits: Counter[int] = Counter()
        self._copies: Counter[object] = Counter()
        self._windows = 0
        self._capped = False

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        buffer, following = self._read(CHUNK), self._read(CHUNK)
        if len(buffer) <= WHOLE and not following:
            yield 1, buffer
            return
        line = 1  # of the byte at `counted`
        counted = searched = yielded = 0
        while True:
            limit = len(buffer) - AHEAD if following else len(buffer)
            windows = self._windows_in(buffer, searched, limit)
            if not following:
                windows.append(_whole_lines(buffer, len(buffer) - (TAIL_AFTER_CAP if self._capped else TAIL), limit))
            for start, end in _merged(windows):
                start = max(start, yielded)
                if start < end:
                    line += _count_lines(buffer[counted:start])
                    counted, yielded = start, end
                    yield line, buffer[start:end]
            if not following:
                return
            dropped = max(len(buffer) - TAIL_AFTER_CAP, 0)
            if counted < dropped:
                line += _count_lines(buffer[counted:dropped])
            counted, yielded, searched = max(counted - dropped, 0), max(yielded - dropped, 0), max(limit - dropped, 0)
            buffer, following = buffer[dropped:] + following, self._read(CHUNK)

    def _windows_in(self, buffer: bytes, first: int, limit: int) -> list[tuple[int, int]]:
        scanner, windows = log_scanner(), []
        for end, index in scanner.find(buffer):
            literal = buffer[end - len(scanner.literals[index]) : end]  # in the case that this log uses
            position = max(end - len(literal), first)
            while self._hits[index] < HITS_PER_ANCHOR:
                position = buffer.find(literal, position, limit + len(literal) - 1)
                if position < 0:
                    break
                self._hits[index] += 1
                if self._hits[index] == 1 or self._is_news(buffer, position, index):
                    traceback = buffer.rfind(b"Traceback", max(position - TRACEBACK_REACH, 0), position)
                    report = buffer.rfind(b"error[", max(position - REPORT_REACH, 0), position)
                    start = min(found for found in (traceback, report, position) if found >= 0) - BEHIND
                    windows.append(_whole_lines(buffer, start, position + AHEAD))
                position += len(literal)
            else:
                self._capped = True
        return windows

    def _is_news(self, buffer: bytes, position: int, anchor: int) -> bool:
        floor = max(position - 200, 0)
        line = buffer[max(buffer.rfind(b"\n", floor, position) + 1, floor) : position + 120].split(b"\n", 1)[0]
        key: object = anchor
        if self._windows < WINDOWS_FOR_MESSAGES:
            rank = _RANK.search(line) if self._windows < WINDOWS_FOR_RANKS else None
            key = hash((anchor, line.translate(None, _VARYING), rank and rank[0]))
        if self._copies[key] >= COPIES_PER_MESSAGE:
            self._capped = True
            return False
        self._copies[key] += 1
        self._windows += 1
        return True


def _whole_lines(buffer: bytes, start: int, end: int) -> tuple[int, int]:
    """The range, widened to whole lines unless they are very long."""
    start = max(start, 0)
    opening = buffer.rfind(b"\n", max(start - AHEAD, 0), start)
    closing = buffer.find(b"\n", end, end + AHEAD)
    return opening + 1 if opening >= 0 or start < AHEAD else start, closing + 1 if closing >= 0 else end


def _merged(windows: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(windows):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def _count_lines(data: bytes) -> int:
    return len(data) - len(data.replace(b"\n", b""))  # over twice as fast as bytes.count, on lines of a log's length
