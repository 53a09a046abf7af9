"""Where crash_handler.c could not be built or loaded: Python's faulthandler, into one file for the whole job."""

from __future__ import annotations

import faulthandler
import os
import resource

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_BYTES = 1 << 20
_HIGHEST_DESCRIPTOR = 1 << 14  # the kernel's table has room for all below it, and every fork copies that


class Fallback:
    """The job finds faulthandler off, and takes it over by turning it on."""

    def __init__(self, folder: str) -> None:
        self._enable, self._is_enabled = faulthandler.enable, faulthandler.is_enabled
        self._is_ours = self._is_paused = False
        opened = os.open(os.path.join(folder, "crash.txt"), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            self._file = os.fstat(opened)
            self._descriptor = _out_of_reach(opened) if self._file.st_size < _MOST_BYTES else None
        finally:
            os.close(opened)
        if self._descriptor is not None:
            self._turn_on(self._descriptor)
            self._is_ours = True
            faulthandler.enable = self._hand_over
            faulthandler.is_enabled = lambda: not self._is_ours and self._is_enabled()

    def _turn_on(self, descriptor: int) -> None:
        """The other threads run on. A walk of their frames can fault, and the job would die of that signal instead."""
        self._enable(descriptor, all_threads=False)

    def _hand_over(self, *arguments: Any, **options: Any) -> None:
        self.pause()
        self._is_ours = self._is_paused = False
        self._enable(*arguments, **options)

    def pause(self) -> None:
        self._is_paused = self._is_ours and self._is_enabled()
        if self._is_paused:
            faulthandler.disable()

    def resume(self) -> None:
        if self._is_paused and self._descriptor and os.path.samestat(self._file, os.fstat(self._descriptor)):
            self._turn_on(self._descriptor)


def _out_of_reach(descriptor: int) -> int | None:
    """A copy with a number that the job is not given, even after it has closed all that it inherited."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    number = min(soft, hard - 1, _HIGHEST_DESCRIPTOR)
    if os.path.lexists(f"/proc/self/fd/{number}"):
        return None
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, number + 1), hard))
    try:
        return os.dup2(descriptor, number, inheritable=False)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
