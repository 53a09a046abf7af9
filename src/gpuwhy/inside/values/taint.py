"""Which storages may hold a NaN or an infinity, and from what origin. A view shares its storage's."""

from __future__ import annotations

import importlib
from typing import Any

from .origins import Origin

_FEWEST_TO_PRUNE = 1000


def storage_of(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


class Taint:
    def __init__(self) -> None:
        # It keeps no data alive, but no other storage can get the address while it lasts.
        self._weak = importlib.import_module("torch.multiprocessing.reductions").StorageWeakRef
        self._marks: dict[int, tuple[Any, dict[str, Origin]]] = {}
        self._exchanged: dict[int, Any] = {}
        self._prune_at = _FEWEST_TO_PRUNE

    def of(self, tensor: Any) -> dict[str, Origin]:
        """By kind of value."""
        mark = self._marks.get(storage_of(tensor)) if self._marks else None
        return mark[1] if mark else {}

    def mark(self, tensor: Any, origins: dict[str, Origin]) -> None:
        """What has just been found in the tensor. The rest of its storage keeps what it had."""
        if not (origins or self._marks):
            return
        storage = tensor.untyped_storage()
        if tensor.numel() * tensor.element_size() < storage.nbytes():
            origins = {**self.of(tensor), **origins}
        if origins:
            self._marks[storage._cdata] = self._weak(storage), origins
            self._prune()
        else:
            self._marks.pop(storage._cdata, None)

    def note_exchange(self, tensor: Any) -> None:
        self._exchanged[storage_of(tensor)] = self._weak(tensor.untyped_storage())
        self._prune()

    def was_exchanged(self, tensor: Any) -> bool:
        """Other ranks write into it."""
        return bool(self._exchanged) and storage_of(tensor) in self._exchanged

    def _prune(self) -> None:
        if len(self._marks) + len(self._exchanged) > self._prune_at:
            self._marks = {key: mark for key, mark in list(self._marks.items()) if not mark[0].expired()}
            self._exchanged = {key: weak for key, weak in list(self._exchanged.items()) if not weak.expired()}
            self._prune_at = max(_FEWEST_TO_PRUNE, 2 * (len(self._marks) + len(self._exchanged)))
