"""The values that sampling and the binary cross entropy refuse. A GPU does so with an assertion."""

from __future__ import annotations

from typing import Any, NamedTuple

from .operations import Call
from .tensors import Tensors


class Refusal(NamedTuple):
    tensor: Any
    reason: str  # if its values are finite
    value: float | None = None


def refusal_of(call: Call, tensors: Tensors) -> Refusal | None:
    name = call.operation.name
    if name == "multinomial":
        return _of_the_sampler(call.given["self"], tensors)
    if name == "binary_cross_entropy":
        bad_input = _outside_the_unit(call.given["self"], "not_a_probability", tensors)
        return bad_input or _outside_the_unit(call.given["target"], "bad_target", tensors)
    if name == "bernoulli" and not call.operation.written and "p" not in call.given:
        return _outside_the_unit(call.given["self"], "not_a_probability", tensors)
    return None


def _of_the_sampler(weights: Any, tensors: Tensors) -> Refusal | None:
    if not tensors.floats([weights]):
        return None
    lowest, highest = tensors.extremes(weights)
    if not (lowest >= 0 and highest < float("inf")):
        return Refusal(weights, "negative_weight", lowest)
    return Refusal(weights, "nothing_to_sample") if weights.amax(-1).amin().item() == 0 else None


def _outside_the_unit(tensor: Any, reason: str, tensors: Tensors) -> Refusal | None:
    if not tensors.floats([tensor]):
        return None
    lowest, highest = tensors.extremes(tensor)
    if lowest >= 0 and highest <= 1:
        return None
    return Refusal(tensor, reason, lowest if -lowest > highest - 1 else highest)
