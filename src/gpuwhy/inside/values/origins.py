"""Where a NaN or an infinity began, and why an operation made it."""

from __future__ import annotations

import itertools
import re
from typing import Any

from .operations import Call
from .sites import Site
from .steps import Growth, Moment
from .tensors import NAN, Tensors

MASK = "mask"  # an infinity that the job wrote on purpose
_serials = itertools.count()

_LOGARITHMS = re.compile(r"log(2|10|1p)?$|xlogy|special_xlog|logit$|kl_div")
_DIVISORS = {
    "div": "other", "true_divide": "other", "floor_divide": "other", "remainder": "other", "fmod": "other",
    "addcdiv": "tensor2", "reciprocal": "self", "rsqrt": "self",
}  # fmt: skip
_AVERAGES = re.compile(r"(nan)?mean$|(var|std)(_mean)?$|.*_loss|binary_cross_entropy")


class Origin:
    """All the values that come of one share it."""

    def __init__(self, kind: str, reason: str, operation: str, dtype: str, site: Site, moment: Moment) -> None:
        self.kind, self.reason, self.operation, self.dtype = kind, reason, operation, dtype
        self.site, self.moment, self.serial = site, moment, next(_serials)
        self.operand: float | None = None  # the one value that explains it
        self.growth: Growth | None = None
        self.weight: int | None = None  # the id of the first weight that it got into
        self.is_placed = False  # of data: it has come to a module or a loss, which says more than where it was loaded
        self.reached_a_scalar = False  # as a loss is
        self.is_only_in_gradients = False  # the forward pass made it, and left it out of the loss
        self.is_scaled = False  # the loss scaler found it, and skips that step
        self.rival: Origin | None = None  # it added more to the same tensor, so a part of that may hold either

    @property
    def order(self) -> tuple[bool, bool, bool, int]:
        """Of several that fit, the first in this order is to blame. Harmless infinities are nearly all negative."""
        return self.reason == MASK, self.is_scaled and self.weight is None, self.kind == "-inf", self.serial


def explain(call: Call, member: int | None, kind: str, result: Any, tensors: Tensors) -> tuple[str, float | None]:
    """Why an operation gave this from finite operands, and the operand that shows it."""
    name = call.operation.name
    operands = [each for each in call.values(call.operation.read, member) if id(each) not in call.held_before]
    if name in ("sqrt", "rsqrt", "pow") and kind == NAN:
        return "negative_root", None
    if _LOGARITHMS.match(name):
        return "log_of_negative" if kind == NAN else "log_of_zero", None
    if name in ("acos", "asin", "acosh", "atanh", "erfinv"):
        return "out_of_domain", None
    if _divides_by_zero(call, member, kind, result, tensors):
        return "division_by_zero", None
    if kind == NAN and _AVERAGES.match(name) and _has_too_few(call, result):
        return "all_ignored" if "target" in call.given and call.given["self"].numel() else "too_few", None
    if name == "_ctc_loss" or name.endswith("ctc_loss"):
        return "no_alignment", None
    sizes = [abs(end) for each in tensors.floats(operands) for end in tensors.extremes(each)]
    largest = max((size for size in sizes if size < float("inf")), default=None)
    # Inside a product or a normalisation, two infinities make a NaN.
    is_large = largest is not None and largest >= (tensors.torch.finfo(result.dtype).max / 1000) ** 0.5
    return ("overflow", largest) if kind != NAN or is_large else ("unknown", None)


def _divides_by_zero(call: Call, member: int | None, kind: str, result: Any, tensors: Tensors) -> bool:
    name, exponent = call.operation.name, call.given.get("exponent")
    parameter = "self" if name == "pow" and type(exponent) in (int, float) and exponent < 0 else _DIVISORS.get(name)  # type: ignore[operator]
    divisor = next(call.values([parameter or ""], member), None)
    if divisor is None:
        return False
    if divisor is result or type(divisor) in (bool, int, float):  # done in place, so the divisor is gone
        return divisor is result or divisor == 0
    return tensors.at_first(kind, result, [divisor]) == [0]


def _has_too_few(call: Call, result: Any) -> bool:
    """No values to average, or only one for a variance."""
    values, target = call.given["self"], call.given.get("target")
    if target is not None and values.numel():
        return not target.is_floating_point() and bool((target == call.given.get("ignore_index", -100)).all())
    return bool(values.numel() <= result.numel())
