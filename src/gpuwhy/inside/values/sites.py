"""Where an operation is: the user's line and the module. In a backward pass, where its forward operation was."""

from __future__ import annotations

import importlib
import os
import re
import sys
import threading
import weakref
from collections import deque
from functools import lru_cache
from itertools import takewhile
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ..frames import stack_of
from ..guard import shielded
from ..objects import attributes, class_name
from ..own_code import is_own
from .steps import Steps

_MOST_NODES = 200_000  # of autograd's, for each thread
_STARTS_BACKWARD = os.path.join("torch", "autograd", "__init__.py")
_is_own = lru_cache(maxsize=None)(is_own)


class Site(NamedTuple):
    file: str | None = None
    line: int | None = None
    module: Any = None  # a weak reference
    module_class: str | None = None
    phase: str = "forward"
    operation: str | None = None  # in a backward pass, the one whose gradient this is


class Sites:
    def __init__(self, torch: Any, steps: Steps) -> None:
        self._steps = steps
        self._current_node = getattr(torch._C, "_current_autograd_node", lambda: None)
        self._next_node = getattr(torch._C._autograd, "_get_sequence_nr", lambda: 0)  # from 2.1
        # By the id of the frame that calls a module. A stack of modules would be left wrong by an exception.
        self._called: dict[int, tuple[Any, str]] = {}
        self._calling_code: Any = None
        self._latest: deque[Any] = deque(maxlen=32)
        # Each thread numbers its nodes from 0: by thread and number, when and where each was made.
        self._nodes: dict[int, dict[int, tuple[int, str, Site]]] = {}
        self._numbered = threading.local()
        self._clock = 0
        importlib.import_module("torch.nn.modules.module").register_module_forward_pre_hook(self._note_module)

    def _note_module(self, module: Any, _: object) -> None:
        with shielded:
            caller, reference = sys._getframe(1), weakref.ref(module)
            self._calling_code = caller.f_code
            self._called[id(caller)] = reference, class_name(type(module))
            self._latest.append(reference)
            outer = caller.f_back
            while outer and outer.f_code is not caller.f_code:
                outer = outer.f_back
            if outer is None:
                self._steps.note_model_call(module)

    def note_operation(self, name: str) -> None:
        """Autograd has made an operation's node by the time that a mode sees it."""
        upto, done = self._next_node(), getattr(self._numbered, "upto", 0)
        if upto != done:
            self._numbered.upto, self._clock = upto, self._clock + 1
            nodes, made = self._nodes.setdefault(threading.get_ident(), {}), (self._clock, name, self.here())
            for number in range(max(done, upto - 8), upto):
                nodes[number % _MOST_NODES] = made

    def here(self) -> Site:
        site = self._on_the_stack()
        node = self._current_node() if self._steps.in_backward else None
        if node is None:
            return site._replace(phase="backward") if self._steps.in_backward else site
        name = re.sub(r"Backward\d*$", "", node.name().rpartition("::")[2])
        made, running = self._made(node, name), _called_by_autograd()
        if any(code is self._calling_code for code in running):  # checkpointing runs the forward pass again
            return site if site.file or not made else site._replace(file=made[2].file, line=made[2].line)
        operation = made[1] if made and _is_same(name, made[1]) else name
        forward = made[2] if made else site
        if any(_is_own(code.co_filename) for code in running):  # the user's own backward function, or hook
            forward = forward._replace(file=site.file, line=site.line)
        return forward._replace(phase="backward", operation=operation)

    def _made(self, node: Any, name: str) -> tuple[int, str, Site] | None:
        number = node._sequence_nr() if hasattr(node, "_sequence_nr") else -1
        if not 0 <= number < 1 << 62:  # AccumulateGrad has the largest
            return None
        found = filter(None, [nodes.get(number % _MOST_NODES) for nodes in list(self._nodes.values())])
        return max(found, key=lambda made: (_is_same(name, made[1]), made[0]), default=None)

    def _on_the_stack(self) -> Site:
        frame: FrameType | None = sys._getframe(2)
        module = None
        while frame is not None:
            code = frame.f_code
            if code is self._calling_code:
                module = module or self._called.get(id(frame))
            elif _is_own(code.co_filename):
                break
            frame = frame.f_back
        file, line = (frame.f_code.co_filename, frame.f_lineno) if frame else (None, None)
        while frame is not None and module is None:
            module = self._called.get(id(frame)) if frame.f_code is self._calling_code else None
            frame = frame.f_back
        return Site(file, line, *(module or ()))

    def latest_with_outputs(self, count: int) -> Any:
        """The last layer that ran and gives this many scores."""
        for reference in reversed(list(self._latest)):
            sizes = [attributes(reference()).get(name) for name in ("out_features", "out_channels")]
            if any(type(size) is int and size == count for size in sizes):
                return reference
        return None


def _called_by_autograd() -> list[CodeType]:
    """The Python functions that the innermost backward pass is running."""
    codes = (frame.f_code for frame in reversed(stack_of(sys._getframe())))
    return list(takewhile(lambda code: not code.co_filename.endswith(_STARTS_BACKWARD), codes))


def _is_same(node: str, operation: str) -> bool:
    return operation.replace("_", "").startswith(node.lower())


def is_in_an_optimizer() -> bool:
    """By the innermost caller, since Lightning runs the whole step as the optimizer's closure."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and re.search(r"[/\\]inside[/\\]values[/\\]", frame.f_code.co_filename):
        frame = frame.f_back
    return frame is not None and bool(re.search(r"[/\\]optim(ization\.py|[/\\])", frame.f_code.co_filename))
