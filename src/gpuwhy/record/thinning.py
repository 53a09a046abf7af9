"""Keeps a timeline within its bound, and its whole span in it."""

from typing import NamedTuple

_UNTHINNED = 100  # the latest lines, which tell of a failure
_SHORTEST_SECONDS = 0.5


class Line(NamedTuple):
    seconds: float
    text: bytes


def thinned(lines: list[Line], most_bytes: int) -> list[Line]:
    """The first line, the latest ones, and between them the last of each of some equal stretches of time."""
    recent = max(min(_UNTHINNED, len(lines) // 4), 1)
    first, older, latest = lines[:1], lines[1:-recent], lines[1:][-recent:]
    length = _SHORTEST_SECONDS
    while older[1:] and sum(len(each.text) for each in (*first, *older, *latest)) > most_bytes:
        older = list({each.seconds // length: each for each in older}.values())
        length *= 2  # stretches that nest leave alone what is already thin enough
    return [*first, *older, *latest]
