"""Counts the job's steps, and follows the size of its weights."""

from __future__ import annotations

import importlib
import math
import threading
from collections import deque
from typing import Any, NamedTuple

from ..guard import shielded
from ..objects import living
from .tensors import Tensors

# Healthy training does not make the weights ten times as large in a hundred steps.
_DIVERGING, _RECENT = 10, 100


class Moment(NamedTuple):
    """How many of each were complete."""

    updates: int
    backward_passes: int
    model_calls: int


class Growth(NamedTuple):
    factor: float
    learning_rate: float | None


class Steps:
    def __init__(self, torch: Any, tensors: Tensors, weigh: bool) -> None:
        self._torch, self._tensors, self._weigh = torch, tensors, weigh
        self._task = torch._C._current_graph_task_id
        self._updates: dict[int | None, int] = {None: 0}  # by optimizer; None is the loss scaler
        self._norms: dict[int, deque[float]] = {}
        self._calls: dict[int, int] = {}
        self._backward_passes = self._model_calls = 0
        self._has_optimizer: bool | None = None
        self._was_in_backward = False
        self.growth: dict[int, Growth] = {}  # of the optimizers whose weights are diverging
        optimizers = importlib.import_module("torch.optim.optimizer")
        optimizers.register_optimizer_step_pre_hook(self._before_update)
        optimizers.register_optimizer_step_post_hook(self._after_update)

    @property
    def in_backward(self) -> bool:
        return bool(self._task() != -1)

    def note_operation(self, name: str) -> None:
        if self.in_backward:
            self._was_in_backward = True
        elif self._was_in_backward and not threading.current_thread().daemon:  # a loader's thread works meanwhile
            self._was_in_backward, self._backward_passes = False, self._backward_passes + 1
        if name == "_amp_update_scale":  # it counts the steps that it skips, as the job's loop does
            self._updates[None] += 1

    def note_model_call(self, model: object) -> None:
        earlier = self._calls.get(id(model), 0)
        self._calls[id(model)] = earlier + 1
        self._model_calls = max(self._model_calls, earlier)

    def now(self) -> Moment:
        return Moment(max(self._updates.values()), self._backward_passes, self._model_calls)

    def number(self, moment: Moment) -> int:
        """From 0: the optimizer's steps; in a job without one its backward passes, or else the calls of its model."""
        if self._has_optimizer is None and len(self._updates) == 1:
            self._has_optimizer = bool(living(self._torch.optim.Optimizer)[0])
        if self._has_optimizer or len(self._updates) > 1:
            return moment.updates
        return moment.backward_passes if self._backward_passes or self._was_in_backward else moment.model_calls

    def _before_update(self, optimizer: Any, *_: object) -> None:
        with shielded:
            if self._weigh and id(optimizer) not in self._norms:
                self._norms[id(optimizer)] = deque(maxlen=_RECENT)
                self._note_weights(optimizer)

    def _after_update(self, optimizer: Any, *_: object) -> None:
        with shielded:
            self._updates[id(optimizer)] = self._updates.get(id(optimizer), 0) + 1
            if self._weigh:
                self._note_weights(optimizer)

    def _note_weights(self, optimizer: Any) -> None:
        groups, norms = optimizer.param_groups, self._norms[id(optimizer)]
        with self._tensors.unchecked(), self._torch.no_grad():
            weights = self._tensors.floats(each for group in groups for each in group["params"])
            norm = self._tensors.norm(weights) if weights and not self._tensors.is_capturing() else math.nan
        if math.isfinite(norm):
            norms.append(norm)
            factor = norm / max(min(norms), 1)  # weights that start at zero grow by any factor
            rates = [group["lr"] for group in groups if type(group.get("lr")) in (int, float)]
            self.growth.pop(id(optimizer), None)
            if factor >= _DIVERGING:
                self.growth[id(optimizer)] = Growth(factor, max(rates, default=None))
