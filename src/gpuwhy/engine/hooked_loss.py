"""Judges what the hook read of the loss: `numeric.nan` for a job whose output does not show it."""

import re
from collections.abc import Iterable

from gpuwhy.inside.loss import LASTING
from gpuwhy.knowledge.waste import NAN
from gpuwhy.model.findings import Evidence, ReportWarning, Where
from gpuwhy.model.loss_streak import HOOK, LossStreak

_FEWEST_AT_THE_END = 10  # as in a log. Until then it takes more, since one bad batch may be many passes
_FEWEST_SCALED = 2048  # a scaled float16 is infinite for up to 32 steps, each of many passes
_FINDS_A_RATE = r"(?i)(?:lr|rate).?(?:find|range)|find.?(?:lr|learning)|range.?test"


def spoilt_streak(streaks: Iterable[LossStreak]) -> LossStreak | None:
    """Of many ranks, the first."""
    return min(filter(_is_spoilt, streaks), key=lambda each: (each.first, each.rank or 0), default=None)


def streak_warning(streak: LossStreak) -> ReportWarning:
    earliest = 0 if streak.last_finite is None else streak.last_finite + 1
    since = f"backward pass {streak.first}"
    if earliest < streak.first:
        since = f"one of backward passes {earliest} to {streak.first}"
    summary = f"the loss has been {streak.value} since {since} (counted from 0), and still was at pass {streak.last}"
    seen = f"the loss that was handed to backward was {streak.value} in {streak.readings} readings in a row"
    where = Where(rank=streak.rank, file=streak.file, line=streak.line, step=streak.first)
    return ReportWarning(NAN, summary, (Evidence(HOOK, None, seen),), where)


def _is_spoilt(streak: LossStreak) -> bool:
    if any(re.search(_FINDS_A_RATE, caller) for caller in streak.callers):
        return False
    if (streak.value, streak.dtype) == ("infinite", "float16"):
        return streak.readings >= _FEWEST_SCALED
    return streak.readings >= (_FEWEST_AT_THE_END if streak.has_ended else LASTING)
