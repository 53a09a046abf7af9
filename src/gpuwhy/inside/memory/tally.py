"""Counts each block of memory once, under the first share that claims it."""

from __future__ import annotations

from typing import Any, Iterable, NamedTuple, Sequence

from .holders import Place
from .source_lines import Line

_MOST_SHARES = 40
_LEAST_TURNS = 5


class Block(NamedTuple):
    address: int
    size: int
    shape: tuple[int, ...]  # of a tensor in it


class Tally:
    def __init__(self) -> None:
        self.total = 0
        self._claimed: set[int] = set()
        self._shares: dict[tuple[str, str | None], dict[str, Any]] = {}
        self._largest: dict[tuple[str, str | None], int] = {}

    def is_claimed(self, block: Block) -> bool:
        return block.address in self._claimed

    def unclaimed_bytes(self, blocks: Iterable[Block]) -> int:
        return sum({block.address: block.size for block in blocks if not self.is_claimed(block)}.values())

    def claim(
        self, kind: str, name: str | None, blocks: Iterable[Block], line: Line | None = None, **details: object
    ) -> int:
        """Returns how many bytes were new."""
        before, key = self.total, (kind, name)
        for block in blocks:
            if not self.is_claimed(block):
                self._claimed.add(block.address)
                share = self._share(kind, name, line, details)
                share["bytes"] += block.size
                share["tensors"] += 1
                self.total += block.size
                if block.size > self._largest.get(key, 0):
                    self._largest[key], share["shape"] = block.size, block.shape
        return self.total - before

    def infer(self, kind: str, name: str | None, size: int) -> None:
        """For memory that Python cannot see."""
        if size > 0:
            self._share(kind, name, None, {})["bytes"] += size
            self.total += size

    def _share(self, kind: str, name: str | None, line: Line | None, details: dict[str, object]) -> dict[str, Any]:
        if (kind, name) not in self._shares:
            where = {"file": line.file, "line": line.number} if line else {}
            self._shares[kind, name] = {"kind": kind, "name": name, "bytes": 0, "tensors": 0, **where, **details}
        return self._shares[kind, name]

    def shares(self) -> list[dict[str, Any]]:
        """Largest first. The smallest are merged by their kind."""
        ordered = sorted(self._shares.values(), key=lambda share: -share["bytes"])
        merged: dict[str, int] = {}
        for share in ordered[_MOST_SHARES:]:
            merged[share["kind"]] = merged.get(share["kind"], 0) + share["bytes"]
        return [*ordered[:_MOST_SHARES], *({"kind": kind, "bytes": size} for kind, size in merged.items())]


def steps_kept_up_with(place: Place, counters: Sequence[int]) -> int | None:
    """The count of steps, if the collection has gained as many items in each of them."""
    for count in (count for count in counters if count >= _LEAST_TURNS):
        each, more = divmod(place.length, count)
        if each and more <= each:  # the failing step may have added some of its own
            return count
    return None
