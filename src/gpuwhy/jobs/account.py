"""What a scheduler's own books say of one job."""

from typing import NamedTuple

from gpuwhy.model.event_types import Event
from gpuwhy.model.facts import Fact, observed
from gpuwhy.model.findings import Evidence
from gpuwhy.model.survey import Labels
from gpuwhy.model.symptoms import Symptom, symptom_of_exit


class Account(NamedTuple):
    labels: Labels
    source: Evidence
    status: int | None = None  # negative for a signal
    stopped: Symptom | None = None  # why the scheduler ended it
    state: str = ""  # in the scheduler's word
    other_id: str | None = None  # an array's task has a number of its own too

    @property
    def words(self) -> str:
        return f"{self.state}, status {self.status}" if self.status else self.state

    def ending(self) -> list[Fact]:
        """Empty for a job that still runs."""
        emitter, words = self.labels.scheduler or "slurm", self.words
        if self.stopped:
            return [observed(self.stopped, self.source, "stop", emitter, words=words)]
        event = Event("exit", self.source, emitter, message=self.source.text, status=self.status)
        if not self.status:
            return [] if self.status is None else [event]
        return [observed(symptom_of_exit(self.status), self.source, "exit", emitter, words=words)._replace(event=event)]
