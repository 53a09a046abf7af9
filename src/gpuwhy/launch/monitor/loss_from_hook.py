"""Weighs what the hook read of the loss against what the job printed last."""

from gpuwhy.engine.hooked_loss import spoilt_streak, streak_warning
from gpuwhy.logs.latest_loss import accounts_for
from gpuwhy.model.findings import ReportWarning
from gpuwhy.record.inside_files import loss_streaks

TAIL = 4 << 10  # as much of the output as is looked at


def loss_warnings(record_folder: str, output: str) -> list[ReportWarning]:
    """One at most."""
    streak = spoilt_streak(loss_streaks(record_folder))
    return [] if streak is None or accounts_for(output[-TAIL:], streak.first) else [streak_warning(streak)]
