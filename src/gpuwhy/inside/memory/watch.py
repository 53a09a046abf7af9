"""Decides when a census is taken: as an out-of-memory error is made, before any trainer has torn down.

The allocator's own observer also fires for failures that never reach Python, and on threads that have no frame.
"""

from __future__ import annotations

import _thread
import atexit
import gc
import re
import sys
import time
from importlib import import_module
from types import FrameType
from typing import Any, Callable

from ..frames import frames_of, stack_of
from ..guard import shielded
from ..objects import is_a, loaded_class
from . import saved_hooks

_OUT_OF_MEMORY = r"(?i)out of memory|RESOURCE_EXHAUSTED|ALLOC_FAILED"
_ERRORS = {
    "torch": (("torch.cuda", "OutOfMemoryError"),),
    "jax": (("jax.errors", "JaxRuntimeError"), ("jaxlib.xla_extension", "XlaRuntimeError")),
}
# What a job that recovers from its failures may lose to us: this much, and this share of its time.
_SECONDS, _SHARE = 0.25, 0.001
_LONGEST_MESSAGE = 2000


class Watch:
    def __init__(self, framework: Any, deliver: Callable[[dict[str, Any]], None]) -> None:
        self._framework, self._deliver = framework, deliver
        self._started, self._spent = time.monotonic(), 0.0
        self._counted: str | None = None  # the message of the failure that the latest census is of
        self._busy = _thread.allocate_lock()
        self._is_on = True
        self._restore: Callable[[], None] = lambda: None

    def attach(self) -> None:
        known = (loaded_class(*name) for name in _ERRORS[self._framework.__name__])
        kind: Any = next(filter(None, known), None)
        if kind is None:
            return
        make = kind.__init__

        def count(error: BaseException) -> None:
            with shielded:
                if self._is_on and self._spent < _SECONDS + (time.monotonic() - self._started) * _SHARE:
                    self._count(error, stack_of(sys._getframe(1).f_back), is_live=True)

        # torch.compile traces the making of an error that the job raises itself, and could not trace a census.
        is_traced = getattr(sys.modules.get("torch.compiler"), "is_dynamo_compiling", bool)

        def make_and_count(error: BaseException, *arguments: object, **named: object) -> None:
            if not is_traced():
                make(error, *arguments, **named)
                count(error)

        def restore() -> None:
            if kind.__init__ is make_and_count:  # or else another tool has wrapped it since
                kind.__init__ = make

        kind.__init__, self._restore = make_and_count, restore

    def detach(self) -> None:
        self._is_on = False
        self._restore()

    def after(self, error: BaseException | None) -> None:
        """For an error that nothing caught: one that there was no time for, or of another class."""
        with shielded:
            if error is not None:
                self._count(error, frames_of(error.__traceback__), is_live=False)
        self._spent = 0.0  # a notebook goes on, and its next cell is another job

    def _count(self, error: BaseException, frames: list[FrameType], is_live: bool) -> None:
        message = next((each for each in error.args if type(each) is str), "")[:_LONGEST_MESSAGE]
        is_new = is_live or message != self._counted
        if not (frames and is_new and re.search(_OUT_OF_MEMORY, message) and self._busy.acquire(False)):
            return
        start, collects = time.monotonic(), gc.isenabled()
        # Collections now would age the failed step's frames, and a cycle among them would then keep its tensors.
        gc.disable()
        try:
            census = import_module(f".{self._framework.__name__}_census", __package__)
            self._deliver({"message": message, **census.take(self._framework, message, frames, is_live)})
            self._counted = message
        finally:
            if collects:
                gc.enable()
            self._spent += time.monotonic() - start
            self._busy.release()


def arm(folder: str, framework: Any) -> None:
    if not is_supported(framework):
        return
    watch = Watch(framework, lambda census: import_module("..output", __package__).write("memory", census))
    atexit.register(_at_exit, watch)  # an excepthook of ours would show: trio and others warn of one
    watch.attach()
    if framework.__name__ == "torch":
        saved_hooks.watch(framework)


def is_supported(framework: Any) -> bool:
    """PyTorch from 2.0 on, and no namesake of the job's own."""
    return ("compile" if framework.__name__ == "torch" else "live_arrays") in vars(framework)


def _at_exit(watch: Watch) -> None:
    error = getattr(sys, "last_value", None)
    watch.after(error if is_a(error, Exception) else None)
