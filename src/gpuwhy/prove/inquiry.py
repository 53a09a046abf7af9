"""The course of a proof: the control, one change a run, and the confirmation of a cure."""

from gpuwhy.causes.registry import CAUSES
from gpuwhy.host.gpus import Gpu
from gpuwhy.host.visibility import visible_gpus
from gpuwhy.model.errors import UserError
from gpuwhy.model.facts import Assessment
from gpuwhy.model.findings import Unchecked
from gpuwhy.prove.bench import Bench, OutOfBudget, Point
from gpuwhy.prove.case import STRAY, Case, Reading
from gpuwhy.prove.experiment import Experiment
from gpuwhy.prove.failure import Failure
from gpuwhy.prove.fitting.course import Course
from gpuwhy.prove.fitting.shortage import Shortage, own_shortage
from gpuwhy.prove.job import Job
from gpuwhy.prove.passing_changes import awaits_a_look, hides_a_stray_write, sole_cause
from gpuwhy.prove.planning import plan
from gpuwhy.prove.recurrence import PATIENCE, Recurrence
from gpuwhy.prove.spoilt_loss import UntilSpoilt
from gpuwhy.prove.tally import MOST_PAIRS, WORDS, Outcome, Tally
from gpuwhy.prove.trial import Trial

ATTEMPTS = 4  # to see a failure that comes only sometimes


class Inquiry:
    def __init__(self, job: Job, bench: Bench, failure: Failure | None = None, earlier: Trial | None = None) -> None:
        """`failure` is the one to reproduce, or else the control's first. `earlier` is a run that showed it."""
        self.job, self.bench, self.failure = job, bench, failure
        self.recurrence = Recurrence()
        self.control = self.recurrence.control
        self.tallies: dict[object, Tally] = {}
        self.case: Case | None = None
        self.fitting: Course | None = None  # in place of the tallies, where the ledger has measured the cause
        self.other_failure: Failure | None = None
        self.stopped: str | None = None  # why it ended before it was done
        self.unchecked: list[Unchecked] = []
        self._earlier = earlier
        is_timed = earlier and earlier.seconds and not (failure and failure.is_a_spoilt_loss)  # which it outlived
        self._point = Point(earlier.seconds, earlier.lines_before_failure) if earlier and is_timed else None
        self._own_cards: list[Gpu] = []
        self._last: Tally | None = None
        self._has_rechecked = False

    def conduct(self) -> None:
        self._reserve(self._earlier)
        try:
            shortage = own_shortage(self._earlier) if self._earlier else None
            if control := (shortage.trial if shortage else self._reproduce()):
                self.case = Case(self.job, self.bench.cards, control, self.failure)
                self._rule_out()
                self._reserve(control)
                if shortage := shortage or own_shortage(control):
                    self._fit(shortage)
                else:
                    self._explore(self.case)
        except OutOfBudget:
            self.stopped = "the budget ran out"
        except KeyboardInterrupt:
            self.stopped = "it was interrupted"
        except UserError as error:
            if not self.bench.runs:
                raise
            self.stopped = str(error)

    def _reserve(self, seen: Trial | None) -> None:
        """A job that `run` reserved GPUs for must have them again. Any other takes its cards as they are, as it did."""
        cards, record = self.bench.cards, self.job.record
        visible = visible_gpus(cards.snapshot, self.job.variables)
        if record and record.gpus_requested:
            for gpu in visible:
                if not cards.hold(gpu, record.min_free_bytes, self.job.variables):
                    raise UserError(f"the job needs the GPUs that it had, and {cards.obstacles[gpu.uuid]}")
            self._own_cards = visible
        else:
            used = [gpu for gpu in cards.snapshot.gpus if seen and gpu.position in seen.used and not gpu.instances]
            self._own_cards = [gpu for gpu in used or visible if cards.hold(gpu, variables=self.job.variables)]
        cards.keep_only(self._own_cards)

    def _reproduce(self) -> Trial | None:
        for _ in range(ATTEMPTS):
            trial, outcome = self._run(self.control)
            if outcome == "same" and trial.incident:
                return trial
            if self.control.outcomes["different"] == 2:
                break
        return None

    def _fit(self, shortage: Shortage) -> None:
        self.fitting = Course(self.job, self.bench, shortage, self.recurrence)
        self.fitting.conduct()

    def _rule_out(self) -> None:
        if self.case:
            self.case.disprove(self.recurrence.contradicted(CAUSES))

    def _explore(self, case: Case) -> None:
        while not self._has_waited_in_vain:
            cures = [tally for tally in self.tallies.values() if tally.always_passed]
            cures = [tally for tally in cures if not hides_a_stray_write(case, tally.experiment)]
            decisive = [tally for tally in cures if sole_cause(case, tally.experiment)]
            if any(tally.confirmed for tally in decisive):
                return
            experiments, self.unchecked = plan(case, self.tallies)
            if case.proven and cures:  # only the command that works was missing
                experiments = [each for each in experiments if not each.cures or case.proven not in each.causes]
            if any(awaits_a_look(case, tally.experiment) for tally in cures):
                experiments.sort(key=lambda each: STRAY not in each.causes)
            # A cure that fits several causes waits: a sharper one may be found, for which the budget is better spent.
            waiting = decisive or ([] if experiments or any(tally.confirmed for tally in cures) else cures[::-1])
            if unconfirmed := [tally for tally in waiting if not tally.pairs]:
                self._confirm(unconfirmed[0])
            elif experiments:
                self._try(case, experiments[0])
            else:
                return

    @property
    def _has_waited_in_vain(self) -> bool:
        return self.recurrence.is_in_doubt and self.recurrence.streak >= PATIENCE

    def _try(self, case: Case, experiment: Experiment) -> None:
        cards = self.bench.cards
        if not all(cards.hold(cards.at(position)) for position in experiment.change.gpus):
            return  # that card no longer counts as idle, so the next plan is another
        tally = self.tallies[experiment.change.key] = Tally(experiment)
        for _ in range(1 if experiment.cures else ATTEMPTS):
            trial, outcome = self._run(tally)
            reading = experiment.read(case, trial) if experiment.read and outcome != "unreached" else None
            tally.showed = (reading or _plain_reading(case, experiment, trial, outcome)).showed
            if trial.failure is None and not experiment.leaves_the_gpu:
                self._recheck(tally)
            if reading or outcome != "passed" or not self.recurrence.is_flaky or self._has_waited_in_vain:
                break
        if outcome in ("passed", "different"):
            case.helped.add(experiment.change.label)
        case.learn(reading or _plain_reading(case, experiment, trial, outcome), trial)
        self._release_spare_cards()

    def _recheck(self, passed: Tally) -> None:
        """The first pass may only mean that the job has stopped failing. If so, every other change would pass too."""
        if self._has_rechecked or self.recurrence.comes_and_goes:
            return
        self._has_rechecked = True
        passed.recheck = self._run(self.control)[1]
        self._await_the_failure()

    def _await_the_failure(self) -> None:
        while self.recurrence.is_in_doubt and not self._has_waited_in_vain:
            self._run(self.control)

    def _confirm(self, cure: Tally) -> None:
        # Two passes in a row expose a job that fails on every other run, which alternation alone would flatter.
        if self._last is not cure and self._run(cure)[1] == "passed" and cure.recheck:
            cure.pairs, cure.control_failures = 1, int(cure.recheck == "same")
        while cure.always_passed and cure.pairs < MOST_PAIRS and not (cure.confirmed or self._has_waited_in_vain):
            if self._run(cure)[1] == "passed":
                cure.control_failures += self._run(self.control)[1] == "same"
                cure.pairs += 1
                cure.confirmed = cure.is_beyond_chance(self.recurrence.is_flaky)
                self._await_the_failure()
            if cure.pairs > 2 * ATTEMPTS and self.recurrence.streak >= cure.pairs - 1:
                raise UserError("the control has stopped failing")
        if cure.outcomes["same"]:
            cure.showed = "not a fix: it passed only by chance"
        elif not cure.always_passed:
            cure.showed = "not a fix: it did not pass every time"
        self._release_spare_cards()

    def _release_spare_cards(self) -> None:
        wanted = [gpu for each in self.tallies.values() if each.always_passed for gpu in each.experiment.change.gpus]
        self.bench.cards.keep_only([*self._own_cards, *map(self.bench.cards.at, wanted)])

    def _run(self, tally: Tally) -> tuple[Trial, Outcome]:
        experiment = tally.experiment
        is_after_a_nan = self.failure is not None and self.failure.is_a_spoilt_loss
        trial = self.bench.run(
            self.job,
            experiment.change,
            self._point,
            lambda run: self._describe(experiment, run),
            experiment.slowdown,
            UntilSpoilt() if is_after_a_nan else None,
            nan_fails=is_after_a_nan or self.failure is None,
        )
        outcome = self._outcome(experiment, trial)
        self.recurrence.note(tally, outcome, trial)
        self._rule_out()
        self._last = tally
        if outcome == "passed":
            tally.ended_early |= trial.ending != "finished"
            tally.doubt = tally.doubt or self._doubt(trial)
        if tally is self.control:
            self._note_control(trial, outcome)
        return trial, outcome

    def _note_control(self, trial: Trial, outcome: Outcome) -> None:
        if outcome == "same":
            self.failure = self.failure or trial.failure
            earlier = self._point or Point(0, 0)
            self._point = Point(max(earlier.seconds, trial.seconds), max(earlier.lines, trial.lines_before_failure))
        else:
            self.other_failure = trial.failure or self.other_failure

    def _outcome(self, experiment: Experiment, trial: Trial) -> Outcome:
        if (announcement := experiment.change.announcement) and announcement not in trial.output:
            return "unreached"
        if trial.failure:
            known = self.case.failure if self.case else self.failure
            return "same" if known is None or trial.failure.is_same(known) else "different"
        if not (self.case and experiment.cures):
            return "passed"
        control, watched = self.case.control, self.bench.cards.snapshot.failure is None
        expected = bool(control.used) or (watched and (control.loaded_cuda or trial.loaded_cuda))
        return "cpu" if (trial.fell_back and not control.fell_back) or (expected and not trial.used) else "passed"

    def _doubt(self, trial: Trial) -> str | None:
        if trial.ending == "silent":
            return "it was ended without having printed more than the control, so it may have hung"
        if self.case and not trial.used and (trial.loaded_cuda or self.case.control.loaded_cuda):
            return "NVML does not answer, so it may have run on the CPU"
        return None

    def _describe(self, experiment: Experiment, trial: Trial) -> str:
        outcome = self._outcome(experiment, trial)
        if trial.failure and (outcome == "different" or (outcome == "same" and self.failure is None)):
            return f"{'failed' if outcome == 'same' else WORDS[outcome]} ({trial.failure})"
        return "ended, well past the failure" if outcome == "passed" and trial.ending != "finished" else WORDS[outcome]


def _plain_reading(case: Case, experiment: Experiment, trial: Trial, outcome: Outcome) -> Reading:
    if outcome == "same":
        why = f"it failed in the same way with {experiment.change.label}"
        refuted = tuple(
            Assessment(cause, "contradicted", why) for cause in experiment.refutes if case.is_suspect(cause)
        )
        return Reading("not a fix" if experiment.cures else "nothing new", refuted)
    return Reading({
        "different": f"another failure, which is no fix: {trial.failure}",
        "cpu": "nothing: the job fell back to the CPU",
        "unreached": "nothing: the switch did not reach PyTorch",
        "passed": "nothing: a pass with this change is no fix",
    }[outcome])  # fmt: skip
