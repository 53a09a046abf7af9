"""Shares out JAX's live arrays on one device. Nothing marks one as a weight, so the names of its holders decide."""

from __future__ import annotations

import re
from types import FrameType
from typing import Any, Sequence

from .. import flags
from ..objects import variables
from .holders import Holders, Place
from .source_lines import Source
from .tally import Block, Tally, steps_kept_up_with

_BY_NAME = (
    ("optimizer", r"(?i)opt\w*state|optimi[sz]er|\bopt\b|adam|momentum"),
    ("gradients", r"(?i)grads?\b|gradient|\bupdates\b"),
    ("weights", r"(?i)param|weights|\bmodel\b|\bvariables\b"),
)
_MOST_PLACES = 30


def take(jax: Any, message: str, frames: Sequence[FrameType], is_live: bool) -> dict[str, Any]:
    arrays = jax.live_arrays()
    if not arrays:
        return {"framework": "jax"}
    device = max(jax.local_devices(), key=lambda each: (each.memory_stats() or {}).get("bytes_in_use", 0))
    blocks = {id(each): _block(each) for each in arrays if device in each.sharding.device_set}
    total = sum(block.size for block in blocks.values())
    holders = Holders(blocks, lambda missing: sum(blocks[key].size for key in missing) < total / 50)
    holders.search(frames)
    own = [at for at, frame in enumerate(frames) if "/jax/" not in frame.f_code.co_filename]
    running = own[-1] + 1 if own else 0
    source, tally = Source(frames, running), Tally()
    turns = source.counters([variables(frame) for frame in frames[:running]])
    held = {place: [blocks[id(each)] for each in found] for place, found in holders.held.items()}
    for position, place in enumerate(sorted(held, key=lambda place: -tally.unclaimed_bytes(held[place]))):
        _claim(tally, source if position < _MOST_PLACES else None, place, held[place], turns)
    tally.claim("other", None, blocks.values())
    stats = device.memory_stats() or {}
    return {
        "framework": "jax",
        "allocated_bytes": stats.get("bytes_in_use", total),
        "limit_bytes": stats.get("bytes_limit"),
        "held": tally.shares(),
        "step": next(iter(turns), None),
        "settings": flags.offered(frames),
    }


def _block(array: Any) -> Block:
    """By its id: to ask for its address would wait for the work that fills it."""
    size = array.dtype.itemsize
    for length in array.sharding.shard_shape(array.shape):
        size *= length
    return Block(id(array), size, tuple(array.shape))


def _claim(tally: Tally, source: Source | None, place: Place, blocks: list[Block], turns: list[int]) -> None:
    line = source.line_of(place) if source and place.role is None else None
    named = next((kind for kind, pattern in _BY_NAME if re.search(pattern, place.name)), None)
    steps = steps_kept_up_with(place, turns)
    if place.role == "traceback":
        tally.claim("kept", place.name, blocks, in_traceback=True)
    elif line and line.adds and (steps or not named) and not place.role:
        tally.claim("growth", place.name, blocks, line, steps=steps)
    elif place.role or named:
        tally.claim(place.role or named or "", place.name.partition("[")[0], blocks)
    else:
        is_passing = source is None or source.is_of_this_step(place, line)
        tally.claim("activations" if is_passing else "kept", place.name if line else None, blocks, line)
