"""Decides which backward passes have their loss read."""

from __future__ import annotations

import _thread
import atexit
import os
import time
from contextlib import suppress
from types import FrameType
from typing import Any

from .. import CHECK, RECORD_FOLDER
from ..guard import shielded
from ..uncompiled import can_compile
from . import LASTING, PULSE_FILE
from .reader import Reader
from .streak import FEWEST_KEPT, Streak
from .tap import Tap

_PAUSE_SECONDS = 0.05  # between two looks, on average: with cold caches, one takes up to 0.2 ms
_FREE_LOOKS = 256  # a short job has each of its passes read
_MOST_OWED = 8 * LASTING
_PULSE_SECONDS = 8.0


class Watch:
    def __init__(self, torch: Any, is_checked: bool) -> None:
        self._reader, self._streak = Reader(torch, is_checked), Streak()
        self._pauses_owed = -_FREE_LOOKS
        self._busy = _thread.allocate_lock()
        self._has_failed = False
        self._pulse_due: float | None = None

    def look(self, tensors: tuple[Any, ...], backward_pass: int, caller: FrameType) -> float:
        if self._has_failed or not self._busy.acquire(False):
            return _PAUSE_SECONDS
        try:
            self._show_that_it_trains()
            self._read(tensors, backward_pass, caller)
            return self._pause()
        except Exception as error:
            self._has_failed = True
            if str(error).startswith("CUDA error"):  # a kernel of the job's has failed, as its next call will say
                return _PAUSE_SECONDS
            raise
        finally:
            self._busy.release()

    def close(self) -> None:
        """What is still on its way is left: the job may have reset the GPU, which unmaps the ring."""
        with shielded:
            if not self._has_failed:
                self._streak.close()

    def _show_that_it_trains(self) -> None:
        """Its output may show no steps: Python holds it back, and some progress bars write nothing to a file."""
        now = time.monotonic()
        if self._pulse_due is None:  # one pass is not yet training
            self._pulse_due = now + _PULSE_SECONDS
        elif now >= self._pulse_due:
            self._pulse_due = now + _PULSE_SECONDS
            with suppress(OSError):
                os.close(os.open(os.path.join(RECORD_FOLDER, PULSE_FILE), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))

    def _read(self, tensors: tuple[Any, ...], backward_pass: int, caller: FrameType) -> None:
        if len(tensors) == 1:
            if self._streak.length >= FEWEST_KEPT:
                self._reader.show_to_the_checks(tensors[0])
            for reading in self._reader.read(tensors[0], backward_pass):
                self._streak.add(reading, caller)

    def _pause(self) -> float:
        """After a bad loss each pass is read, since samples could all fall on one of two losses. That is paid later."""
        self._pauses_owed += 1
        if 0 < self._streak.length < LASTING and self._pauses_owed < _MOST_OWED:
            return 0
        pauses = max(min(self._pauses_owed, 1) if self._streak.length else self._pauses_owed, 0)
        self._pauses_owed -= pauses
        return pauses * _PAUSE_SECONDS


def arm(folder: str, torch: Any) -> None:
    if "compile" not in vars(torch) or not can_compile(torch):  # before 2.0, or no way to keep the compiler out
        return
    is_checked = bool(os.environ.get(CHECK))
    watch = Watch(torch, is_checked)
    tap = Tap(torch, watch.look)

    def start_again() -> None:
        nonlocal watch
        watch = Watch(torch, is_checked)
        tap.start_again(watch.look)

    os.register_at_fork(after_in_child=start_again)
    atexit.register(lambda: watch.close())
