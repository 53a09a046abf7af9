"""What is known of the failure so far, and which causes are still suspected."""

from collections.abc import Iterable
from typing import NamedTuple

from gpuwhy.causes.registry import CAUSES
from gpuwhy.diagnosis.cause import UNKNOWN
from gpuwhy.diagnosis.incident import Incident, incident_of
from gpuwhy.diagnosis.ranker import is_at_least
from gpuwhy.engine.verdict import diagnose, ranking
from gpuwhy.model.facts import Assessment, Command, Fact, Look, Support
from gpuwhy.model.findings import Evidence, Report, Where
from gpuwhy.prove.failure import KERNEL_FAULTS, Failure
from gpuwhy.prove.job import Job
from gpuwhy.prove.reserved_cards import Cards
from gpuwhy.prove.trial import Trial
from gpuwhy.record.file_names import SIDE_LOGS

STRAY = "code.illegal_access"
_UNTELLING = ("ordinary_error", "unclear_error", "unknown_gpu_error", "child_failed", "crash")
# What reading alone can mistake a cause for, however sure it is. A framework's pool looks like the job's own
# tensors, and a stranger's library on the path fails to load its other parts, or lacks this GPU.
_TAKEN_FOR = {
    "memory.preallocated": ("memory.exhausted",),
    "stack.lib_mismatch": ("stack.lib_missing", "stack.extension", "stack.arch"),
}


class Reading(NamedTuple):
    """What one run showed."""

    showed: str
    assessments: tuple[Assessment, ...] = ()
    clearer: bool = False  # it is the control's failure, with more in its logs
    evidence: tuple[Evidence, ...] = ()
    where: Where | None = None  # only the fields that it settles
    measured: bool = False  # its record names the culprit, so that no other run can add anything
    looks: tuple[Look, ...] = ()  # what the hook saw in it, if the rest of its record is of no use
    clean_look: str | None = None  # the means by which it looked for a faulting kernel, and saw none
    disproves: tuple[Assessment, ...] = ()  # whatever the logs say, since the change was seen to reach the job


class Case:
    def __init__(self, job: Job, cards: Cards, control: Trial, sought: Failure | None = None) -> None:
        """`sought` is the failure that the control was to reproduce."""
        assert control.failure
        self.sought = sought or control.failure
        self.job, self.cards, self.control, self.failure = job, cards, control, control.failure
        self.assessments: dict[str, Assessment] = {}
        self._disproved: dict[str, Assessment] = {}  # by the runs, whatever the logs say
        self.evidence: list[Evidence] = []
        self.where = Where()
        self.clean_looks: set[str] = set()
        self.is_measured = False
        self._looks: list[Look] = []
        self.helped: set[str] = set()  # the labels of the changes after which it did not fail as before
        self._read(control.facts)
        if (control.folder / SIDE_LOGS / "cuda.log").exists() and self.failure.root not in KERNEL_FAULTS:
            self.clean_looks.add("the driver's log")

    def _read(self, facts: list[Fact]) -> None:
        self.facts = facts
        incident = incident_of(facts)
        assert incident
        self.incident: Incident = incident
        self.is_open = not incident.priors or incident.symptom in _UNTELLING  # the error itself excludes no cause
        twins = [cause for cause, others in _TAKEN_FOR.items() if incident.priors.keys() & others]
        self._also = list(CAUSES) if self.is_open else twins
        self.answers = {each.cause: each.answer for each in ranking(incident, also=self._also)}
        self.assessments = {  # what the logs now show by themselves needs no experiment's word
            cause: each
            for cause, each in self.assessments.items()
            if not all(
                is_at_least(self.answers.get(cause, UNKNOWN).support, least) for least in (each.support, "supported")
            )
        }
        self._rank()

    def _rank(self) -> None:
        ranked = ranking(self.incident, list(self.assessments.values()), self._also)
        self._weights = {each.cause: each.weight for each in ranked if each.cause in self.answers}
        self.proven = next((each.cause for each in self.report().findings[:1] if each.confidence == "certain"), None)

    def report(self, *more: Assessment) -> Report:
        """No cause that the runs disprove is among its findings, unless `more` shows it, as a confirmed cure does."""
        asked = {each.cause for each in ranking(self.incident, [*more, *self.assessments.values()])}
        disproved = [each for each in self._disproved.values() if each.cause in asked]
        assessments: dict[str, Assessment] = {}
        for each in (
            *(each for each in more if each.support == "shown"),
            *disproved,
            *more,
            *self.assessments.values(),
        ):
            assessments.setdefault(each.cause, each)
        report = diagnose([*self.facts, *self._looks, *assessments.values()])
        first = next(iter(report.findings), None)
        if disproved and first and first.confidence == "likely" and not self.points_at(first.cause, "supported"):
            # That its rivals have gone is no evidence for it.
            left = self.answers.get(first.cause, UNKNOWN)
            assessments.setdefault(first.cause, Assessment(first.cause, left.support, left.summary, left.evidence))
            return diagnose([*self.facts, *self._looks, *assessments.values()])
        return report

    def disprove(self, assessments: Iterable[Assessment]) -> None:
        """The experiments for these causes are still made: a cure that is confirmed outweighs this."""
        if new := {each.cause: each for each in assessments if each.cause not in self._disproved}:
            self._disproved |= new
            self._rank()

    def support(self, cause: str) -> Support:
        known = self._disproved.get(cause) or self.assessments.get(cause) or self.answers.get(cause)
        return known.support if known else "unknown"

    def is_suspect(self, cause: str) -> bool:
        return cause in self.answers and self.support(cause) != "contradicted"

    def points_at(self, cause: str, least: Support = "hinted") -> bool:
        return is_at_least(self.support(cause), least)

    def weight(self, cause: str) -> float:
        """The ranker's, or that of a cause that it can be taken for."""
        twins = _TAKEN_FOR.get(cause, ()) if self.is_suspect(cause) or cause in self._disproved else ()
        if self.proven:
            return self.proven in (cause, *twins)
        return max(self._weights.get(each, 0) for each in (cause, *twins))

    def has(self, framework: str) -> bool:
        """Whether the job's output or its installed packages name it."""
        named = {self.incident.framework, *(getattr(fact, "framework", None) for fact in self.facts)}
        return framework in named or any(name.startswith(framework) for name in self.control.record.packages)

    def learn(self, reading: Reading, trial: Trial) -> None:
        if reading.measured:
            self.is_measured, self.assessments, self.evidence, self.where = True, {}, [], Where()
        if reading.measured or (reading.clearer and not self.proven):
            commands = [fact for fact in self.facts if isinstance(fact, Command)]
            self._read([*commands, *(fact for fact in trial.facts if not isinstance(fact, Command))])
        self.disprove(reading.disproves)
        self._looks += reading.looks
        self.evidence += reading.evidence
        self.where = self.where.updated(reading.where)
        if reading.clean_look:
            self.clean_looks.add(reading.clean_look)
        for assessment in [*reading.assessments, *self._acquittal()]:
            # A change may have failed to reach the job, so its silence does not outweigh what the logs show.
            refutes = assessment.support == "contradicted"
            if not self.points_at(assessment.cause, "supported" if refutes else assessment.support):
                self.assessments[assessment.cause] = assessment
        self._rank()

    def _acquittal(self) -> list[Assessment]:
        """A write that lands in the job's own memory faults no kernel, and can cause any error that is not CUDA's."""
        if not self.is_suspect(STRAY):
            return []
        if "sanitizer" in self.clean_looks:
            return [
                Assessment(
                    STRAY, "contradicted", "it failed as before under compute-sanitizer, which saw no bad access"
                )
            ]
        if {"dump", "synchronous"} <= self.clean_looks and not self.is_open:
            return [
                Assessment(
                    STRAY, "contradicted", "no kernel faulted, with a core dump armed or with synchronous launches"
                )
            ]
        return []
