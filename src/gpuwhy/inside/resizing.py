"""In prove's search for a size that fits: makes its edits, and says how much memory the run has needed so far.

It answers a signal, which every process ignores by default, and so needs no thread.
"""

from __future__ import annotations

import atexit
import json
import os
import signal
import sys
from typing import Any, Iterator

from . import editing
from .guard import shielded
from .imports import after_import
from .objects import attributes
from .output import write

ASK = signal.SIGURG  # gpuwhy.prove.fitting.pacing sends it

_steps: dict[int, int] = {}  # by optimizer
_most = {"peak_bytes": 0, "work": 0}  # a job may reset the allocator's own figures
_listening: list[int] = []  # this process's pid, once it answers
_busy: list[bool] = []


def arm(order: str) -> None:
    editing.arm(json.loads(order))
    after_import("torch", _listen)
    after_import("jax", _listen)
    after_import("torch", _count_steps)
    after_import("torch._dynamo", _hide_from_compiler)


def _listen(framework: Any) -> None:
    if not _listening:
        _listening.append(os.getpid())
        atexit.register(_report)
        _answer_with(_report)
        _report()  # which tells prove whom to ask


def _answer_with(handler: Any) -> None:
    signal.signal(ASK, handler)
    signal.siginterrupt(ASK, False)


def _hide_from_compiler(dynamo: Any) -> None:
    """A handler may run in the midst of a compiled function, and would then be compiled too."""
    if signal.getsignal(ASK) is _report:
        _answer_with(dynamo.disable(_report))


def _count_steps(torch: Any) -> None:
    def count(optimizer: object, *_: object) -> None:
        if not _steps and _listening != [os.getpid()]:  # a forked worker that trains
            _listening[:] = [os.getpid()]
            _report()
        _steps[id(optimizer)] = _steps.get(id(optimizer), 0) + 1

    sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(count)


def _report(*_: object) -> None:
    if _busy:
        return
    _busy.append(True)
    with shielded:
        for peak, work in (*_torch_figures(), *_jax_figures()):
            _most.update(peak_bytes=max(peak, _most["peak_bytes"]), work=max(work, _most["work"]))
    with shielded:
        write("peak", {**_most, "steps": max(_steps.values(), default=0), "edited": sorted(editing.made)})
    _busy.clear()


def _torch_figures() -> Iterator[tuple[int, int]]:
    cuda = attributes(sys.modules.get("torch")).get("cuda")  # which is there only once it is whole
    if cuda:
        # Before CUDA has started, the current device's figures are empty, and asking for them does not start it.
        for device in range(cuda.device_count()) if cuda.is_initialized() else [None]:
            figures = cuda.memory_stats(device)
            yield figures.get("allocated_bytes.all.peak", 0), figures.get("allocated_bytes.all.allocated", 0)


def _jax_figures() -> Iterator[tuple[int, int]]:
    """jax.devices() would start the backends, under a lock that the interrupted code may hold."""
    for client in list(attributes(sys.modules.get("jax._src.xla_bridge")).get("_backends", {}).values()):
        for device in client.local_devices() if client.platform != "cpu" else ():
            figures = device.memory_stats() or {}
            yield figures.get("peak_bytes_in_use", 0), figures.get("num_allocs", 0)
