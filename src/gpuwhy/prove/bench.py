"""Runs the job within the budget, and ends each run once it has told what it can."""

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gpuwhy.host import holders
from gpuwhy.host.task_place import plain_name
from gpuwhy.host.visibility import visible_gpus
from gpuwhy.launch.rerun import Rerun
from gpuwhy.model.errors import UserError
from gpuwhy.model.units import MIB
from gpuwhy.prove.job import Job
from gpuwhy.prove.reserved_cards import Cards
from gpuwhy.prove.run_progress import Progress
from gpuwhy.prove.trial import Change, Ending, Trial, lines_of_work, output_of
from gpuwhy.record import store

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 5.0
_WELL_PAST, _LEAST_MARGIN_SECONDS = 3, 8.0
_MOST_EXTENSION = 4  # for a run that is still printing, and has not yet come as far as the control
_SMALLEST_CONTEXT = 64 * MIB

Pace = Callable[[Path, float], Ending | None]  # given a run's record and its seconds so far, says whether to end it


class OutOfBudget(Exception):
    pass


class Point(NamedTuple):
    """How far the job gets before it fails."""

    seconds: float
    lines: int

    def limit(self, slowdown: float) -> float:
        return max(self.seconds * _WELL_PAST, self.seconds + _LEAST_MARGIN_SECONDS) * slowdown


class Bench:
    def __init__(self, cards: Cards, budget_seconds: float) -> None:
        self.cards = cards
        self.runs = 0
        self.folder: Path | None = None  # of all the runs' records
        self._grace = min(_GRACE_SECONDS, budget_seconds / 10)
        self._deadline = time.monotonic() + budget_seconds - self._grace

    def __enter__(self) -> "Bench":
        return self

    def __exit__(self, *_: object) -> None:
        if self.folder:
            with contextlib.suppress(OSError):
                store.prune(str(self.folder))

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def run(
        self,
        job: Job,
        change: Change,
        point: Point | None,
        describe: Callable[[Trial], str],
        slowdown: float = 1,
        pace: Pace | None = None,
        nan_fails: bool = False,
    ) -> Trial:
        """Without a `point` or a `pace`, it runs until it ends. Raises OutOfBudget rather than start in vain."""
        if self.seconds_left <= (point.seconds if point and self.runs else 0):
            raise OutOfBudget
        self.runs += 1
        progress, start = Progress(self.runs, change.label, self.seconds_left), time.monotonic()
        # How far a run has come is read from its output, which Python would hold back.
        variables = {"PYTHONUNBUFFERED": "1", **job.environment(change.variables), **self.cards.variables}
        parent = self._home() / f"{self.runs:02}-{plain_name(change.label)[:40].strip('_')}"
        watch = _Watch(self.cards, variables)
        try:
            with Rerun([*change.wrapper, *job.words], variables, job.cwd, parent, change.dump, self._grace) as rerun:
                ending = self._follow(rerun, watch, point, slowdown, progress, pace)
                if rerun.folder is None and ending == "cut":
                    raise OutOfBudget
                if rerun.folder is None:
                    raise UserError(f"{(change.wrapper or job.words)[0]} could not be run, or its run not recorded")
                # It is read before it is ended, so that what SIGTERM makes it print is not taken for a failure.
                trial = Trial(rerun.folder, ending, watch.seen, nan_fails)
        finally:
            progress.clear()
        if trial.ending == "cut" and trial.failure is None:
            progress.finish("ended, as the budget ran out", time.monotonic() - start)
            raise OutOfBudget
        progress.finish(describe(trial), time.monotonic() - start)
        return trial

    def _follow(
        self, rerun: Rerun, watch: "_Watch", point: Point | None, slowdown: float, progress: Progress, pace: Pace | None
    ) -> Ending:
        limit = point.limit(slowdown) if point else float("inf")
        start = grew = time.monotonic()
        lines, next_look = 0, limit / 2
        while rerun.wait(_POLL_SECONDS) is None:
            now, folder = time.monotonic(), rerun.folder
            if self.seconds_left <= 0:
                return "cut"
            if folder is None:
                start = grew = now
                continue
            watch.look()
            progress.tick(now - start)
            if pace and (ending := pace(folder, now - start)):
                return ending
            if point and now - start >= next_look:
                earlier, lines = lines, lines_of_work(output_of(folder))
                grew = now if lines > earlier else grew
                next_look = now - start + 0.5
                # One that was slow to start may only just have come to the failing step.
                if lines > point.lines and earlier > point.lines and now - start >= limit:
                    return "past"
                if now - start >= limit and (now - grew >= limit / 2 or now - start >= limit * _MOST_EXTENSION):
                    return "silent"
        return "finished"

    def _home(self) -> Path:
        if self.folder is None:
            try:
                self.folder = Path(store.new_entry(["gpuwhy", "prove"], None))
            except OSError as error:
                raise UserError(
                    f"the runs cannot be recorded ({error}); set XDG_STATE_HOME to a folder of yours"
                ) from None
        return self.folder


class _Watch:
    """Looks for the job on the GPUs. The record's own samples are too far apart to be sure of seeing a short one."""

    def __init__(self, cards: Cards, variables: dict[str, str]) -> None:
        self.seen: frozenset[int] = frozenset()
        self._nvml, self._job = cards.nvml, holders.Job(os.getpid())
        self._visible = {gpu.position for gpu in visible_gpus(cards.snapshot, variables)}
        self._before = self._anonymous() if self._visible else {}
        self._next = 0.0

    def look(self) -> None:
        if self._visible and time.monotonic() >= self._next:
            now = self._anonymous()
            self.seen |= {
                gpu for gpu in self._visible if now.get(gpu, 0) > self._before.get(gpu, 0) + _SMALLEST_CONTEXT
            }
            self._next = time.monotonic() + (2 if self.seen else 0)

    def _anonymous(self) -> dict[int, int]:
        """Notes the job's own processes, and returns the memory of those that cannot be identified, as in WSL."""
        uses = self._job.uses(self._nvml.snapshot(detail=False))
        self.seen |= {use.gpu for use in uses if any(held.descendant for held in use.holders)}
        return {
            use.gpu: sum(held.used_bytes or 0 for held in use.holders if held.relation == "unknown") for use in uses
        }
