"""Cuts the stretches of a log down to the lines near something known, for a reader of thousands of jobs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache

from gpuwhy.knowledge.catalogue import catalogue
from gpuwhy.logs import events
from gpuwhy.logs.scan import literals, passage_scanner, signatures
from gpuwhy.logs.skim import COPIES_PER_MESSAGE

Stretch = tuple[int, bytes]  # the first line's number, and whole lines
_SHORT = 3 << 10
_BEHIND, _AHEAD, _ENDING = 500, 1200, 500
_AFTER_A_DETAIL = 200
_MESSAGE = 120
_DIGITS = b"0123456789"


def narrowed(stretches: Iterable[Stretch]) -> Iterator[tuple[int, bytes, bool]]:
    """Each part comes with whether it holds only details: lines that tell of the machine or the software."""
    held: Stretch | None = None
    for stretch in stretches:
        if held:
            yield from _near_literals(*held, is_last=False)
        held = stretch
    if held:
        yield from _near_literals(*held, is_last=True)


def _near_literals(line: int, data: bytes, *, is_last: bool) -> Iterator[tuple[int, bytes, bool]]:
    if len(data) <= _SHORT and is_last:
        yield line, data, False
        return
    windows = [(len(data) - _ENDING, len(data))] if is_last else []
    of_details = []
    details, copies = _details(), Counter[object]()
    for end, index in passage_scanner().find(data):
        if index not in details:
            windows.append((end - _BEHIND, end + _AHEAD))
            continue
        key = index, data[end : end + _MESSAGE].partition(b"\n")[0].translate(None, _DIGITS)
        copies[key] += 1
        if copies[key] <= 3 * COPIES_PER_MESSAGE:
            of_details.append((end - 1, end + _AFTER_A_DETAIL))
    counted = 0
    for start, end in _joined(data, windows + of_details):
        line, counted = line + data.count(b"\n", counted, start), start
        yield line, data[start:end], not any(start < last and first < end for first, last in windows)


@cache
def _details() -> set[int]:
    """The literals that are of no event."""
    only_details = signatures().keys() - {*events.literals(leading=False), *catalogue().literals}
    return {index for index, literal in enumerate(literals()) if literal in only_details}


def _joined(data: bytes, windows: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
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
