"""The text of one live log: holds back what may be unfinished, and hands each episode to the desk once."""

import io
from collections import Counter, deque
from collections.abc import Callable
from functools import cache, partial

from gpuwhy.logs.bursts import bursts_in
from gpuwhy.logs.grammar.lines import TROUBLE_WORDS
from gpuwhy.logs.grammar.shapes import SHAPES
from gpuwhy.logs.growing import GrowingFile
from gpuwhy.logs.reader import read_log
from gpuwhy.logs.scan import Scanner, signatures
from gpuwhy.logs.skim import TRACEBACK_REACH, WHOLE, hits_in
from gpuwhy.model.event_types import Event
from gpuwhy.model.facts import Fault
from gpuwhy.model.findings import ReportWarning
from gpuwhy.model.symptoms import traits
from gpuwhy.running.episodes import Episode, episodes_in, is_unfinished
from gpuwhy.running.fault_desk import FaultDesk

# An error waits this long for the rest of its message, for its request's answer, and for a sign that it was caught.
SETTLE_SECONDS = 0.55
_LEAD_IN, _LONGEST_LINE = 3 << 10, 256 << 10


class LogWatch:
    def __init__(self, name: str) -> None:
        self.name = name
        self.desk = FaultDesk(name)
        self.lines_read = 0
        self._head_left = WHOLE  # a log's opening lines are always parsed, for its command and its machine
        self._start_over()

    def _start_over(self) -> None:
        self._text = b""  # whole lines: a lead-in that has been judged, and those that have not
        self._first_line, self._judged, self._last_line = 1, 0, 0
        self._arrivals: deque[tuple[float, int]] = deque()  # when each further line had come
        self._half = b""
        self._half_since: float | None = None

    def catch_up(self, file: GrowingFile, is_stopped: Callable[[], bool]) -> None:
        """Sums up what the file holds already. An unfinished line or traceback at its end is left to be read live."""
        tail = file.tail(TRACEBACK_REACH)
        whole = tail[: tail.rfind(b"\n") + 1]
        faults = [item for item in episodes_in(self.name, 2, whole)[1] if isinstance(item, Fault)]
        if faults and is_unfinished(faults[-1]):
            whole = whole[: whole.rfind(b"\n", 0, max(whole.rfind(b"Traceback"), 0)) + 1]
        left = file.size_at_start - len(tail) + len(whole)

        def read(size: int) -> bytes:
            nonlocal left
            data = b"" if is_stopped() else file.read(min(size, left))
            if self._head_left == WHOLE and left > WHOLE:
                self._read_around(1, data[: data.rfind(b"\n", 0, WHOLE) + 1], warns=False)
            left, self._head_left = left - len(data), self._head_left - len(data)
            self._last_line += data.count(b"\n")
            return data

        facts = read_log(self.name, read)
        if not is_stopped():
            self.desk.sum_up(facts)
        self.lines_read = self._judged = self._last_line
        self._first_line = self._last_line + 1

    def add(self, data: bytes, now: float) -> None:
        if not self._half:
            data = data.lstrip(b"\0")  # a file that was emptied under its writer starts with a hole
        whole, newline, self._half = (self._half + data).rpartition(b"\n")
        self._half, self._half_since = self._half[-_LONGEST_LINE:], now if self._half else None
        if newline:
            count = whole.count(b"\n") + 1
            self._text += whole + newline
            self._last_line, self.lines_read = self._last_line + count, self.lines_read + count
            self._arrivals.append((now, self._last_line))
        if len(self._text) > 2 * WHOLE:
            self._judge_flood()

    def judge(self, now: float) -> None:
        ripe = None
        while self._arrivals and now - self._arrivals[0][0] >= SETTLE_SECONDS:
            ripe = self._arrivals.popleft()[1]
        if ripe and ripe > self._judged:
            self._judge_through(ripe)
        if self._half_since is not None and now - self._half_since >= SETTLE_SECONDS and not self._arrivals:
            self._half_since = None
            self._judge_half_line()

    def flush(self, *, has_ended: bool) -> None:
        """Judges all that is held back, since no more of it will be read."""
        if self._half.strip() and has_ended:
            self.add(b"\n", 0)
        self._judge_through(self._last_line, has_ended=has_ended)
        self._judge_half_line()
        if has_ended:
            self.desk.close(read_log(self.name, io.BytesIO(self._text).read, first_line=self._first_line))

    def rotate(self) -> None:
        self.flush(has_ended=False)
        self.desk.rotated()
        self._start_over()

    def _judge_through(self, ripe: int, *, has_ended: bool = False) -> None:
        unjudged = self._text[self._offset_after(self._judged) :]
        hits = hits_in(unjudged) if unjudged else []
        if unjudged and (self._head_left > 0 or _tells_of_the_setting(hits)):
            self._read_around(self._first_line, self._text)
        if hits or (unjudged and _trouble_scanner().find(unjudged)):
            episodes, items = episodes_in(self.name, self._first_line, self._text)
            launches = [item.source.line or 0 for item in items if isinstance(item, Event) and item.form == "launch"]
            for episode in episodes:
                while launches and launches[0] < episode.line:
                    self.desk.relaunched(launches.pop(0))
                if self._judged < episode.line <= ripe:
                    is_last = has_ended and episode is episodes[-1]
                    self._take(episode, self._first_line, self._text, is_last=is_last)
            for line in launches:
                self.desk.relaunched(line)
        self._head_left -= len(unjudged)
        self._judged = max(ripe, self._judged)
        judged_bytes = self._offset_after(self._judged)
        heading = self._text.rfind(b"Traceback", max(judged_bytes - TRACEBACK_REACH, 0), judged_bytes)
        self._drop(self._text.rfind(b"\n", 0, max((judged_bytes if heading < 0 else heading) - _LEAD_IN, 0)) + 1)

    def _judge_half_line(self) -> None:
        """A program may die before it ends its line. Words that the catalogue knows need no more to be sure of."""
        if not self._half or not hits_in(self._half):
            return
        text = self._text + self._half
        for episode in episodes_in(self.name, self._first_line, text)[0][-1:]:
            fault = episode.fault
            is_sure = fault.words and fault.specificity == "exact" and not traits(fault.symptom).vague
            if is_sure and episode.line > self._judged:
                self._take(episode, self._first_line, text)
                self._judged = episode.line

    def _judge_flood(self) -> None:
        """Too much to parse in time. Of bursts that are alike, the first two and the last are, and all count."""
        text, start = self._text, self._offset_after(self._judged)
        hits, end = hits_in(text), text.rfind(b"\n", 0, len(text) - TRACEBACK_REACH) + 1
        if self._head_left > 0:
            self._read_around(self._first_line, text[: text.rfind(b"\n", 0, WHOLE) + 1])
        if _tells_of_the_setting(hits):
            self._read_around(self._first_line, text)
        bursts = list(bursts_in(text, [literal for _, _, literal in hits]))
        waiting = [burst.start for burst in bursts if burst.end > end]
        bursts, end = [burst for burst in bursts if start < burst.end <= end], min([end, *waiting])
        left, repeats = Counter(burst.kind for burst in bursts), dict[int, Callable[[int], None]]()
        line, counted, parsed = self._first_line, 0, set()
        for burst in bursts:
            left[burst.kind] -= 1
            line, counted = line + text.count(b"\n", counted, burst.start), burst.start
            if burst.kind in repeats and left[burst.kind]:
                repeats[burst.kind](line)
                continue
            data = text[burst.start : burst.end]
            fresh = (each for each in episodes_in(self.name, line, data)[0] if each.line > self._judged)
            repeat = self.desk.take_all(fresh, partial(self._read_around, line, data))
            if burst.kind in parsed:  # the first may be news, where the second is only its echo
                repeats[burst.kind] = repeat
            parsed.add(burst.kind)
        self._head_left = 0
        self._drop(end)
        self._judged = max(self._judged, self._first_line - 1)

    def _take(self, episode: Episode, first_line: int, text: bytes, *, is_last: bool = False) -> None:
        self.desk.take(episode, partial(self._read_around, first_line, text), is_last=is_last)

    def _read_around(self, first_line: int, text: bytes, *, warns: bool = True) -> None:
        facts = read_log(self.name, io.BytesIO(text).read, first_line=first_line)
        self.desk.surroundings.add(facts)
        for fact in facts:
            if warns and isinstance(fact, ReportWarning):
                self.desk.warn(fact)

    def _offset_after(self, line: int) -> int:
        count = line - self._first_line + 1
        if line >= self._last_line:
            return len(self._text)
        return len(self._text) - len(self._text.split(b"\n", count)[-1]) if count > 0 else 0

    def _drop(self, size: int) -> None:
        self._first_line += self._text.count(b"\n", 0, size)
        self._text = self._text[size:]


def _tells_of_the_setting(hits: list[tuple[int, int, bytes]]) -> bool:
    known = signatures()
    return any(literal.decode() in known or literal.decode().lower() in known for _, _, literal in hits)


@cache
def _trouble_scanner() -> Scanner:
    """The words that are too common to stop the scan of a long log."""
    anchors = (shape.anchor for shape in SHAPES if shape.form != "post")
    return Scanner([word.encode() for word in dict.fromkeys([*TROUBLE_WORDS, *anchors])], first_only=True)
