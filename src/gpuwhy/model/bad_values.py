"""What `prove`'s checks saw inside a job: an index out of range, or where a NaN began."""

from typing import Literal, NamedTuple

Reason = Literal[
    # What the operation did with finite operands.
    "overflow", "division_by_zero", "log_of_zero", "log_of_negative", "negative_root", "out_of_domain", "too_few",
    "all_ignored", "no_alignment", "masked",
    # Where it came from, if no operation made it.
    "data", "weights", "peer", "unseen", "written",
    # Why finite values were refused.
    "not_a_probability", "bad_target", "negative_weight", "nothing_to_sample",
    "unknown",
]  # fmt: skip


class ChecksMade(NamedTuple):
    """The checks reached this process."""

    pid: int | None = None
    rank: int | None = None
    kinds: tuple[str, ...] = ()


class BadIndex(NamedTuple):
    pid: int | None = None
    rank: int | None = None
    operation: str = ""
    use: Literal["row", "label", "index"] = "index"  # of an embedding, of a loss, or any other
    value: int = 0  # the highest, if that is too high; otherwise the lowest
    limit: int = 0
    dimension: int | None = None
    ignored: int | None = None  # the loss's ignore_index
    counts_up: bool = False  # as positions do
    has_zero: bool = True  # or anything lower
    table: str | None = None  # the name of the tensor that is indexed; for a label, of the layer that gives the scores
    module: str | None = None
    library: str | None = None  # the package of the model that it is in
    step: int | None = None
    file: str | None = None
    line: int | None = None
    on_gpu: bool = False

    @property
    def is_cast_of_a_nan(self) -> bool:
        return abs(self.value) >= 1 << 61


class Arrival(NamedTuple):
    """Where a bad number came to something."""

    # An operation refused it; it got into the weights; or the job looked at it, as one number or among many.
    how: Literal["refused", "weights", "scalar", "tensor"] = "tensor"
    operation: str = ""
    step: int | None = None
    file: str | None = None
    line: int | None = None
    stop_line: int | None = None  # the assert, raise or exit that follows, if the code there tests for such numbers
    on_gpu: bool = False
    was_outlived: bool = False  # the job had read such a value there in an earlier step, and gone on


class Rival(NamedTuple):
    """A later operation that made more NaNs in the same tensor."""

    operation: str = ""
    file: str | None = None
    line: int | None = None


class BadNumber(NamedTuple):
    pid: int | None = None
    rank: int | None = None
    kind: str = ""  # NaN, inf or -inf; empty for a finite value that was refused
    reason: Reason = "unknown"
    operation: str = ""  # in a backward pass, the one whose gradient it is
    dtype: str = ""
    operand: str | None = None  # the largest, for an overflow; or the value that was refused
    phase: Literal["backward", "optimizer", "forward"] = "forward"
    module: str | None = None
    module_class: str | None = None
    step: int | None = None
    file: str | None = None
    line: int | None = None
    weight: str | None = None  # the first that it got into
    only_in_gradients: bool = False  # the forward pass made it, and left it out of the loss
    growth: str | None = None  # by what factor the weights had just grown, if they were diverging
    learning_rate: str | None = None
    arrival: Arrival | None = None  # None if it turned out harmless
    rival: Rival | None = None

    @property
    def is_diverging(self) -> bool:
        """Large weights explain an overflow or a saturation, but not a root of a negative number."""
        return self.growth is not None and self.reason in ("overflow", "log_of_zero", "unknown")
