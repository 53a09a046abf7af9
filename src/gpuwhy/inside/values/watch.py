"""Passes each of PyTorch's operations, in every thread, through the checks that were asked for."""

from __future__ import annotations

import atexit
import functools
import importlib
import os
import threading
from typing import Any

from ..guard import shielded
from ..output import write
from . import INDICES, NUMBERS
from .indices import IndexCheck
from .operations import Call, operation_of
from .sites import Sites
from .steps import Steps
from .tensors import Tensors
from .tracing import Tracer


class Checks:
    def __init__(self, kinds: list[str], torch: Any) -> None:
        self._torch, self._tensors = torch, Tensors(torch)
        self._steps = Steps(torch, self._tensors, weigh=NUMBERS in kinds)
        self._sites = Sites(torch, self._steps)
        self.indices = IndexCheck(self._tensors, self._sites, self._steps) if INDICES in kinds else None
        self._tracer = Tracer(self._tensors, self._sites, self._steps) if NUMBERS in kinds else None
        self._is_gpu_lost = False

    def run(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        call, is_doomed = None, False
        with shielded, self._torch._C.DisableTorchFunction():
            call = self._call(function, arguments, keywords)
            if call:
                is_doomed = bool(self.indices and self.indices.check(call))
                is_doomed = bool(self._tracer and self._tracer.before(call)) or is_doomed
        result = _call_on(function, arguments, keywords)
        with shielded, self._torch._C.DisableTorchFunction():
            if is_doomed and self._has_lost_the_gpu():
                self._is_gpu_lost = True  # what has been written is the first fault, and must stay
            elif call and self._tracer:
                self._tracer.after(call, result)
        return result

    def _call(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Call | None:
        operation = operation_of(function)
        if operation is None or self._is_gpu_lost:
            return None
        self._steps.note_operation(operation.name)
        if self._tracer:
            self._sites.note_operation(operation.name)
        elif not operation.takes_indices:
            return None
        return None if self._tensors.is_capturing() else Call(operation, arguments, keywords)

    def _has_lost_the_gpu(self) -> bool:
        """A kernel's assertion is sticky, so the job's own next call still gets the error."""
        try:
            if self._torch.cuda.is_initialized():
                self._torch.cuda.synchronize()
        except Exception:
            return True
        return False


def _call_on(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    try:
        return function(*arguments, **keywords)
    except RuntimeError as error:
        if "Expected a value of type 'Tensor'" not in str(error):
            raise
    # Older releases hand a mode the plain number in `mask | True`, and then do not take it back.
    return function.overloadpacket(*arguments, **keywords)


def arm(value: str, torch: Any) -> None:
    kinds = [kind for kind in (INDICES, NUMBERS) if kind in value.split(",")]
    if not kinds or not hasattr(torch, "compile"):  # before 2.0
        return
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # a compiled kernel shows none of its operations
    checks, dispatch = Checks(kinds, torch), importlib.import_module("torch.utils._python_dispatch")
    mode = _mode(dispatch.TorchDispatchMode, checks)
    dispatch._push_mode(mode)
    atexit.register(_leave, dispatch, mode)
    _follow_threads(dispatch, mode)
    if checks.indices:
        _follow_one_hot(torch, checks.indices)
    write("checks", {"kinds": kinds})


def _mode(base: Any, checks: Checks) -> Any:
    class Checking(base):  # type: ignore[misc]
        supports_higher_order_operators = True

        @classmethod
        def _should_skip_dynamo(cls) -> bool:  # it is off, and takes seconds to import
            return False

        def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            return checks.run(function, args, kwargs or {})

    return Checking()


def _leave(dispatch: Any, mode: Any) -> None:
    with shielded:
        if dispatch._get_current_dispatch_mode() is mode:
            dispatch._pop_mode()


def _follow_threads(dispatch: Any, mode: Any) -> None:
    """A mode belongs to one thread. Autograd's take it along; those of DataParallel and of servers do not."""
    plain = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def checked(thread: threading.Thread) -> None:
        with shielded:
            dispatch._push_mode(mode)
        try:
            plain(thread)
        finally:
            _leave(dispatch, mode)

    threading.Thread._bootstrap_inner = checked  # type: ignore[attr-defined]


def _follow_one_hot(torch: Any, indices: IndexCheck) -> None:
    """It is taken apart before a mode sees it, and on the CPU it refuses a label before any operation gets it."""
    plain = torch.nn.functional.one_hot

    @functools.wraps(plain, assigned=("__name__", "__doc__"))
    def one_hot(*arguments: Any, **keywords: Any) -> Any:
        with shielded:
            indices.check_one_hot(*arguments, **keywords)
        try:
            return plain(*arguments, **keywords)
        finally:
            indices.is_in_one_hot = False

    one_hot.__module__, one_hot.__qualname__ = "torch.nn.functional", "one_hot"  # for pickle
    importlib.import_module("torch.jit._builtins")._register_builtin(one_hot, "aten::one_hot")
    torch.nn.functional.one_hot = one_hot
