"""What a cause is: an id, an explanation, a look at the facts and a test. Its cures are in `knowledge/cures/`."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from gpuwhy.diagnosis.incident import Incident
from gpuwhy.model.facts import Assessment, Support
from gpuwhy.model.findings import Action, Evidence, ReportWarning, Step, Unchecked, Where
from gpuwhy.model.symptoms import Symptom

if TYPE_CHECKING:  # kept out of `explain`'s start-up, as in model/inspected.py
    from gpuwhy.diagnosis.readiness import Readiness
    from gpuwhy.model.installed import ProbeFailure
else:
    Readiness = ProbeFailure = object

# What a cause says before any job has run: it is there, it nearly is, or it could not be looked for.
Remark = Assessment | ReportWarning | Unchecked


class Answer(NamedTuple):
    """shown: the facts leave no room. supported: they point here. hinted: worth trying before its rivals."""

    support: Support
    summary: str = ""  # for a contradicted cause, why; the cause's title if empty
    evidence: tuple[Evidence, ...] = ()
    cure: str | None = None  # where what showed the cause has a cure of its own
    where: Where | None = None  # only the fields that it knows better than the traceback


UNKNOWN = Answer("unknown")


def answer(support: Support, summary: str, *facts: object) -> Answer:
    """An answer that cites facts; any that are None are passed over."""
    return Answer(support, summary, tuple(fact.source for fact in facts if fact is not None))  # type: ignore[attr-defined]


class Cause(NamedTuple):
    id: str
    title: str
    explanation: str
    test: Callable[[Incident], Step]  # the cheapest step that tells whether it is this, with no gpuwhy needed
    shown_by: tuple[Symptom, ...] = ()
    supported_by: tuple[Symptom, ...] = ()
    check: Callable[[Incident], Answer | None] | None = None  # None leaves the answer to the symptoms
    action: Action = "fix"
    inspect: Callable[[Readiness], Iterable[Remark]] | None = None  # how `check` finds it
    fails_every_time: bool = False  # it lies in what is installed or set, so a pass of the same command rules it out

    def assess(self, incident: Incident) -> Answer:
        if self.check and (checked := self.check(incident)):
            return checked
        if clue := incident.clue(*self.shown_by):
            return answer("supported" if clue.weight == "clue" else "shown", "", clue)
        if clue := incident.clue(*self.supported_by):
            return answer("hinted" if clue.weight == "clue" else "supported", "", clue)
        return UNKNOWN


def step(text: str, command: str | None = None) -> Callable[[Incident], Step]:
    return lambda _: Step(text, command)


def by_part(**judges: Callable[[Readiness, Any], Iterable[Remark]]) -> Callable[[Readiness], Iterable[Remark]]:
    """Each judge is named for a `readiness.Part`, and is given its subject."""
    return lambda here: judges[here.part](here, here.subject) if here.part in judges else ()


def blocker(
    summary: str,
    evidence: Iterable[Evidence],
    *fix: Step,
    test: Step | None = None,
    where: Where | None = None,
    action: Action | None = None,
) -> Assessment:
    """A reason why a job would fail: certain, unless a test could still clear it. The engine adds the cause's id."""
    return Assessment("", "supported" if test else "shown", summary, tuple(evidence), fix, test, where, True, action)


def suspicion(failure: ProbeFailure, why: str, *outcomes: str, test: Step | None = None) -> list[Assessment]:
    """A hint, if a probe ended in one of these ways with no error, and nothing narrows that down."""
    result = failure.result
    outcome = result.outcome if failure.card else "crashed"  # an import that hangs has not reached a GPU
    if not failure.silent or failure.twin or len(result.gpus) > 1 or outcome not in outcomes:
        return []
    other = Step("check a fresh environment with another version of it", "gpuwhy check --python OTHER/bin/python")
    if result.outcome == "hung":
        other = Step("give it longer: a busy host or a first compilation can be slow", "gpuwhy check --timeout 20m")
    where = failure.card.where if failure.card else None
    return [Assessment("", "hinted", f"{failure.summary}; {why}", (result.quote,), (), test or other, where)]
