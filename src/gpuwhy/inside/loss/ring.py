"""A few slots of host memory, into which losses are copied in their stream's order, and from which they are read late.

A slot is blanked before its copy is queued, so the bytes themselves tell when it has arrived: no event is needed.
"""

from __future__ import annotations

import ctypes
import struct
from collections import deque
from typing import Any, Iterator, NamedTuple

_SLOTS, _WIDTH = 64, 8
_BLANK = bytes.fromhex("a5ffa5ffa5fff5ff")  # in each type, a NaN with a payload that no operation gives
# For each type: how it is unpacked, and the low bytes that it lacks for that.
FORMATS = {"float16": ("<e", b""), "bfloat16": ("<f", b"\0\0"), "float32": ("<f", b""), "float64": ("<d", b"")}


class Reading(NamedTuple):
    backward_pass: int
    value: float
    dtype: str


def type_name(tensor: Any) -> str:
    return str(tensor.dtype).rpartition(".")[2]


class Ring:
    def __init__(self, torch: Any, is_pinned: bool) -> None:
        self._memory = torch.empty(_SLOTS * _WIDTH, dtype=torch.uint8, device="cpu", pin_memory=is_pinned)
        # To free pinned memory PyTorch records an event, which aborts a forked child, or a process whose GPU is lost.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._memory))
        self._bytes = memoryview((ctypes.c_char * (_SLOTS * _WIDTH)).from_address(self._memory.data_ptr())).cast("B")
        self._awaited: deque[tuple[int, int, int, str]] = deque()
        self._sent = 0

    def send(self, loss: Any, backward_pass: int) -> None:
        """Does nothing while the GPU is a whole ring behind."""
        if len(self._awaited) < _SLOTS:
            start, size = self._sent % _SLOTS * _WIDTH, loss.element_size()
            self._bytes[start : start + _WIDTH] = _BLANK
            # In the loss's own type, it is one cudaMemcpyAsync: no kernel, and no memory on the GPU.
            self._memory.view(loss.dtype)[start // size].copy_(loss.detach().view(()), non_blocking=True)
            self._awaited.append((backward_pass, start, size, type_name(loss)))
            self._sent += 1

    def arrived(self) -> Iterator[Reading]:
        while self._awaited:
            backward_pass, start, size, dtype = self._awaited[0]
            data = bytes(self._bytes[start : start + size])
            if _BLANK.startswith(data):
                return
            self._awaited.popleft()
            layout, padding = FORMATS[dtype]
            yield Reading(backward_pass, struct.unpack(layout, padding + data)[0], dtype)
