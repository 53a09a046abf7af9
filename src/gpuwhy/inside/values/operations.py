"""What each of PyTorch's operations reads and writes, from its schema and its name."""

from __future__ import annotations

import re
from typing import Any, Iterator

from .index_limits import LIMITS

# These give memory that nobody has written, or take only the shape of their tensor.
_LEAVES_UNSET = re.compile(r"(new_)?empty|resize|set$|_resize_output|record_stream")
_READS_NO_VALUES = re.compile(r"new_|.*_like$|sym_|is_(same_size|pinned|contiguous)")
_OVERWRITES = re.compile(r"(copy|fill|zero|normal|uniform|bernoulli|random|exponential)$")
# From finite numbers these make only finite numbers.
_CARRIES = re.compile(
    r"(cat|stack|clone|index|index_select|index_put|gather|scatter|embedding|where|masked_fill|masked_select|fill|zero"
    r"|neg|abs|relu|sigmoid|tanh|sin|cos|gelu|silu|clamp(_min|_max)?|maximum|minimum|max|min|amax|amin|topk|sort|tril"
    r"|triu|flip|roll|repeat|constant_pad_nd|max_pool\dd\w*|(select|slice|threshold)_backward|_unsafe_view|arange"
    r"|scalar_tensor|(new_)?(zeros|ones|full|rand|randn)(_like)?|normal|uniform|bernoulli)$"
)
# Their other results are for their own backward pass, and hold padding or -inf by design.
_HAS_WORKSPACE = re.compile(r"(?!.*backward).*(attention|ctc_loss|batch_norm)")
_RUNNING_STATISTICS = ("running_mean", "running_var")  # which batch normalisation changes without saying so


class Operation:
    def __init__(self, function: Any) -> None:
        schema = function._schema
        space, _, name = schema.name.partition("::")
        self.is_for_each = name.startswith(("_foreach_", "_fused_", "_amp_foreach_"))
        self.name: str = re.sub(r"^_foreach_|(?<!_)_$", "", name)
        self.parameters: list[str] = [each.name for each in schema.arguments]
        self.written: list[str] = [
            each.name
            for each in schema.arguments
            if (each.alias_info and each.alias_info.is_write)
            or (each.name in _RUNNING_STATISTICS and "backward" not in name)
        ]
        outs = [each.name for each in schema.arguments if each.kwarg_only and each.name in self.written]
        unread = [*outs, *["self"] * bool(_OVERWRITES.match(self.name) or _READS_NO_VALUES.match(self.name))]
        self.read: list[str] = [each for each in self.parameters if each not in unread]
        is_lift = name.startswith("lift_fresh")  # a tensor from NumPy's or Python's numbers
        self.may_alias = not (self.written or is_lift) and any(each.alias_info for each in schema.returns)
        self.is_collective = "c10d" in space
        self.takes_indices = space == "aten" and self.name in LIMITS
        self.leaves_unset = bool(_LEAVES_UNSET.match(self.name))
        self.only_carries = space == "aten" and bool(_CARRIES.match(self.name))
        self.has_workspace = bool(_HAS_WORKSPACE.match(name))
        self.is_pointwise = any(tag.name == "pointwise" for tag in getattr(function, "tags", ()))


_known: dict[Any, Operation | None] = {}


def operation_of(function: Any) -> Operation | None:
    """None for what is no computation on tensors, and for operators that take functions."""
    if function not in _known:
        name = getattr(getattr(function, "_schema", None), "name", "prim::")
        _known[function] = None if name.startswith(("prim::", "profiler::")) else Operation(function)
    return _known[function]


class Call:
    """One call of an operation. It lives no longer than the call."""

    def __init__(self, operation: Operation, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.operation = operation
        self.given: dict[str, Any] = dict(zip(operation.parameters, arguments), **keywords)
        self.held_before: dict[int, Any] = {}  # by id: what was not finite in the tensors that it changes

    def values(self, names: list[str], member: int | None = None) -> Iterator[Any]:
        """With lists spread out; or, of each list, one member."""
        for name in names:
            value = self.given.get(name)
            if type(value) in (list, tuple):
                yield from value if member is None else value[member : member + 1]  # type: ignore[index, misc]
            elif value is not None:
                yield value
