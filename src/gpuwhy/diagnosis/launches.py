"""Where, in one log, a launch or a post that failed is over and the next begins."""

import re
from collections.abc import Sequence
from itertools import dropwhile

from gpuwhy.diagnosis.fates import SAY_NOTHING, Item, Seen, goes_on, weigh
from gpuwhy.diagnosis.unserved import failing_symptoms
from gpuwhy.model.event_types import SCHEDULERS, Event, Output
from gpuwhy.model.facts import Fact, Fault
from gpuwhy.model.symptoms import traits

_REQUEUED = r"DUE TO (?:PREEMPTION|JOB REQUEUE|NODE FAILURE)"


def without_earlier_attempts(facts: Sequence[Fact]) -> Sequence[Fact]:
    """Where the scheduler says that the job completed, a requeueing ended an earlier attempt, as did the errors
    around it."""
    completions = [it.source for it in facts if isinstance(it, Event) and it.status == 0 and it.emitter in SCHEDULERS]
    stops = {
        fact.source.source: fact.source.line or 0
        for fact in (facts if completions else ())
        if isinstance(fact, Fault) and re.search(_REQUEUED, fact.source.text)
    }
    stops = {
        name: line
        for name, line in stops.items()
        if any(each.source != name or (each.line or 0) > line for each in completions)
    }

    def is_of_an_earlier_attempt(fact: Fact) -> bool:
        if not isinstance(fact, Fault) or (line := stops.get(fact.source.source)) is None:
            return False
        return (fact.source.line or 0) <= line or bool(traits(fact.symptom).echo)

    return [fact for fact in facts if not is_of_an_earlier_attempt(fact)] if stops else facts


def cuts(items: list[tuple[int, Item]]) -> list[tuple[int, bool]]:
    """The place of each later launch's first fact, and whether it is a post's."""
    after = [item for _, item in dropwhile(lambda each: not isinstance(each[1], Fault), items)]
    faults = [item for item in after if isinstance(item, Fault)]
    alone = not any(fault.rank is not None or fault.event.emitter == "launcher" for fault in faults)
    if not (alone and faults[1:]) and all(isinstance(item, Fault) or not _may_start(item) for item in after):
        return []
    fates = {seen.order: seen for seen in weigh(items)}
    lives_on = bool(failing_symptoms(item for _, item in items))  # a server, whose workers die and are replaced
    found: list[tuple[int, bool]] = []
    death: Seen | None = None  # the last event of a launch that has failed
    start: tuple[int, bool] | None = None  # of what may be the next launch
    for order, item in items:
        if isinstance(item, Fault):
            if death and alone and not lives_on and _dies_again(death.fault, item):
                start = start or (death.order + 1, False)
            if start and item.weight in ("fatal", "error") and _is_news(item):
                found.append(start)
                death = start = None
            is_bare_heading = item.symptom == "child_failed" and item.event.emitter == "python" and not item.frames
            if (item.weight == "fatal" and not is_bare_heading) or (item.frames and fates[order].fate == "ended"):
                death = fates[order]
        elif death:
            if isinstance(item, Event) and item.form == "post" and not (start and start[1]):
                start = order, True
            elif isinstance(item, Event) and item.form == "launch":
                start = start or (death.order + 1, False)
            if death.fate == "outlived" and goes_on(item) and (start or not lives_on):
                found.append(start or (death.order + 1, False))
                death = start = None
    return found


def _dies_again(first: Fault, second: Fault) -> bool:
    """A process dies once, so one script that dies twice was launched twice. Two scripts are steps of one job."""
    are_deaths = first.event.form == second.event.form == "uncaught" and first.event is not second.event
    same_script = bool(first.frames) and [each.file for each in second.frames[:1]] == [first.frames[0].file]
    is_a_worker = traits(first.symptom).sticky or any("multiprocessing" in frame.file for frame in first.frames[:2])
    return are_deaths and same_script and not (second.event.chained or is_a_worker)


def _is_news(fault: Fault) -> bool:
    return not traits(fault.symptom).echo and (fault.weight == "fatal" or fault.symptom not in SAY_NOTHING)


def _may_start(item: Event | Output) -> bool:
    return goes_on(item) or (isinstance(item, Event) and item.form == "post")


def between(facts: list[Fact], spans: dict[str, tuple[int, int]], alone: bool = False) -> list[Fact]:
    """If `alone`, without the events of other files: they are the last launch's."""
    kept = []
    for order, fact in enumerate(facts):
        span = spans.get(_file_of(fact) or "")
        if span[0] <= order < span[1] if span else not (alone and isinstance(fact, Item)):
            kept.append(fact)
    return kept


def _file_of(fact: Fact) -> str | None:
    return getattr(getattr(fact, "source", None), "source", None)
