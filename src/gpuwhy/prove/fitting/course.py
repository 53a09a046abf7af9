"""The course of the search: at most five runs, each with the changes that the last one calls for."""

import contextlib
from collections.abc import Callable
from typing import Literal, NamedTuple

from gpuwhy.cures.command_line import Unspellable
from gpuwhy.model.sizes import Peak
from gpuwhy.model.units import show_size
from gpuwhy.prove.bench import Bench
from gpuwhy.prove.fitting.alteration import Alteration
from gpuwhy.prove.fitting.knobs import Knob, Values
from gpuwhy.prove.fitting.leaner import Switch
from gpuwhy.prove.fitting.pacing import Goal, Pace, furthest, goal_of, peaks_in
from gpuwhy.prove.fitting.remedies import Remedies, Remedy, Resize
from gpuwhy.prove.fitting.search import Run, Search
from gpuwhy.prove.fitting.shortage import Shortage, shortage_of
from gpuwhy.prove.job import Job
from gpuwhy.prove.recurrence import Recurrence
from gpuwhy.prove.trial import Trial

MOST_RUNS = 5
_AS_HIGH = 0.9  # of a cure's peak: an unchanged job that stays below it has skipped the work

Verdict = Literal["fits", "measured", "short", "unreached", "different", "cpu", "idle", "skipped", "silent"]
_WORDS: dict[Verdict, str] = {
    "fits": "passed",
    "measured": "ended once its peak was known",
    "short": "ran out of memory",
    "unreached": "failed just as before",
    "different": "failed differently",
    "cpu": "ran on the CPU",
    "idle": "finished without a step of the optimizer",
    "skipped": "finished without the work that failed, as if it had resumed after it",
    "silent": "stopped making progress, and may have hung",
}


class Attempt(NamedTuple):
    alteration: Alteration
    why: str
    trial: Trial
    verdict: Verdict
    peak: int
    steps: int
    shortage: Shortage | None

    @property
    def outcome(self) -> str:
        if self.verdict == "fits":
            return "passed" if self.trial.ending == "finished" else "passed (ended well past the failure)"
        return _WORDS[self.verdict]

    @property
    def seen(self) -> str:
        if self.trial.failure and not self.shortage:
            return str(self.trial.failure)
        if self.shortage:
            ledger = self.shortage.ledger
            return f"it held {show_size(ledger.allocated_bytes)} and wanted {show_size(ledger.wanted_bytes)} more"
        steps = f" in {self.steps} step{'s' * (self.steps > 1)}" if self.steps else ""
        return f"its peak was {show_size(self.peak)}{steps}" if self.peak else "its peak is not known"


class Course:
    def __init__(self, job: Job, bench: Bench, first: Shortage, recurrence: Recurrence) -> None:
        self.job, self.first, self._bench, self.recurrence = job, first, bench, recurrence
        self.recheck: Attempt | None = None  # the unchanged job's latest run
        self.attempts: list[Attempt] = []
        self.cure: Attempt | None = None
        self._remedies = Remedies(job, first)
        self._shortage = first  # the one to cure now
        self._kept: Values = {}  # the changes that led from the first to that one
        self._tried: set[tuple[Knob, str]] = set()

    @property
    def untried(self) -> list[Remedy]:
        remedies = self._remedies.against(self._shortage, self._kept)
        return list({self._key(each): each for each in remedies if self._key(each) not in self._tried}.values())

    def _key(self, remedy: Remedy) -> tuple[Knob, str]:
        """A batch that training has settled may have to be lower still for the evaluation."""
        return (remedy.knob, "") if isinstance(remedy, Switch) else (remedy.knobs[0], self._shortage.side)

    @property
    def _runs_left(self) -> int:
        """For the search. One is kept for the recheck, unless a run has been short of memory again."""
        if self.recurrence.control.outcomes["passed"]:
            return 0  # no pass could be told from luck
        is_kept = not (self.recheck or any(each.shortage or each.verdict == "short" for each in self.attempts))
        return MOST_RUNS - self._bench.runs - is_kept

    def _credit(self, passed: Attempt) -> None:
        """The first pass may only mean that the job has stopped failing, so the unchanged job is run again."""
        self.cure, control = passed, self.recurrence.control
        while self._bench.runs < MOST_RUNS and (self.recheck is None or self.recurrence.is_in_doubt):
            self.recheck = again = self._attempt(Alteration(self.job, {}), "", goal_of(self.first, 1, 1), passed.peak)
            if again.verdict == "fits":
                self.cure = None
            elif again.verdict != "short":
                return  # which says nothing either way
            self.recurrence.note(control, "passed" if again.verdict == "fits" else "same", again.trial)

    def conduct(self) -> None:
        while not self.cure and self._runs_left > 0 and (remedies := self.untried):
            self._tried.add(self._key(remedies[0]))
            switches = [each for each in remedies if isinstance(each, Switch)]
            with contextlib.suppress(Unspellable):
                if isinstance(remedies[0], Resize):
                    self._resize(remedies[0])
                else:
                    self._switch(switches[:1] if self._runs_left > 1 else switches)

    def _switch(self, switches: list[Switch]) -> None:
        self._tried.update(map(self._key, switches))
        attempt = self._run(dict(switches), "", goal_of(self._shortage, 1, 1))
        if attempt.verdict == "fits":
            self._credit(attempt)
        elif attempt.verdict == "short":  # it may be one of two that are needed
            self._go_on_from(attempt)

    def _resize(self, resize: Resize) -> None:
        search, start = resize.search, self._shortage
        short: Attempt | None = None
        while choice := search.next(self._runs_left):
            goal = goal_of(start, *resize.stretch(choice.size))
            is_enough = self._calls_for_another(search, choice.size) if choice.is_probe else None
            attempt = self._run(resize.values(choice.size), choice.why, goal, is_enough)
            verdict, has_worked = attempt.verdict, any(run.outcome != "failed" for run in search.runs)
            if verdict == "fits":
                self._credit(attempt)
                search = search.after(Run(choice.size, "confirmed", attempt.peak))
            elif verdict == "measured":
                search = search.after(Run(choice.size, "measured", attempt.peak))
            # On a full card, cuDNN and cuBLAS fail in words of their own.
            elif verdict == "short" or (has_worked and verdict in ("different", "unreached")):
                short = attempt if attempt.shortage else short
                if not self.cure and attempt.shortage and _needs_another_remedy(attempt.shortage, start):
                    break
                search = search.after(Run(choice.size, "failed"))
            elif not self.cure and verdict in ("different", "idle") and (plain := resize.without_accumulation()):
                # Lightning refuses it for some modules, and a short job may never come to a step with it.
                resize, search = plain, plain.search._replace(runs=search.runs)
            else:
                return
        if short and not self.cure:
            self._go_on_from(short)
            if self._shortage.side == start.side:  # the other batches were only guesses at which one this is
                batches = (each for each in self.untried if isinstance(each, Resize) and each.search.power == 1)
                self._tried.update(map(self._key, batches))

    def _calls_for_another(self, search: Search, size: int) -> Callable[[int], bool]:
        def is_enough(peak: int) -> bool:
            choice = search.after(Run(size, "measured", peak)).next(self._runs_left)
            return choice is not None and choice.size > size and self._runs_left > 1

        return is_enough

    def _go_on_from(self, attempt: Attempt) -> None:
        self._kept, self._shortage = attempt.alteration.values, attempt.shortage or self._shortage

    def _run(self, values: Values, why: str, goal: Goal, is_enough: Callable[[int], bool] | None = None) -> Attempt:
        self.attempts.append(self._attempt(Alteration(self.job, self._kept | values), why, goal, 0, is_enough))
        return self.attempts[-1]

    def _attempt(
        self,
        alteration: Alteration,
        why: str,
        goal: Goal,
        least_peak: int,
        is_enough: Callable[[int], bool] | None = None,
    ) -> Attempt:
        made: list[Attempt] = []

        def describe(trial: Trial) -> str:
            reached, shortage = furthest(peaks_in(trial.folder)), shortage_of(trial)
            verdict = self._verdict(alteration, trial, reached, shortage)
            if verdict == "fits" and reached.peak_bytes < least_peak * _AS_HIGH:
                verdict = "skipped"
            made.append(Attempt(alteration, why, trial, verdict, reached.peak_bytes, reached.steps, shortage))
            return f"{made[0].outcome}; {made[0].seen}"

        self._bench.run(alteration.job, alteration.change, None, describe, pace=Pace(goal, is_enough))
        return made[0]

    def _verdict(self, alteration: Alteration, trial: Trial, reached: Peak, shortage: Shortage | None) -> Verdict:
        before, control = self._shortage, self.first.trial
        if trial.failure and not (shortage or (trial.incident and trial.incident.clue("gpu_oom"))):
            return "different"
        if trial.failure:
            is_resized = any(knob.number and self._kept.get(knob) != new for knob, new in alteration.values.items())
            return "unreached" if is_resized and shortage and shortage.is_like(before) else "short"
        if alteration.files - set(reached.edited):
            return "unreached"
        if trial.ending == "silent":
            return "silent"
        should_have_a_peak = before.ledger.census.allocated_ever_bytes or (control.used and not trial.used)
        if (trial.fell_back and not control.fell_back) or (should_have_a_peak and not reached.peak_bytes):
            return "cpu"
        if before.takes_steps and before.side == "training" and not reached.steps:
            # It has too few batches to accumulate, or has resumed from the end of an earlier run.
            accumulates = any(knob.role == "accumulation" for knob in alteration.values)
            if accumulates or reached.peak_bytes <= before.ledger.fixed_bytes:
                return "idle"
        return "measured" if trial.ending == "measured" else "fits"


def _needs_another_remedy(now: Shortage, start: Shortage) -> bool:
    """The run got further, and met what a smaller size of this kind does not cure."""
    return now.side != start.side or now.is_before_any_batch or now.is_leak or now.gathers_predictions
