"""Reading a saved tensor runs its unpack hook, which under checkpointing is the job's forward pass.

A newer PyTorch can hand over what was packed. With an older one, saved tensors are read only if no hook was ever set.
"""

from __future__ import annotations

from typing import Any

were_used = True  # unless they have been watched for from the start


def can_be_bypassed(torch: Any) -> bool:
    return hasattr(torch._C._autograd.SavedTensor, "data")


def watch(torch: Any) -> None:
    global were_used
    if can_be_bypassed(torch):
        return
    push = torch._C._autograd._push_saved_tensors_default_hooks

    def note_and_push(*hooks: object) -> None:
        global were_used
        were_used = True
        push(*hooks)

    torch._C._autograd._push_saved_tensors_default_hooks = note_and_push
    were_used = False
