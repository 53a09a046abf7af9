"""Follows a run by the work that it has done, and says when it has told what it can."""

import contextlib
import os
import signal
from collections.abc import Callable
from math import ceil, inf
from pathlib import Path
from typing import NamedTuple

from gpuwhy.model.facts import Look
from gpuwhy.model.sizes import Peak
from gpuwhy.prove.bench import Point
from gpuwhy.prove.fitting.shortage import Shortage
from gpuwhy.prove.trial import Ending, lines_of_work, output_of
from gpuwhy.record.inside_files import inside_facts

_ASK_EVERY_SECONDS = 0.3
_LEAST_SECONDS_PAST = 10.0  # a short job is let finish, since its evaluation is still to come
_LEAST_PATIENCE_SECONDS = 120.0  # compiling, or saving, shows no progress
_QUICK_SECONDS = 45
_IF_SILENT = 3
_STEPS_TO_A_PEAK = 2  # the first makes the optimizer's state, and the second has the batch on top of it


class Goal(NamedTuple):
    """Where a run is past the point of failure: at any of these."""

    steps: float = inf
    work: float = inf
    seconds: float = inf  # of progress, where that cannot be compared with the failure's
    lines: int = 0  # with no more than these printed, it takes _IF_SILENT times those seconds
    probe_work: float = inf  # what shows the peak of a job that is not training
    patience: float = _LEAST_PATIENCE_SECONDS


def goal_of(shortage: Shortage, more_steps: float, more_batches: float) -> Goal:
    """With a smaller batch, the sample that failed comes that many times more steps, and batches, into the run."""
    census, trial = shortage.ledger.census, shortage.trial
    work, step = (census.allocated_ever_bytes or 0) + shortage.ledger.wanted_bytes, census.step or 0
    limit = Point(trial.seconds, 0).limit(1)
    goal = Goal(lines=trial.lines_before_failure, patience=max(_LEAST_PATIENCE_SECONDS, limit))
    if not census.allocated_ever_bytes:
        return goal._replace(seconds=limit * (more_batches if step else 1))
    if shortage.takes_steps and shortage.side == "training":
        margin = 3 if trial.seconds < _QUICK_SECONDS else 1.25  # shuffled data may bring its largest sample later
        steps: float = ceil(margin * (step + 1) * more_steps) + _STEPS_TO_A_PEAK
        # The clock is for PyTorch 2.0, whose compiler takes the hooks off the optimizers.
        return goal._replace(steps=steps, seconds=4 * limit * more_batches)
    # A step after an evaluation shows that it is over. Replayed CUDA graphs allocate nothing, so the clock counts too.
    steps = ceil((step + 1) * more_steps) + _STEPS_TO_A_PEAK if shortage.takes_steps else inf
    return goal._replace(steps=steps, work=2 * work * more_batches, seconds=limit * more_batches, probe_work=2 * work)


def peaks_in(folder: Path) -> list[Peak]:
    return [fact.seen for fact in inside_facts(str(folder)) if isinstance(fact, Look) and isinstance(fact.seen, Peak)]


def furthest(peaks: list[Peak]) -> Peak:
    """The most that any of the job's processes has reached."""
    peaks = peaks or [Peak()]
    return Peak(
        peak_bytes=max(each.peak_bytes for each in peaks),
        work=max(each.work for each in peaks),
        steps=max(each.steps for each in peaks),
        edited=tuple({file for each in peaks for file in each.edited}),
    )


class Pace:
    def __init__(self, goal: Goal, is_enough: Callable[[int], bool] | None = None) -> None:
        """`is_enough` says, of a probe's peak, whether another size is now to be run in its place."""
        self._goal, self._is_enough = goal, is_enough
        self._next_look = self._moved = 0.0
        self._position = (0, 0, 0)
        self._risen, self._risen_at = Peak(), 0.0  # when the peak last rose
        self._past_since = inf

    def __call__(self, folder: Path, seconds: float) -> Ending | None:
        if seconds < self._next_look:
            return None
        self._next_look = seconds + _ASK_EVERY_SECONDS
        peaks = peaks_in(folder)
        if ending := self.judge(peaks, lines_of_work(output_of(folder)), seconds):
            return ending  # with no question pending, whose answer SIGTERM would interrupt
        for pid in (peak.pid for peak in peaks if peak.pid and peak.pid > 1):
            with contextlib.suppress(OSError, OverflowError):
                os.kill(pid, signal.SIGURG)  # gpuwhy.inside.resizing answers; any other process ignores it
        return None

    def judge(self, peaks: list[Peak], lines: int, seconds: float) -> Ending | None:
        goal, now = self._goal, furthest(peaks)
        is_moving = (now.work, now.steps, lines) != self._position
        if is_moving:
            self._position, self._moved = (now.work, now.steps, lines), seconds
        if now.peak_bytes > self._risen.peak_bytes * 1.01:
            self._risen, self._risen_at = now, seconds
        # A cache, or a leak, still grows until the job has done as much again without a new peak.
        is_settled = now.work >= 2 * self._risen.work or seconds >= max(_IF_SILENT * self._risen_at, goal.patience)
        if self._is_enough and now.peak_bytes:
            has_stepped = goal.probe_work == inf and now.steps >= _STEPS_TO_A_PEAK
            if (has_stepped or (now.work >= goal.probe_work and is_settled)) and self._is_enough(now.peak_bytes):
                return "measured"
        has_lasted = seconds >= goal.seconds * (1 if lines > goal.lines else _IF_SILENT)
        if is_moving and (now.steps >= goal.steps or now.work >= goal.work or has_lasted):
            self._past_since = min(self._past_since, seconds)
            if is_settled and seconds >= self._past_since + _LEAST_SECONDS_PAST:
                return "past"
        return "silent" if seconds - self._moved > goal.patience else None
