"""What the hook read of a loss that was not finite."""

from typing import NamedTuple

HOOK = "the hook"  # the source of its evidence


class LossStreak(NamedTuple):
    """One process's readings since its last finite one. Backward passes count from 0, and not each is read."""

    pid: int | None = None
    rank: int | None = None
    value: str = "non-finite"  # or "NaN" or "infinite", if it was always that
    dtype: str = ""
    readings: int = 0
    last_finite: int | None = None
    first: int = 0
    last: int = 0
    has_ended: bool = False  # the process
    file: str | None = None
    line: int | None = None
    callers: tuple[str, ...] = ()  # of backward, as "file:function", outermost first
