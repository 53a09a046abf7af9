"""Arms the looks that the launch asked for. Every Python of the job pays for this, so each is imported when needed."""

from __future__ import annotations

import os

from . import CHECK, CUDNN_OFF, FOLDER, RESIZE, TRACER, WATCH
from .guard import shielded
from .imports import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# For each variable: the module to arm, and the import to wait for.
_LOOKS = (
    (TRACER, "ptracer", None),
    (FOLDER, "crash", None),
    (FOLDER, "flags", "argparse"),
    (FOLDER, "memory.watch", "torch"),
    (FOLDER, "memory.watch", "jax"),
    (FOLDER, "uncompiled", "torch"),
    (FOLDER, "loss.watch", "torch"),
    (WATCH, "stacks", None),
    (CUDNN_OFF, "switches", "torch"),
    (CHECK, "values.watch", "torch"),
    (RESIZE, "resizing", None),
)


def start() -> None:
    for variable, look, awaited in _LOOKS:
        if os.environ.get(variable):
            arm = _arming(look, os.environ[variable])
            if awaited:
                after_import(awaited, arm)
            else:
                arm()


def _arming(look: str, value: str) -> Callable[..., None]:
    """A look's `arm` is given its variable's value as it was at the start, and the module that it waited for."""

    def arm(*module: object) -> None:
        with shielded:
            __import__(look, globals(), None, ["arm"], 1).arm(value, *module)

    return arm
