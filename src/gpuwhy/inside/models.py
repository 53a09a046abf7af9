"""PyTorch's modules, by the names that they have in their models."""

from __future__ import annotations

from typing import Any, Iterator, Sequence

from .objects import attributes

# What DDP, torch.compile, FSDP and checkpointing put around a model.
_WRAPPERS = ("module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")


def children(module: Any) -> list[tuple[str, Any]]:
    return [(name, child) for name, child in attributes(module).get("_modules", {}).items() if child is not None]


def outermost(modules: Sequence[Any]) -> list[Any]:
    """Those that are no part of another."""
    parts = {id(child) for module in modules for _, child in children(module)}
    return [module for module in modules if id(module) not in parts]


def named_modules(model: Any) -> Iterator[tuple[str, Any]]:
    """As `model.named_modules()`, which the job may have overridden. The model itself has the empty name."""
    found, seen = [("", model)], {id(model)}
    for prefix, module in found:
        yield prefix, module
        for name, child in children(module):
            if id(child) not in seen:
                seen.add(id(child))
                found.append((prefix if name in _WRAPPERS else f"{prefix}.{name}".lstrip("."), child))


def from_the_last(model: Any) -> Iterator[Any]:
    """Each module before its parts, and the part that was added last first."""
    pending, seen = [model], {id(model)}
    while pending:
        module = pending.pop()
        yield module
        parts = [child for _, child in children(module) if id(child) not in seen]
        seen.update(map(id, parts))
        pending += parts
