"""Keeps torch.compile from tracing those of the hook's frames that may start inside a compiled function."""

from __future__ import annotations

from types import CodeType
from typing import Any

from .imports import FINDER


def never_compile(torch: Any, code: CodeType) -> None:
    """Through the native module: torch._dynamo takes seconds to import. The frames that it calls are not covered."""
    dynamo = torch._C._dynamo.eval_frame
    if hasattr(dynamo, "skip_code"):  # older releases
        dynamo.skip_code(code)
    else:
        action = dynamo._FrameAction
        dynamo.set_code_exec_strategy(code, dynamo._FrameExecStrategy(action.SKIP, action.DEFAULT))


def can_compile(torch: Any) -> bool:
    """From 2.0 on, on a Python that its release supports; and no namesake of the job's own."""
    dynamo = getattr(getattr(vars(torch).get("_C"), "_dynamo", None), "eval_frame", None)
    return hasattr(dynamo, "set_eval_frame")


def arm(folder: str, torch: Any) -> None:
    if can_compile(torch):
        never_compile(torch, FINDER.find_spec.__code__)  # compiled autograd imports as it goes
