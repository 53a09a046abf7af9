"""Decides whether a loss can be read unnoticed, and sends it to the ring for its device."""

from __future__ import annotations

import _thread
from contextlib import nullcontext
from typing import Any

from .ring import FORMATS, Reading, Ring, type_name


class Reader:
    def __init__(self, torch: Any, is_checked: bool) -> None:
        self._torch, self._is_checked = torch, is_checked
        self._rings: dict[bool, Ring] = {}  # by whether it is for a GPU

    def read(self, loss: Any, backward_pass: int) -> list[Reading]:
        """Returns the readings that have arrived: on a GPU, those of earlier passes."""
        if self._is_observed(loss) or not self._is_a_plain_number(loss):
            return []
        torch, on_gpu = self._torch, loss.is_cuda
        unchecked = torch._C._DisableTorchDispatch if self._is_checked else nullcontext
        with unchecked(), torch.cuda.device(loss.get_device()) if on_gpu else nullcontext():
            if on_gpu and self._could_spoil_a_capture():
                return []
            if on_gpu not in self._rings:
                self._rings[on_gpu] = Ring(torch, is_pinned=on_gpu)
            self._rings[on_gpu].send(loss, backward_pass)
        return list(self._rings[on_gpu].arrived())

    def show_to_the_checks(self, loss: Any) -> None:
        """`prove`'s checks trace a value back once it has come to something, as it does when a job prints it."""
        if self._is_checked and not self._is_observed(loss) and self._is_a_plain_number(loss):
            with self._torch.cuda.device(loss.get_device()) if loss.is_cuda else nullcontext():
                if not (loss.is_cuda and self._could_spoil_a_capture()):
                    loss.item()

    def _is_observed(self, loss: Any) -> bool:
        """By code or counts of the job's, which would see our operations."""
        native = self._torch._C
        return bool(
            type(loss) is not self._torch.Tensor
            or native._has_torch_function_unary(loss)
            or native._len_torch_dispatch_stack() > self._is_checked
            or native._autograd._profiler_enabled()
            or native._get_tracing_state()
        )

    def _is_a_plain_number(self, loss: Any) -> bool:
        is_dense = (loss.is_cuda or loss.is_cpu) and loss.layout is self._torch.strided and not loss.is_nested
        return is_dense and loss.numel() == 1 and type_name(loss) in FORMATS

    def _could_spoil_a_capture(self) -> bool:
        """A copy concerns only its own stream. To pin memory would also spoil a capture in another thread."""
        cuda = self._torch.cuda
        if cuda.is_current_stream_capturing():
            return True
        return True not in self._rings and cuda.graph.default_capture_stream is not None and _thread._count() > 0
