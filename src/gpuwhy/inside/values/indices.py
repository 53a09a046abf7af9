"""Looks at indices before their kernel does: after a GPU's assertion, nothing on it can be read."""

from __future__ import annotations

import re
import sys
from typing import Any

from ..frames import stack_of
from ..objects import attributes
from ..output import write
from . import INDICES
from .index_limits import LIMITS, Limit
from .naming import Names
from .operations import Call
from .sites import Sites
from .steps import Steps
from .tensors import Tensors

_MOST_REPORTS = 50  # a job may catch the CPU's error at every step
_LARGEST = (1 << 62) - 1  # that a record holds


class IndexCheck:
    def __init__(self, tensors: Tensors, sites: Sites, steps: Steps) -> None:
        self._tensors, self._sites, self._steps = tensors, sites, steps
        self._reports = 0
        self.is_in_one_hot = False  # and has reported its label, which a GPU goes on to scatter

    def check(self, call: Call) -> bool:
        """Whether an index is out of range."""
        name = call.operation.name
        if not call.operation.takes_indices:
            return False
        return self.is_in_one_hot or any(self._is_broken(name, limit) for limit in LIMITS[name](call.given))

    def check_one_hot(self, input: Any = None, num_classes: Any = -1, **named: Any) -> None:
        labels = named.get("tensor", input)
        with self._tensors.unchecked():
            if type(num_classes) is int and self._tensors.holds_indices(labels) and not self._tensors.is_capturing():
                size = num_classes if num_classes >= 0 else max(int(labels.max()) + 1, 0)
                self.is_in_one_hot = self._is_broken("one_hot", Limit("label", labels, labels, size))

    def _is_broken(self, operation: str, limit: Limit) -> bool:
        indices = limit.indices
        if not self._tensors.holds_indices(indices):
            return False
        if limit.ignored is not None:
            indices = indices.long()
            indices = indices.masked_fill(indices == limit.ignored, max(limit.size - 1, 0))
        lowest, highest = self._tensors.extremes(indices)
        if -limit.size * limit.wraps <= lowest and highest < limit.size:
            return False
        self._reports += 1
        if self._reports <= _MOST_REPORTS:
            self._report(operation, limit, int(highest if highest >= limit.size else lowest), lowest)
        return True

    def _report(self, operation: str, limit: Limit, value: int, lowest: float) -> None:
        site, names = self._sites.here(), Names()
        module = names.of_module(site.module)
        table = names.of_tensor(id(limit.table))
        if attributes(site.module and site.module()).get("_parameters", {}).get("weight") is limit.table:
            table = module  # a tied weight has other names too
        elif limit.use == "label":
            table = names.of_module(self._sites.latest_with_outputs(limit.size))
        write(INDICES, {
            "operation": re.sub(r"^_|_forward.*|_impl$|_renorm$|2d.*|_nd$", "", operation),
            "use": limit.use,
            "value": max(min(value, _LARGEST), -_LARGEST),
            "limit": limit.size,
            "dimension": limit.dimension,
            "ignored": limit.ignored,
            "counts_up": _counts_up(limit.indices),
            "has_zero": lowest <= 0,
            "table": table,
            "module": module,
            "library": _library(),
            "step": self._steps.number(self._steps.now()),
            "file": site.file,
            "line": site.line,
            "on_gpu": limit.table.device.type != "cpu",
        })  # fmt: skip


def _counts_up(indices: Any) -> bool:
    """As positions do."""
    if indices.dim() == 0 or indices.shape[-1] < 3:
        return False
    return bool(((indices[..., 1:] - indices[..., :-1]) == 1).all(-1).any())


def _library() -> str | None:
    """Of the innermost forward method that is neither PyTorch's nor the user's."""
    forwards = (frame.f_code for frame in stack_of(sys._getframe())[::-1] if frame.f_code.co_name == "forward")
    packages = (re.search(r"-packages[/\\](?!torch[/\\])(\w+)", code.co_filename) for code in forwards)
    return next((package.group(1) for package in packages if package), None)
