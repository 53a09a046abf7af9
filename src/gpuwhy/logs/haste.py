"""Reads a job that is one of thousands: of its logs, only the lines near something known are parsed."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import Literal

from gpuwhy.knowledge.catalogue import catalogue
from gpuwhy.logs import events
from gpuwhy.logs.grammar.work import outputs
from gpuwhy.logs.passage import readings
from gpuwhy.logs.scan import literals, passage_scanner, signatures
from gpuwhy.logs.stretches import parse_details, parse_stretch, with_sources
from gpuwhy.model.event_types import Output
from gpuwhy.model.facts import Fact
from gpuwhy.model.findings import Evidence

Stretch = tuple[int, bytes]  # the first line's number, and whole lines
Window = tuple[int, int]
_BEHIND, _AHEAD, _ENDING, _AFTER_A_DETAIL = 500, 1200, 500, 200
_SHORT, _LAST_LINES = 3 << 10, 4
_MESSAGE, _COPIES_OF_A_DETAIL = 120, 9
_OF_A_FRAME = ".py"  # or of a command, where nothing else of a traceback is near
_MOST_KEPT = 500
_DIGITS = b"0123456789"
_ALL_ZEROS = bytes.maketrans(_DIGITS, b"0" * 10)

# The tasks of an array print the same warnings, and die the same death.
_parsed: dict[tuple[int, bytes, bool], list[Fact]] = {}


class Haste:
    """What a log says of the machine and the software is read only for a job that has met trouble."""

    def __init__(self, *, has_failed: bool = False) -> None:
        self._has_trouble = has_failed
        self._holds: Literal["events", "details", "the ending"] = "events"  # of the stretch that was given last
        self._put_off: list[tuple[str, int, bytes]] = []

    def stretches(self, given: Iterable[Stretch]) -> Iterator[Stretch]:
        held: Stretch | None = None
        for stretch in given:
            if held:
                yield from self._near_literals(*held, is_last=False)
            held = stretch
        if held:
            yield from self._near_literals(*held, is_last=True)

    def parse(self, name: str, line: int, data: bytes, after_trouble: bool) -> list[Fact]:
        """The stretch that `stretches` has just given."""
        if self._holds != "events" and not after_trouble:
            ending = _ending(name, line, data) if self._holds == "the ending" else []
            if ending is not None:
                self._put_off.append((name, line, data))
                return ending
        if (known := _parsed.get(key := (line, data, after_trouble))) is not None:
            return [with_sources(fact, lambda source: source._replace(source=name)) for fact in known]
        facts = parse_stretch(name, line, data, after_trouble, may_be_wrapped=False)
        if len(data) <= _SHORT:
            if len(_parsed) >= _MOST_KEPT:
                del _parsed[next(iter(_parsed))]
            _parsed[key] = facts
        return facts

    def details(self, has_trouble: bool) -> list[Fact]:
        """Of the log that has just been read."""
        self._has_trouble |= has_trouble
        put_off, self._put_off = self._put_off, []
        return [fact for stretch in put_off for fact in parse_details(*stretch)] if self._has_trouble else []

    def _near_literals(self, line: int, data: bytes, *, is_last: bool) -> Iterator[Stretch]:
        of_events: list[Window] = []
        others = [(len(data) - _ENDING, len(data))] if is_last else []
        details, copies = _details(), Counter[object]()
        found = passage_scanner().find(data)
        if all(index in details or literals()[index] == _OF_A_FRAME for _, index in found):
            found = [hit for hit in found if hit[1] in details]
        for end, index in found:
            if index not in details:
                of_events.append((0, len(data)) if len(data) <= _SHORT else (end - _BEHIND, end + _AHEAD))
                continue
            key = index, data[end : end + _MESSAGE].partition(b"\n")[0].translate(None, _DIGITS)
            copies[key] += 1
            if copies[key] <= _COPIES_OF_A_DETAIL:
                others.append((end - 1, end + _AFTER_A_DETAIL))
        counted = 0
        for start, end in _joined(data, of_events + others):
            line, counted = line + data.count(b"\n", counted, start), start
            has_events = any(start < last and first < end for first, last in of_events)
            self._holds = "events" if has_events else "the ending" if is_last and end == len(data) else "details"
            yield line, data[start:end]


def _ending(name: str, line: int, data: bytes) -> list[Fact] | None:
    """Whether a log with no trouble in its words was at work, or had finished. None if its last lines do not tell."""
    lines = data.rstrip().split(b"\n")
    last = b"\n".join(each.rstrip(b"\r").rpartition(b"\r")[2] for each in lines[-_LAST_LINES:])
    source = Evidence(name, line + len(lines) - 1, "")
    found: list[Fact] = [output._replace(source=source) for output in _work_in(last.translate(_ALL_ZEROS))]
    return found or None


@lru_cache(maxsize=_MOST_KEPT)
def _work_in(lines: bytes) -> list[Output]:
    [passage] = readings("", 1, lines, may_be_wrapped=False)
    return [] if passage.levelled() else [each for _, each in outputs(passage, [range(len(passage.texts))], set())]


@cache
def _details() -> set[int]:
    """The literals that are of no event."""
    only_details = signatures().keys() - {*events.literals(leading=False), *catalogue().literals}
    return {index for index, literal in enumerate(literals()) if literal in only_details}


def _joined(data: bytes, windows: list[Window]) -> Iterator[Window]:
    """In order, and widened to whole lines."""
    first = last = 0
    for start, end in sorted(windows):
        if end <= last:
            continue
        if start > last and (opening := data.rfind(b"\n", last, start) + 1) > last:
            if last:
                yield first, last
            first = opening
        last = data.find(b"\n", end - 1) + 1 or len(data)
    if last:
        yield first, last
