"""Writes down the latest bad value that came to something: a refusal, the weights, or a look by the job's own code.

Whether that is what ended the job is for gpuwhy to judge, from the job's error.
"""

from __future__ import annotations

import linecache
import re
from functools import lru_cache

from ..output import write
from . import NUMBERS
from .naming import Names
from .origins import Origin
from .sites import Sites
from .steps import Steps

_TESTS_A_NUMBER = re.compile(r"(?i)is_?(nan|inf|finite)|allclose|\b(\w+) != \2\b")
_STOPS = re.compile(r"\s*(if .*: *)?(assert|raise)\b|.*\b(_?exit|quit)\(")
_LINES_AHEAD = 8
_ARRIVALS = ("tensor", "weights", "scalar", "refused")  # the least telling first
_AT_A_TEST = len(_ARRIVALS)


class Arrivals:
    def __init__(self, sites: Sites, steps: Steps) -> None:
        self._sites, self._steps = sites, steps
        self._written: tuple[object, ...] = (None,)
        self._telling = 0
        self._has_spoilt_weights = False  # the value that was written
        self._first_steps: dict[tuple[object, ...], int | None] = {}  # at which each place's values were read
        self._names: dict[tuple[int, int | None], tuple[str | None, str | None]] = {}

    def pardon(self, origin: Origin) -> None:
        """Gradients overflow on purpose under a loss scaler. A loss that is not finite is no part of that."""
        if origin.site.phase == "backward" and origin.weight is None:
            origin.is_scaled = True
            if self._written[0] == origin.serial:
                self._written = (None,)
                write(NUMBERS, {})

    def note(self, origin: Origin, operation: str, arrival: str, on_gpu: bool = False) -> None:
        if origin.is_scaled and origin.weight is None and arrival != "refused":
            return
        here, step = self._sites.here(), self._steps.number(self._steps.now())
        stop = _stop_after(here.file, here.line)
        first_step = self._first_steps.setdefault((origin.site.file, origin.site.line, here.file, here.line), step)
        telling = _ARRIVALS.index(arrival) + _AT_A_TEST * bool(stop or arrival == "refused")
        # On its way out a job may print what it has just tested, which tells less.
        if self._written == (origin.serial, step) and telling <= self._telling and telling < _AT_A_TEST:
            return
        # A metric may be NaN beside the loss. Only what stops the job tells more than what spoilt its weights.
        if self._has_spoilt_weights and origin.weight is None and telling < _AT_A_TEST:
            return
        self._written, self._telling = (origin.serial, step), telling
        self._has_spoilt_weights = origin.weight is not None
        site, growth, rival = origin.site, origin.growth, origin.rival
        module, weight = self._named(origin)
        write(NUMBERS, {
            "kind": origin.kind,
            "reason": origin.reason,
            "operation": site.operation or origin.operation,
            "dtype": origin.dtype,
            "operand": None if origin.operand is None else f"{origin.operand:.6g}",
            "phase": site.phase,
            "module": module,
            "module_class": site.module_class,
            "step": self._steps.number(origin.moment),
            "file": site.file,
            "line": site.line,
            "weight": weight,
            "only_in_gradients": origin.is_only_in_gradients,
            "growth": growth and format(float(f"{growth.factor:.2g}"), ",.0f" if growth.factor < 1e6 else "g"),
            "learning_rate": f"{growth.learning_rate:g}" if growth and growth.learning_rate else None,
            "rival": rival and {"operation": rival.operation, "file": rival.site.file, "line": rival.site.line},
            "arrival": {
                "how": arrival, "operation": operation, "step": step, "file": here.file, "line": here.line,
                "stop_line": stop, "on_gpu": on_gpu, "was_outlived": step != first_step,
            },
        })  # fmt: skip

    def _named(self, origin: Origin) -> tuple[str | None, str | None]:
        """A healthy job may make and test a NaN at every step."""
        module = origin.site.module and origin.site.module()
        key = id(module), origin.weight
        if key not in self._names:
            names = Names()
            self._names[key] = names.of_module(origin.site.module), names.of_tensor(origin.weight)
        return self._names[key]


@lru_cache(maxsize=None)
def _stop_after(file: str | None, line: int | None) -> int | None:
    """The line at which the job stops itself, if its code there tests a number and then asserts, raises or exits."""
    is_tested = False
    for number in range(line, line + _LINES_AHEAD) if file and line else ():
        text = linecache.getline(file or "", number)
        is_tested = is_tested or bool(_TESTS_A_NUMBER.search(text))
        if is_tested and _STOPS.match(text):
            return number
    return None
