"""Streams a log of any length, and cuts out the few stretches that are worth parsing."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from gpuwhy.logs.events import shapes_by_anchor
from gpuwhy.logs.grammar.requests import SIGNS, tells_of_a_failure
from gpuwhy.logs.scan import log_scanner
from gpuwhy.model.event_types import Unserved

if TYPE_CHECKING:
    from gpuwhy.logs.request_tally import RequestTally

WHOLE = 48 << 10  # a log this short is parsed entire
CHUNK = 1 << 19  # larger reads cost more in page faults than they save
TRACEBACK_REACH = 24 << 10
REPORT_REACH = 5000  # gpuwhy's own report is recognised by its first line
LONGEST_LINE = 8 << 10
CARRIED = 64 << 10  # from one read to the next; every window fits in it
BEHIND, AHEAD, TAIL = 1200, 3000, 16 << 10
BRIEF_BEHIND, BRIEF_AHEAD, BRIEF_TAIL = 260, 1600, 600  # for one of hundreds of logs
# What keeps time linear and memory flat when every line is an error. A rank's first is never a repeat.
REPEATS_PER_ANCHOR = 20_000
COPIES_PER_MESSAGE = 3
WINDOWS_FOR_RANKS, WINDOWS_FOR_MESSAGES, MOST_RANK_LINES = 5000, 6000, 400_000

_RANK = re.compile(rb"\[[Rr]ank ?(\d+)|^ *(\d+): |^\[\d+,(\d+)\]<")
_MESSAGE, _NEAR = 600, 1000
_SIGNS = frozenset(SIGNS)
VARYING = b"0123456789abcdef"

Window = tuple[int, int]
Hit = tuple[int, int, bytes]  # where an anchor first stands, its index, and its text in the case that this log uses
OnBlock = Callable[[int, bytes, int], None]  # the first line's number, a buffer, and where the block ends in it


class Skimmer:
    """Yields (first line's number, bytes) for each stretch, in order. A repeated message is kept a few times a rank."""

    def __init__(self, read: Callable[[int], bytes], *, brief: bool = False, on_block: OnBlock) -> None:
        """`on_block` is shown all of the log, in blocks of whole lines."""
        self._read, self._on_block = read, on_block
        self._behind, self._ahead, self._tail = (
            (BRIEF_BEHIND, BRIEF_AHEAD, BRIEF_TAIL) if brief else (BEHIND, AHEAD, TAIL)
        )
        self._brief = brief
        self._whole = 4 << 10 if brief else WHOLE
        self._repeats: Counter[int] = Counter()
        self._copies: Counter[object] = Counter()
        self._messages: set[int] = set()
        self._windows = self._rank_lines = 0
        self._tally: RequestTally | None = None
        self._tallied = 0  # bytes at the start of the buffer
        self._fails_requests = False  # in words that the scan does not look for
        self.capped = self._was_capped = self.is_whole = False

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        buffer, following = self._read(CHUNK), self._read(CHUNK)
        if len(buffer) <= self._whole and not following:
            self.is_whole = True
            self._on_block(1, buffer, len(buffer))
            yield 1, buffer
            return
        line, searched, windows = 1, 0, list[Window]()
        while True:
            limit = len(buffer) - LONGEST_LINE - self._ahead if following else len(buffer)
            hits, self._was_capped = hits_in(buffer), self.capped
            windows += self._windows_in(buffer, hits, searched, limit)
            if not following:
                windows.append(_whole_lines(buffer, limit - self._tail * (4 if self.capped else 1), limit))
            dropped = _safe_cut(buffer) if following else len(buffer)
            self._on_block(line, buffer, dropped)
            windows += self._count_requests(line, buffer, hits, dropped)
            merged, counted = _merged(windows), 0
            for start, end in merged:
                if start < dropped:
                    line, counted = line + _count_lines(buffer[counted:start]), start
                    yield line, buffer[start : min(end, dropped)]
            if not following:
                return
            carried = buffer[dropped:]
            line += _count_lines(buffer[counted:]) - _count_lines(carried)  # as a rule, with no copy made
            windows = [(max(start - dropped, 0), end - dropped) for start, end in merged if end > dropped]
            searched, buffer, following = max(limit - dropped, 0), carried + following, self._read(CHUNK)

    def failed_requests(self, name: str) -> Iterable[Unserved]:
        """Of all that it has read, if that was too long to be given whole."""
        return self._tally.totals(name) if self._tally else ()

    def _count_requests(self, line: int, buffer: bytes, hits: list[Hit], end: int) -> list[Window]:
        """Only where a request failed beside an error, so that no other log pays for it."""
        start, self._tallied = self._tallied, 0
        signs = sum(index in _signs() for _, index, _ in hits)
        if signs == len(hits) or not (signs or self._fails_requests):
            return []
        from gpuwhy.logs.request_tally import RequestTally

        self._tally = self._tally or RequestTally(is_exact=bool(signs) or not self._was_capped)
        shown, reached = self._tally.add(line, buffer, [literal for _, _, literal in hits], start, end)
        self._tallied = max(reached - end, 0)
        return [_whole_lines(buffer, burst.start - self._behind, burst.end + self._ahead) for burst in shown]

    def _windows_in(self, buffer: bytes, hits: list[Hit], first: int, limit: int) -> list[Window]:
        windows = list[Window]()
        for start, index, literal in hits:
            if _signs().get(index):
                continue
            position = max(start, first)
            # Most anchors stand once, and Python searches backwards three times as fast.
            end = buffer.rfind(literal, position, limit + len(literal) - 1) + len(literal)
            while self._repeats[index] < REPEATS_PER_ANCHOR:
                position = buffer.find(literal, position, end)
                if position < 0:
                    break
                if self._brief and windows and windows[-1][0] <= position < windows[-1][1] - _MESSAGE:
                    position = windows[-1][1] - _MESSAGE  # it is read as it is
                    continue
                if window := self._window_at(buffer, position, index):
                    windows.append(window)
                else:
                    self._repeats[index] += 1
                    self.capped = True
                position += len(literal)
        return windows

    def _window_at(self, buffer: bytes, position: int, anchor: int) -> Window | None:
        floor = max(position - 200, 0)
        line = buffer[max(buffer.rfind(b"\n", floor, position) + 1, floor) : position + 120].split(b"\n", 1)[0]
        rank = (label := _RANK.search(line)) and label[0]
        message = hash((anchor, line.translate(None, VARYING).lstrip()))
        is_new = len(self._messages) < WINDOWS_FOR_MESSAGES and message not in self._messages
        if is_new:
            self._messages.add(message)
        elif rank and self._windows >= WINDOWS_FOR_RANKS and self._rank_lines < MOST_RANK_LINES:
            # Each rank still counts, by its own line alone.
            key: object = hash((anchor, rank))
            self._copies[key] += 1
            self._rank_lines += self._copies[key] == 1
            self.capped = True
            return _whole_lines(buffer, position, position) if self._copies[key] == 1 else None
        key = hash((message, rank)) if is_new or self._windows < WINDOWS_FOR_MESSAGES else anchor
        if self._copies[key] >= COPIES_PER_MESSAGE:
            return None
        self._copies[key] += 1
        self._windows += 1
        if not self._fails_requests and not self._brief:
            self._fails_requests = tells_of_a_failure(buffer[floor : position + _NEAR].decode("latin-1"))
        traceback = buffer.rfind(b"Traceback", max(position - TRACEBACK_REACH, 0), position + 9)
        report = buffer.rfind(b"error[", max(position - REPORT_REACH, 0), position)
        start = min(found for found in (traceback, report, position) if found >= 0) - self._behind
        return _whole_lines(buffer, start, position + self._ahead)


def hits_in(buffer: bytes) -> list[Hit]:
    scanner = log_scanner()
    places = ((end - len(scanner.literals[index]), end, index) for end, index in scanner.find(buffer))
    return [(start, index, buffer[start:end]) for start, end, index in places]


@cache
def _signs() -> dict[int, bool]:
    """The anchors that show a failed request, each with whether that is all that it shows."""
    shapes = shapes_by_anchor()
    listed = enumerate(literal.decode() for literal in log_scanner().literals)
    return {index: literal not in shapes for index, literal in listed if literal in _SIGNS}


def _safe_cut(buffer: bytes) -> int:
    """Where what is carried to the next read starts: at a line, and if it can be helped, not inside a traceback."""
    cut = max(len(buffer) - CARRIED, 0)
    heading = buffer.rfind(b"Traceback", max(cut - TRACEBACK_REACH, 0), cut)
    return _whole_lines(buffer, cut if heading < 0 else heading, cut)[0]


def _whole_lines(buffer: bytes, start: int, end: int) -> Window:
    """The range, widened to whole lines unless they are very long."""
    start = max(start, 0)
    opening = buffer.rfind(b"\n", max(start - LONGEST_LINE, 0), start)
    closing = buffer.find(b"\n", end, end + LONGEST_LINE)
    return opening + 1 if opening >= 0 or start < LONGEST_LINE else start, closing + 1 if closing >= 0 else end


def _merged(windows: list[Window]) -> list[Window]:
    merged: list[Window] = []
    for start, end in sorted(windows):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def _count_lines(data: bytes) -> int:
    return len(data) - len(data.replace(b"\n", b""))  # over twice as fast as bytes.count, on lines of a log's length
