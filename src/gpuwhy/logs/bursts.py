"""Cuts a log that repeats its errors into bursts, one for each time, so that few need parsing for all to be counted."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from gpuwhy.logs.grammar.requests import FAILED_ANSWERS, HEADINGS, OWN_WORDS, TGI_FAILED, has_failed
from gpuwhy.logs.signature import compiled
from gpuwhy.logs.skim import VARYING

_LONGEST_BURST, _LONGEST_LINE = 48 << 10, 32 << 10
_GAP, _AFTER = 1500, 600  # bytes of other lines inside a burst, and below it
_TRACEBACK = b"Traceback (most"
_JOINTS = (b"During handling of the above", b"was the direct cause", b"+---------------- ", b"Original Traceback")
_ANSWERS_THAT_MATTER = 3


class Burst(NamedTuple):
    start: int
    end: int
    kind: int  # the same for bursts that differ only in their numbers, and in the healthy lines among them


class _Line(NamedTuple):
    """One that holds some of the scan's anchors."""

    start: int
    end: int
    anchors: tuple[bytes, ...]


def bursts_in(buffer: bytes, literals: Sequence[bytes], start: int = 0) -> Iterator[Burst]:
    """`literals` are the scan's anchors that `buffer` holds. A burst ends where one of its lines comes again."""
    lines: list[_Line] = []
    seen: set[tuple[bytes, ...]] = set()
    for line in _lines_with(buffer, literals, start):
        if lines and _starts_another(buffer, lines, line, line.anchors in seen):
            yield _burst(buffer, lines, start, line.start)
            start, lines, seen = lines[-1].end, [], set()
        lines.append(line)
        seen.add(line.anchors)
    if lines:
        yield _burst(buffer, lines, start, len(buffer))


def _lines_with(buffer: bytes, literals: Sequence[bytes], start: int) -> list[_Line]:
    found: dict[tuple[int, int], list[bytes]] = {}
    for literal in sorted(literals):
        end = start
        while (at := buffer.find(literal, end)) >= 0:
            floor = max(at - _LONGEST_LINE, end)
            first = buffer.rfind(b"\n", floor, at) + 1 or floor
            end = buffer.find(b"\n", at, at + _LONGEST_LINE) + 1 or min(at + _LONGEST_LINE, len(buffer))
            found.setdefault((first, end), []).append(literal)
    return [_Line(*place, tuple(found[place])) for place in sorted(found)]


def _starts_another(buffer: bytes, lines: list[_Line], line: _Line, is_a_repeat: bool) -> bool:
    previous = lines[-1]
    if line.end - lines[0].start > _LONGEST_BURST:
        return True
    is_near = line.start - previous.end <= _GAP
    if is_near and not is_a_repeat:
        return False
    if _is_answer(line.anchors):
        return not (is_near and _awaits_an_answer(buffer, lines))
    if buffer.find(_TRACEBACK, line.start, line.end) < 0:
        above = buffer[max(previous.end, line.start - _GAP) : line.start].split(b"\n")[-7:]
        return not any(b'File "' in each or b'File \\"' in each for each in above)  # or else it ends a traceback
    if any(buffer.find(joint, max(line.start - _AFTER, previous.end), line.end) >= 0 for joint in _JOINTS):
        return False
    is_headed = _is_heading(previous.anchors) and buffer.count(b"\n", previous.end, line.start) < 3
    is_headed &= buffer.find(TGI_FAILED.encode(), previous.start, previous.end) < 0  # it is below its traceback
    return not is_headed or buffer.find(_TRACEBACK, previous.start, previous.end) >= 0


def _awaits_an_answer(buffer: bytes, lines: list[_Line]) -> bool:
    """Its last error has neither a server's heading, nor right above it a failed answer that is no other's."""
    answer = max((index for index, line in enumerate(lines) if _is_answer(line.anchors)), default=0)
    below = lines[answer + 1 :]
    if not below or any(_is_heading(line.anchors) for line in below):
        return False
    is_a_warning = buffer.find(b"WARN", lines[answer].end, below[0].end) >= 0
    return answer > 0 or is_a_warning or buffer.count(b"\n", lines[answer].end, below[0].start) > 1


@lru_cache(1024)
def _is_answer(anchors: tuple[bytes, ...]) -> bool:
    return all(anchor.decode("latin-1") in FAILED_ANSWERS for anchor in anchors)


@lru_cache(1024)
def _is_heading(anchors: tuple[bytes, ...]) -> bool:
    texts = [anchor.decode("latin-1") for anchor in anchors]
    return any(text in HEADINGS or text.lower() in OWN_WORDS for text in texts)


def _burst(buffer: bytes, lines: list[_Line], floor: int, limit: int) -> Burst:
    """With the line above, where a logger gives its time and level, and a few below."""
    first, last = lines[0].start, lines[-1].end
    start = buffer.rfind(b"\n", max(first - _AFTER, floor), max(first - 1, 0)) + 1
    start = start or (floor if first - floor < _AFTER else first)
    end = max(buffer.rfind(b"\n", last, min(last + _AFTER, limit)) + 1, last)
    told: list[object] = [buffer.find(b"WARN", start, first) >= 0]
    for line, following in zip(lines, [*(each.start for each in lines[1:]), end], strict=True):
        text, below = buffer[line.start : line.end], buffer[line.end : min(following, line.end + _GAP)]
        is_bare = _is_answer(line.anchors) and not compiled('"(?:err|exc|detail)').search(text.decode("latin-1"))
        told.append(has_failed(text.decode("latin-1")) if is_bare else text.translate(None, VARYING))
        if _TRACEBACK in text:
            told.append(below.partition(b"\n")[0].translate(None, VARYING) if b"File " in below[:200] else None)
        told.append(_answers_in(below))
    return Burst(start, end, hash(tuple(told)))


def _answers_in(text: bytes) -> tuple[bool, ...]:
    answers: list[bool] = []
    for line in text.decode("latin-1").split("\n") if b"File " not in text[:200] else ():
        if (failed := has_failed(line)) is not None:
            answers.append(failed)
            if len(answers) == _ANSWERS_THAT_MATTER:
                break
    return tuple(answers)
