"""Follows each NaN and infinity from the operation that made it. Most are harmless, and come to nothing."""

from __future__ import annotations

import copy
import re
from typing import Any, Sequence

from .arrivals import Arrivals
from .operations import Call
from .origins import MASK, Origin, explain
from .refusals import refusal_of
from .sites import Sites, is_in_an_optimizer
from .steps import Steps
from .taint import Taint, storage_of
from .tensors import NAN, Tensors, kind_of

_IS_A_LOSS = re.compile(r".*(loss|cross_entropy|kl_div)")
_MOVES = ("_to_copy", "to", "copy")


class Tracer:
    def __init__(self, tensors: Tensors, sites: Sites, steps: Steps) -> None:
        self._tensors, self._sites, self._steps = tensors, sites, steps
        self._taint, self._arrivals = Taint(), Arrivals(sites, steps)

    def before(self, call: Call) -> bool:
        """Whether the operation is going to refuse its values."""
        operation, tensors = call.operation, self._tensors
        if operation.is_collective:
            for tensor in tensors.floats(call.values(operation.parameters)):
                self._taint.note_exchange(tensor)
            return False
        changed = tensors.floats(call.values([name for name in operation.written if name in operation.read]))
        if changed and not operation.leaves_unset:
            # What reaches a GPU is seen on its way there. The CPU's tensors can come from anywhere.
            doubtful = [each for each in changed if _is_on_cpu(each) or self._may_be_bad(each)]
            call.held_before = {id(each): {} for each in changed}
            for tensor, kinds in zip(doubtful, tensors.kinds_in(doubtful)):
                call.held_before[id(tensor)] = self._origins_in(call, tensor, kinds)
        if operation.name == "_amp_foreach_non_finite_check_and_unscale":
            for origins in call.held_before.values():
                for origin in origins.values():
                    self._arrivals.pardon(origin)
        return self._is_refused(call)

    def _is_refused(self, call: Call) -> bool:
        refusal = refusal_of(call, self._tensors)
        if refusal is None:
            return False
        tensor = refusal.tensor
        origin = _first(self._origins_in(call, tensor, self._tensors.kinds_in([tensor])[0]).values())
        if origin is None or origin.reason == MASK:
            origin = self._new(call, "", refusal.reason, tensor)
            origin.operand = refusal.value
        self._arrivals.note(origin, call.operation.name, "refused", on_gpu=not _is_on_cpu(tensor))
        return True

    def after(self, call: Call, returned: Any) -> None:
        operation, tensors = call.operation, self._tensors
        if operation.leaves_unset or operation.is_collective:
            return
        given = list(returned) if type(returned) in (tuple, list) else [] if returned is None else [returned]
        results = tensors.floats(given[:1] if operation.has_workspace else given)
        results += [each for each in tensors.floats(call.values(operation.written)) if not _is_among(each, results)]
        operands = tensors.floats(call.values(operation.read))
        if not results:
            if given and not operation.may_alias:
                self._note_reading(call, operands)
            return
        if operation.name in _MOVES and operands and _is_on_cpu(results[0]) and not _is_on_cpu(operands[0]):
            self._note_reading(call, operands)
            if call.given.get("non_blocking"):  # its values have not arrived yet
                return
        if self._needs_a_look(call, operands, results):
            for result, kinds in zip(results, tensors.kinds_in(results)):
                member = _member(call, result, given) if kinds and operation.is_for_each else None
                origins = {kind: self._origin_of(call, member, kind, result) for kind in kinds}
                found = {kind: origin for kind, origin in origins.items() if origin}
                self._taint.mark(result, found)
                for origin in found.values():
                    self._follow(call, origin, result)

    def _needs_a_look(self, call: Call, operands: list[Any], results: list[Any]) -> bool:
        operation = call.operation
        if operation.may_alias and operands and storage_of(operands[0]) == storage_of(results[0]):
            return False
        if not operation.only_carries or any(map(kind_of, _numbers(call, None))):
            return True
        is_number = (each.dim() == 0 and _is_on_cpu(each) for each in operands)
        return any(map(self._may_be_bad, (*operands, *results))) or any(is_number)

    def _may_be_bad(self, tensor: Any) -> bool:
        return bool(self._taint.of(tensor)) or self._taint.was_exchanged(tensor)

    def _note_reading(self, call: Call, operands: list[Any]) -> None:
        """The operation turns numbers into truth values, integers or Python's own, or takes them off the GPU."""
        is_test = call.operation.name in ("isnan", "isinf", "isfinite", "ne", "eq", "_local_scalar_dense", "item")
        suspects = [
            each
            for each in operands
            if any(origin.reason != MASK for origin in self._taint.of(each).values())
            or (is_test and _is_on_cpu(each) and not self._taint.of(each))
        ]
        for tensor, kinds in zip(suspects, self._tensors.kinds_in(suspects)):
            origin = _first(self._origins_in(call, tensor, kinds).values())
            if origin and origin.reason != MASK:
                self._arrivals.note(origin, call.operation.name, "scalar" if tensor.numel() == 1 else "tensor")
                return

    def _origins_in(self, call: Call, tensor: Any, kinds: Sequence[str]) -> dict[str, Origin]:
        """Of the values that an operand is known to hold."""
        known = self._taint.of(tensor)
        # An infinity may have been hidden by a NaN when the storage was marked.
        origins = {kind: known.get(kind) or known.get(NAN) or self._from_outside(call, kind, tensor) for kind in kinds}
        if any(kind not in known for kind in kinds):
            self._taint.mark(tensor, {**known, **origins})
        for origin in origins.values():
            self._note_weight(origin, tensor)
        return origins

    def _note_weight(self, origin: Origin, tensor: Any) -> bool:
        """Whether this is the first weight that the value has got into. A layer hands its own on as views."""
        weight = next(filter(self._tensors.is_weight, (tensor, tensor._base)), None)
        if weight is None or origin.weight is not None:
            return False
        origin.weight = id(weight)
        if origin.reason in ("data", "unseen") and not origin.is_placed and origin.site.phase == "forward":
            origin.reason = "weights"  # as from a checkpoint
        return True

    def _from_outside(self, call: Call, kind: str, tensor: Any) -> Origin:
        if self._taint.was_exchanged(tensor):
            return self._new(call, kind, "peer", tensor)
        if tensor.dim() == 0 and not self._tensors.is_weight(tensor):
            return self._new(call, kind, "written" if kind == NAN else MASK, tensor)
        is_data = _is_on_cpu(tensor) and not self._steps.in_backward
        return self._new(call, kind, "data" if is_data else "unseen", tensor)

    def _origin_of(self, call: Call, member: int | None, kind: str, result: Any) -> Origin | None:
        operation = call.operation
        if operation.name.startswith("lift_fresh"):
            return self._origins_in(call, result, [kind])[kind]
        held = self._held_by_operands(call, member, kind, result)
        same = [origins[kind] for origins in held if kind in origins]
        origin = _first(same or (each for origins in held for each in origins.values()))
        written = next(filter(None, map(kind_of, _numbers(call, member))), None)
        if written and not same and (operation.only_carries or (operation.is_pointwise and not origin)):
            return self._new(call, kind, "written" if kind == NAN else MASK, result)
        if origin and origin.reason == MASK:
            is_loss = _IS_A_LOSS.match(operation.name) or (operation.name in ("sum", "mean") and result.numel() == 1)
            return self._new(call, kind, "masked", result) if kind == NAN or is_loss else origin
        if operation.only_carries:  # what that did not write is as the allocator left it
            return origin
        if origin:
            return self._with_its_rival(call, origin, result) if kind == NAN else origin
        reason, operand = explain(call, member, kind, result, self._tensors)
        origin = self._new(call, kind, reason, result)
        origin.operand = operand
        return origin

    def _with_its_rival(self, call: Call, origin: Origin, result: Any) -> Origin:
        """A tensor has one origin for all its NaNs. Those that are there already may be in rows that are never used."""
        operation, tensors = call.operation, self._tensors
        if origin.rival or origin.weight or not operation.is_pointwise or operation.written or operation.is_for_each:
            return origin
        if not tensors.has_new_nans(result, tensors.floats(call.values(operation.read))):
            return origin
        contested = copy.copy(origin)  # its other values have not met the rival
        contested.rival = self._new(call, NAN, "unknown", result)
        return contested

    def _held_by_operands(self, call: Call, member: int | None, kind: str, result: Any) -> list[dict[str, Origin]]:
        """Those of their bad values that can have led to the result's."""
        operands = self._tensors.floats(call.values(call.operation.read, member))
        kept = [each for each in operands if id(each) not in call.held_before]
        bad = [(each, kinds) for each, kinds in zip(kept, self._tensors.kinds_in(kept)) if kinds]
        held = [self._origins_in(call, tensor, kinds) for tensor, kinds in bad]
        is_plain = len(bad) == 1 and bad[0][1] == (kind,) and call.operation.name != "where"
        if bad and call.operation.is_pointwise and not is_plain:
            held = self._held_at_the_place(call, kind, result, [tensor for tensor, _ in bad])
        return [*held, *(call.held_before.get(id(each), {}) for each in operands)]

    def _held_at_the_place(self, call: Call, kind: str, result: Any, operands: list[Any]) -> list[dict[str, Origin]]:
        if call.operation.name == "where":
            (is_first,) = self._tensors.at_first(kind, result, [call.given["condition"]])
            operands = [each for each in operands if each is call.given["self" if is_first else "other"]]
        kinds = map(kind_of, self._tensors.at_first(kind, result, operands))
        return [self._origins_in(call, tensor, [found]) for tensor, found in zip(operands, kinds) if found]

    def _follow(self, call: Call, origin: Origin, result: Any) -> None:
        """Notes what the value has come to."""
        if origin.reason == MASK:
            return
        is_scalar, name = result.numel() == 1, call.operation.name
        if self._note_weight(origin, result):
            self._arrivals.note(origin, name, "weights")
        elif origin.reason == "unseen":
            origin.is_placed = True
        elif origin.reason == "data" and not origin.is_placed:
            site = self._sites.here()
            origin.operation, origin.site, origin.moment = name, site, self._steps.now()
            origin.is_placed = site.module is not None or is_scalar or self._steps.in_backward
        if not self._steps.in_backward:
            origin.reached_a_scalar |= is_scalar and origin.weight is None
        elif origin.site.phase == "forward" and not (origin.reached_a_scalar or origin.weight):
            origin.is_only_in_gradients = True

    def _new(self, call: Call, kind: str, reason: str, tensor: Any) -> Origin:
        site, dtype = self._sites.here(), str(tensor.dtype).rpartition(".")[2]
        if reason != MASK and is_in_an_optimizer():
            site = site._replace(phase="optimizer", module=None, module_class=None)
        origin = Origin(kind, reason, call.operation.name, dtype, site, self._steps.now())
        origin.growth = max(self._steps.growth.values(), key=lambda growth: growth.factor, default=None)
        return origin


def _first(origins: Any) -> Origin | None:
    return min(origins, key=lambda origin: origin.order, default=None)


def _is_on_cpu(tensor: Any) -> bool:
    return bool(tensor.device.type == "cpu")


def _is_among(tensor: Any, others: list[Any]) -> bool:
    return any(tensor is each for each in others)


def _numbers(call: Call, member: int | None) -> list[float]:
    return [each for each in call.values(call.operation.read, member) if type(each) is float]


def _member(call: Call, result: Any, returned: list[Any]) -> int | None:
    """An operation on lists works on their first members together, then on their second ones, and so on."""
    lists = (returned, *(call.given.get(name) for name in call.operation.written))
    places = (at for each in lists if type(each) in (list, tuple) for at, it in enumerate(each) if it is result)  # type: ignore[arg-type]
    return next(places, None)
