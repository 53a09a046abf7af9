"""Calls us as each backward pass starts, from a frame that has returned before PyTorch goes on.

`torch.autograd.backward` calls `_make_grads`, which raises the job's own errors, so a wrapper would be on their
tracebacks. What stands in for it has a property for its `__call__`, which runs our code and hands over the original.
"""

from __future__ import annotations

import functools
import sys
import time
from types import FrameType
from typing import Any, Callable

from ..guard import shielded
from ..uncompiled import never_compile

_NEVER = float("inf")

# Given what backward was handed, the pass's number and backward's frame. Returns the seconds until the next look.
Look = Callable[[Any, int, FrameType], float]


class Tap:
    def __init__(self, torch: Any, look: Look) -> None:
        self._look, self._passes, self._due = look, 0, 0.0
        original, backward = torch.autograd._make_grads, torch.autograd.backward.__code__
        running_pass, now = torch._C._current_graph_task_id, time.monotonic
        set_compiler = torch._C._dynamo.eval_frame.set_eval_frame

        def before_the_call(_: object) -> Any:
            caller = sys._getframe().f_back
            # Not `grad`, which may be of anything, nor the pass inside a pass that checkpointing makes.
            if caller and caller.f_code is backward and running_pass() < 0:
                self._passes += 1
                if now() >= self._due:
                    compiler = set_compiler(None)  # in a compiled step, it would trace the frames of the look
                    try:
                        self._look_at(caller)
                    finally:
                        set_compiler(compiler)
            return original

        never_compile(torch, before_the_call.__code__)
        stand_in = type("Tapped", (), {"__call__": property(before_the_call)})()
        torch.autograd._make_grads = functools.update_wrapper(stand_in, original)

    def start_again(self, look: Look) -> None:
        self._look, self._passes, self._due = look, 0, 0.0

    def _look_at(self, caller: FrameType) -> None:
        self._due = _NEVER  # for other threads meanwhile, and for good after a fault
        with shielded:
            pause = self._look(caller.f_locals["tensors"], self._passes - 1, caller)
            self._due = time.monotonic() + pause
