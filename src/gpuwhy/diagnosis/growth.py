"""Whether memory grows steadily enough to say when it will run out."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from gpuwhy.model.units import MIB

_PARTS = 6
_SHORTEST_SECONDS = 40.0
_LEAST_BYTES = 256 * MIB
_EVENNESS = 2.0  # no part's rise is more than so many times off the mean
_UNSLOWED = 0.75  # the last rises against the first: a cache fills ever more slowly
_FORESIGHT = 20  # a cache or a buffer stops growing, so a trend is followed only so many times its own length ahead


class Use(NamedTuple):
    seconds: float
    used_bytes: int
    room_bytes: int  # what more it could take
    progress: int  # a count that rises as the job makes its steps


class Growth(NamedTuple):
    bytes_a_second: float
    seen_seconds: float
    used_bytes: int
    seconds_left: float


def steady_growth(uses: Sequence[Use]) -> Growth | None:
    """Over the longest stretch, up to now, that shows any."""
    span = uses[-1].seconds - uses[0].seconds if uses else 0
    while span >= _SHORTEST_SECONDS:
        if growth := _growth_in(uses, span):
            return growth
        span *= 0.8
    return None


def _growth_in(uses: Sequence[Use], span: float) -> Growth | None:
    now = uses[-1]
    starts = (now.seconds - span * (_PARTS - part) / _PARTS for part in range(_PARTS))
    bounds = [*(bisect_left(uses, start, key=lambda use: use.seconds) for start in starts), len(uses)]
    parts = [uses[start:end] for start, end in pairwise(bounds)]
    if not all(parts):
        return None
    floors = [min(part, key=lambda use: use.used_bytes) for part in parts]  # which no passing peak moves
    grown, seconds = floors[-1].used_bytes - floors[0].used_bytes, floors[-1].seconds - floors[0].seconds
    if grown < _LEAST_BYTES:
        return None
    rate = grown / seconds
    rises = [(new.used_bytes - old.used_bytes) / (new.seconds - old.seconds) for old, new in pairwise(floors)]
    is_even = all(rate / _EVENNESS < rise < rate * _EVENNESS for rise in rises)
    is_steady = is_even and sum(rises[-2:]) > _UNSLOWED * sum(rises[:2])
    # Loading a model or a data set is steady growth too.
    is_working = floors[0].progress < floors[_PARTS // 2].progress < now.progress
    is_near = now.room_bytes / rate <= _FORESIGHT * span
    return Growth(rate, span, now.used_bytes, now.room_bytes / rate) if is_steady and is_working and is_near else None
