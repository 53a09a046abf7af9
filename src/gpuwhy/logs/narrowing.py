"""Cuts the stretches of a log down to the lines near something known, for a reader of thousands of jobs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache

from gpuwhy.logs.scan import literals, passage_scanner, signatures
from gpuwhy.logs.skim import COPIES_PER_MESSAGE

Stretch = tuple[int, bytes]  # the first line's number, and whole lines
_SHORT = 3 << 10
_BEHIND, _AHEAD, _ENDING = 500, 1200, 700
_AFTER_A_DETAIL = 200
_MESSAGE = 120
_DIGITS = b"0123456789"


def narrowed(stretches: Iterable[Stretch]) -> Iterator[Stretch]:
    held: Stretch | None = None
    for stretch in stretches:
        if held:
            yield from _near_literals(*held, is_last=False)
        held = stretch
    if held:
        yield from _near_literals(*held, is_last=True)


def _near_literals(line: int, data: bytes, *, is_last: bool) -> Iterator[Stretch]:
    if len(data) <= _SHORT:
        yield line, data
        return
    windows = [(len(data) - _ENDING, len(data))] if is_last else []
    details, copies = _details(), Counter[object]()
    for end, index in passage_scanner().find(data):
        if index not in details:
            windows.append((end - _BEHIND, end + _AHEAD))
            continue
        key = index, data[end : end + _MESSAGE].partition(b"\n")[0].translate(None, _DIGITS)
        copies[key] += 1
        if copies[key] <= 3 * COPIES_PER_MESSAGE:
            windows.append((end - 1, end + _AFTER_A_DETAIL))
    counted = 0
    for start, end in _joined(data, windows):
        line, counted = line + data.count(b"\n", counted, start), start
        yield line, data[start:end]


@cache
def _details() -> set[int]:
    """The literals that tell of the machine or the software, and of no event."""
    from gpuwhy.knowledge.catalogue import catalogue
    from gpuwhy.logs import events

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
