"""Reads a job that is one of thousands: of its logs, only the lines near something known are parsed."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from functools import cache, lru_cache, partial

from gpuwhy.knowledge.catalogue import catalogue
from gpuwhy.logs import events
from gpuwhy.logs.grammar.work import ALL_ZEROS, outputs
from gpuwhy.logs.passage import readings
from gpuwhy.logs.scan import literals, passage_scanner, signatures
from gpuwhy.logs.stretches import Parser, parse_details, parse_stretch, with_sources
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

# The tasks of an array print the same warnings, and die the same death.
_parsed: dict[tuple[int, bytes, bool], list[Fact]] = {}


class Haste:
    """What a log says of the machine and the software is read only for a job that has met trouble."""

    def __init__(self, *, has_failed: bool = False, already_read: Container[str] = ()) -> None:
        self.already_read = already_read  # paths in its folders
        self._has_trouble = has_failed
        self._put_off: list[tuple[str, int, bytes]] = []

    def stretches(self, given: Iterable[Stretch]) -> Iterator[tuple[int, bytes, Parser]]:
        """Shorter ones, each with the parser for what it holds."""
        held: Stretch | None = None
        for stretch in given:
            if held:
                yield from self._near_literals(*held, is_last=False)
            held = stretch
        if held:
            yield from self._near_literals(*held, is_last=True)

    def _parse_quiet(
        self, name: str, line: int, data: bytes, after_trouble: bool, *, has_details: bool, is_ending: bool
    ) -> list[Fact]:
        """A stretch in which no event's words stand."""
        facts = None if after_trouble else _ending(name, line, data) if is_ending else []
        if facts is None:
            return _parse(name, line, data, after_trouble)
        if has_details:
            self._put_off.append((name, line, data))
        return facts

    def details(self, has_trouble: bool) -> list[Fact]:
        """Of the log that has just been read."""
        self._has_trouble |= has_trouble
        put_off, self._put_off = self._put_off, []
        return [fact for stretch in put_off for fact in parse_details(*stretch)] if self._has_trouble else []

    def _near_literals(self, line: int, data: bytes, *, is_last: bool) -> Iterator[tuple[int, bytes, Parser]]:
        of_events: list[Window] = []
        of_details: list[Window] = []
        ending = [(len(data) - _ENDING, len(data))] if is_last else []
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
                of_details.append((end - 1, end + _AFTER_A_DETAIL))
        counted = 0
        for start, end in _joined(data, of_events + of_details + ending):
            line, counted = line + data.count(b"\n", counted, start), start
            if _overlaps(start, end, of_events):
                yield line, data[start:end], _parse
            else:
                has_details, is_ending = _overlaps(start, end, of_details), is_last and end == len(data)
                yield line, data[start:end], partial(self._parse_quiet, has_details=has_details, is_ending=is_ending)


def _overlaps(start: int, end: int, windows: list[Window]) -> bool:
    return any(start < last and first < end for first, last in windows)


def _parse(name: str, line: int, data: bytes, after_trouble: bool) -> list[Fact]:
    if (known := _parsed.get(key := (line, data, after_trouble))) is not None:
        return [with_sources(fact, lambda source: source._replace(source=name)) for fact in known]
    facts = parse_stretch(name, line, data, after_trouble, may_be_wrapped=False)
    if len(data) <= _SHORT:
        if len(_parsed) >= _MOST_KEPT:
            del _parsed[next(iter(_parsed))]
        _parsed[key] = facts
    return facts


def _ending(name: str, line: int, data: bytes) -> list[Fact] | None:
    """Whether a log with no trouble in its words was at work, or had finished. None if its last lines do not tell."""
    lines = data.rstrip().split(b"\n")
    last = b"\n".join(each.rstrip(b"\r").rpartition(b"\r")[2] for each in lines[-_LAST_LINES:])
    source = Evidence(name, line + len(lines) - 1, "")
    found: list[Fact] = [output._replace(source=source) for output in _work_in(last.translate(ALL_ZEROS))]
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
