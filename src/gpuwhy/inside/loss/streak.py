"""Keeps the record's file of the non-finite readings since the last finite one. gpuwhy judges what they mean."""

from __future__ import annotations

import math
import os
import re
from contextlib import suppress
from types import FrameType

from .. import RECORD_FOLDER
from ..frames import stack_of
from ..objects import own_frames
from ..output import write
from . import KIND, LASTING
from .ring import Reading

FEWEST_KEPT = 3
_GROWTH = 4  # of the streak, from one writing to the next
_MOST_CALLERS = 64


class Streak:
    def __init__(self) -> None:
        self.length = 0
        self._seen: dict[str, object] = {}
        self._last_finite: int | None = None
        self._next_writing = LASTING

    def add(self, reading: Reading, caller: FrameType) -> None:
        if math.isfinite(reading.value):
            self._end(reading.backward_pass)
            return
        value = "NaN" if math.isnan(reading.value) else "infinite"
        self.length += 1
        if self.length == 1:
            self._seen = {"value": value, "first": reading.backward_pass, "last_finite": self._last_finite}
        elif value != self._seen["value"]:
            self._seen["value"] = "non-finite"
        self._seen.update(last=reading.backward_pass, dtype=reading.dtype, readings=self.length)
        if self.length in (FEWEST_KEPT, self._next_writing):
            self._seen.update(_place_of(caller))
        if self.length == self._next_writing:
            self._next_writing *= _GROWTH
            write(KIND, self._seen)

    def close(self) -> None:
        if self.length >= FEWEST_KEPT:
            write(KIND, {**self._seen, "has_ended": True})

    def _end(self, backward_pass: int) -> None:
        if self.length >= LASTING or self._last_finite is None:
            _strike_out()
        self.length, self._last_finite, self._next_writing = 0, backward_pass, LASTING


def _place_of(caller: FrameType) -> dict[str, object]:
    frames = stack_of(caller)
    codes = (frame.f_code for frame in frames[-_MOST_CALLERS:])
    place: dict[str, object] = {"callers": [f"{os.path.basename(code.co_filename)}:{code.co_name}" for code in codes]}
    for frame in own_frames(frames)[-1:]:
        place.update(file=frame.f_code.co_filename, line=frame.f_lineno)
    return place


def _strike_out() -> None:
    """This process's file, and those of processes that have ended: the earlier trials of a sweep."""
    with suppress(OSError):
        for name in os.listdir(RECORD_FOLDER):
            named = re.fullmatch(rf"{KIND}\.(\d+)\.json", name)
            if named and (int(named[1]) == os.getpid() or not os.path.exists(f"/proc/{named[1]}")):
                with suppress(FileNotFoundError):
                    os.unlink(os.path.join(RECORD_FOLDER, name))
