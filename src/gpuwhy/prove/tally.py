"""Counts the runs of one change, and says when its difference from the control is unlikely to be chance."""

from collections import Counter
from math import comb
from typing import Literal

from gpuwhy.prove.experiment import Experiment

# cpu: it passed, but not on a GPU. unreached: the change had no effect on the job.
Outcome = Literal["same", "different", "passed", "cpu", "unreached"]
PAIRS, MOST_PAIRS = 4, 60
# For a job that fails only sometimes. It is strict, since the counts are looked at after each pair of each change.
CHANCE = 0.001
WORDS: dict[Outcome, str] = {
    "same": "failed the same way",
    "passed": "passed",
    "different": "failed differently",
    "cpu": "ran on the CPU",
    "unreached": "was not changed",
}


def chance(pairs: int, control_failures: int) -> float:
    """That all these failures would fall to the control if the change did nothing: Fisher's exact test, one-sided."""
    return comb(pairs, control_failures) / comb(2 * pairs, control_failures)


class Tally:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.outcomes: Counter[Outcome] = Counter()
        self.showed = ""
        self.pairs = self.control_failures = 0  # of fresh runs: the pass that drew attention to it does not count
        self.recheck: Outcome | None = None  # of the control that followed its first pass
        self.confirmed = False
        self.doubt: str | None = None  # why its passes may not be what they seem
        self.ended_early = False

    @property
    def runs(self) -> int:
        return self.outcomes.total()

    @property
    def always_passed(self) -> bool:
        return self.experiment.cures and set(self.outcomes) == {"passed"}

    def is_beyond_chance(self, flaky: bool) -> bool:
        if not self.always_passed or self.pairs < PAIRS:
            return False
        return chance(self.pairs, self.control_failures) <= CHANCE if flaky else self.control_failures == self.pairs

    def counts(self) -> str:
        odds = chance(self.pairs, self.control_failures)
        return (
            f"in {self.pairs} alternating pair{'s' * (self.pairs != 1)}, the control failed {self.control_failures} "
            f"of {self.pairs} and this none (p = {odds:.2g})"
        )

    def outcome(self) -> str:
        parts = [
            words if self.runs == 1 else f"{words} {self.outcomes[outcome]} of {self.runs}"
            for outcome, words in WORDS.items()
            if self.outcomes[outcome]
        ]
        return "; ".join(parts) + (" (ended well past the failure)" if self.ended_early else "")
