"""The memory behind PyTorch's tensors, read past whatever a subclass has overridden."""

from __future__ import annotations

import gc
from typing import Any

from ..objects import attributes, is_a, is_exactly
from .tally import Block


class Blocks:
    def __init__(self, torch: Any, device: Any) -> None:
        self._torch, self._device = torch, device
        self._base = getattr(torch._C, "TensorBase", None) or torch._C._TensorBase

    def field(self, tensor: Any, name: str) -> Any:
        """None where PyTorch refuses, as for the graph of some views."""
        try:
            return getattr(self._base, name).__get__(tensor)
        except RuntimeError:
            return None

    def of_interest(self, tensors: list[Any]) -> list[Any]:
        """Those that may hold the device's memory, or a graph that does. RAM can hold millions of others."""
        is_there, has_graph = getattr(self._base, f"is_{self._device.type}").__get__, self._base.requires_grad.__get__
        return [each for each in tensors if is_there(each) or has_graph(each)]

    def of(self, tensor: Any) -> list[Block]:
        """Those on the device: none for a fake tensor, and its parts' for a sharded or quantised one."""
        if not is_a(tensor, self._base) or self.field(tensor, "device") != self._device:
            return []
        try:
            storage = self._base.untyped_storage(tensor)
            if storage.device != self._device:
                return []
            address = storage.data_ptr()
            if address:
                return [Block(address, storage.nbytes(), tuple(self.field(tensor, "shape") or ()))]
        except (RuntimeError, NotImplementedError):
            pass
        parts = (part for part in (*gc.get_referents(tensor), *attributes(tensor).values()) if part is not tensor)
        return [block for part in parts if type(part) is self._torch.Tensor for block in self.of(part)]

    def within(self, value: Any) -> list[Block]:
        """Of a tensor, or of those in a list or a dict."""
        items = list(dict.values(value)) if is_a(value, dict) else value if is_exactly(value, list, tuple) else [value]
        return [block for item in items for block in self.of(item)]

    def gradient(self, parameter: Any) -> list[Block]:
        return self.of(self.field(parameter, "grad")) if self.field(parameter, "is_leaf") else []

    def size(self, tensor: Any) -> tuple[int, int]:
        """Its elements and its bytes in this process, on any device."""
        shard = [part for part in gc.get_referents(tensor) if type(part) is self._torch.Tensor]
        local = shard[0] if shard and type(tensor).__name__ == "DTensor" else tensor
        count = self._base.numel(local)
        return count, count * self._base.element_size(local)
