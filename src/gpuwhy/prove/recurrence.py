"""Whether the failure comes every time, sometimes or no more, and which causes that rules out."""

from collections.abc import Iterable, Iterator

from gpuwhy.causes.registry import CAUSES
from gpuwhy.model.facts import Assessment
from gpuwhy.prove.experiment import Experiment
from gpuwhy.prove.tally import Outcome, Tally
from gpuwhy.prove.trial import CONTROL, Trial

# Controls in a row without the failure, once a rerun has shown it. A fault of one run in three is missed in 9%.
PATIENCE = 6
SOMETIMES, CEASED = "the job fails only sometimes", "the failure does not reproduce"


class Recurrence:
    def __init__(self) -> None:
        self.control = Tally(Experiment(CONTROL, (), cures=False))
        self.is_flaky = False  # one command has ended in two ways
        self.streak = 0  # of the latest controls that did not show the failure
        self._has_passed = False  # a command that has also failed
        self.comes_and_goes = False  # the failure came back, after a control without it

    def note(self, tally: Tally, outcome: Outcome, trial: Trial) -> None:
        tally.outcomes[outcome] += 1
        is_control = tally is self.control
        if outcome == "same":
            self.comes_and_goes |= self.streak > 0
            self.streak = 0
        elif is_control:
            self.streak += 1
        # A core dump changes nothing until a kernel faults.
        is_unchanged = is_control or tally.experiment.change.dump or outcome == "unreached"
        passed_unchanged = is_unchanged and trial.failure is None and not trial.fell_back
        passed_by_chance = not is_unchanged and {"same", "passed"} <= tally.outcomes.keys()
        self._has_passed |= passed_unchanged or passed_by_chance
        self.is_flaky |= self._has_passed or self.streak > 0

    @property
    def is_in_doubt(self) -> bool:
        """The control has not shown the failure of late, and the failure has never been seen to come back."""
        return self.streak > 0 and not self.comes_and_goes

    @property
    def has_ceased(self) -> bool:
        """Where the runs were cut short, as many controls without the failure as with it must do."""
        return self.is_in_doubt and self.streak >= min(self.control.outcomes["same"], PATIENCE)

    def contradicted(self, causes: Iterable[str]) -> Iterator[Assessment]:
        if self._has_passed:
            why = "it would fail every run that makes the same calls, and the same command has also passed"
            yield from (Assessment(cause, "contradicted", why) for cause in causes if CAUSES[cause].fails_every_time)

    def remark(self) -> str | None:
        """For a failure that does not come every time."""
        failures, runs = self.control.outcomes["same"], self.control.runs
        if not self.has_ceased:
            counts = f": unchanged, it failed in this way in {failures} of {runs} reruns" if failures < runs else ""
            return f"{SOMETIMES}{counts}" if self.is_flaky else None
        if self.control.outcomes["different"]:
            return None
        passes = "its last run" if self.streak == 1 else f"{self.streak} runs in a row"
        odds = f"{(2 / 3) ** self.streak:.0%}"
        return f"the unchanged job passed {passes}; one that fails one run in three does so {odds} of the time"
