"""Holds a flag of torch.backends.cudnn at False. PyTorch has no variable for these."""

from __future__ import annotations

import importlib
import sys
from typing import Any


def arm(flag: str, torch: Any) -> None:
    if flag not in ("enabled", "benchmark"):
        return
    cudnn = importlib.import_module("torch.backends.cudnn")
    setattr(cudnn, flag, False)
    held = property(lambda _: False, lambda _, value: None)
    cudnn.__class__ = type("HeldOff", (type(cudnn),), {flag: held})
    if hasattr(getattr(torch, "_C", None), "_set_cudnn_" + flag):  # the way in of cudnn.flags()
        setattr(torch._C, "_set_cudnn_" + flag, lambda value: None)
    sys.stderr.write(f"gpuwhy: torch.backends.cudnn.{flag} is held at False\n")
