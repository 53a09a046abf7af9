"""Measures tensors. Each look at a GPU's tensor waits for the GPU, so several are taken together where they can be."""

from __future__ import annotations

import math
from contextlib import contextmanager, nullcontext
from typing import Any, Iterable, Iterator, Sequence

from ..objects import is_a

NAN, ABOVE, BELOW = "NaN", "inf", "-inf"


def kind_of(number: float) -> str | None:
    return None if math.isfinite(number) else NAN if math.isnan(number) else ABOVE if number > 0 else BELOW


class Tensors:
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self._floats = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
        self._integers = (torch.int64, torch.int32, torch.uint8)
        self._plain_types = {torch.Tensor: True}

    def _is_plain(self, value: Any) -> bool:
        """Not a subclass that computes its own way, such as a fake, a quantised or a distributed tensor."""
        kind, tensor = type(value), self.torch.Tensor
        if kind not in self._plain_types:
            self._plain_types[kind] = is_a(value, tensor) and kind.__torch_dispatch__ is tensor.__torch_dispatch__
        return self._plain_types[kind]

    def _has_values(self, tensor: Any) -> bool:
        return tensor.layout is self.torch.strided and not (tensor.is_meta or tensor.is_nested) and tensor.numel() > 0

    def holds_indices(self, value: Any) -> bool:
        return self._is_plain(value) and value.dtype in self._integers and self._has_values(value)

    def floats(self, values: Iterable[Any]) -> list[Any]:
        return [
            each for each in values if self._is_plain(each) and each.dtype in self._floats and self._has_values(each)
        ]

    def is_weight(self, tensor: Any) -> bool:
        return is_a(tensor, self.torch.nn.Parameter)

    @contextmanager
    def unchecked(self) -> Iterator[None]:
        """For our own operations, outside the mode's handler."""
        guard = self.torch._C._DisableTorchDispatch()  # in 2.0 it holds while it lives, and takes no `with`
        try:
            with guard if hasattr(guard, "__enter__") else nullcontext(), self.torch._C.DisableTorchFunction():
                yield
        finally:
            del guard

    def is_capturing(self) -> bool:
        """Reading a value would break the capture of a CUDA graph."""
        return bool(self.torch.cuda.is_initialized() and self.torch.cuda.is_current_stream_capturing())

    def extremes(self, tensor: Any) -> list[float]:
        """The lowest and the highest. Unlike aminmax, these copy nothing."""
        return self._numbers([tensor.amin(), tensor.amax()])

    def kinds_in(self, tensors: Sequence[Any]) -> list[tuple[str, ...]]:
        """What each holds that is not finite. A NaN hides any infinity beside it."""
        wide = self.torch.float32
        sums = self._numbers([each.sum(dtype=wide if each.element_size() < 4 else None) for each in tensors])
        return [() if math.isfinite(total) else self._kinds(each) for each, total in zip(tensors, sums)]

    def _kinds(self, tensor: Any) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, map(kind_of, self.extremes(tensor)[::-1]))))

    def norm(self, tensors: Sequence[Any]) -> float:
        return math.sqrt(sum(each * each for each in self._numbers(self.torch._foreach_norm(tensors))))

    def at_first(self, kind: str, result: Any, operands: Sequence[Any]) -> list[float]:
        """The operands of a pointwise operation, at the first place where its result is of this kind."""
        is_bad = result != result if kind == NAN else result == float(kind)
        flat, place = int(is_bad.reshape(-1).view(self.torch.uint8).argmax()), []
        for size in reversed(result.shape):
            flat, at = divmod(flat, size)
            place.append(at)
        return [each.expand(result.shape)[tuple(place[::-1])].item() for each in operands]

    def has_new_nans(self, result: Any, operands: Sequence[Any]) -> bool:
        """Whether a pointwise operation gave one at a place where these were all finite."""
        is_new = result != result
        for each in operands:
            is_new = is_new & each.isfinite().to(result.device)
        return bool(is_new.any())

    def _numbers(self, scalars: Sequence[Any]) -> list[float]:
        if len(scalars) > 1 and len({(each.device, each.dtype) for each in scalars}) == 1:
            return list(self.torch.stack(scalars).tolist())
        return [each.item() for each in scalars]
