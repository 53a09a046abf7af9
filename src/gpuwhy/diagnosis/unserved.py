"""A server whose requests fail on the GPU has failed, though it lives."""

from collections.abc import Iterable

from gpuwhy.model.event_types import Event, Unserved
from gpuwhy.model.facts import Fact
from gpuwhy.model.symptoms import traits

FAILED_REQUESTS = 3  # one or two, among requests that succeed, are an input that was too large
DEAD_ENGINE = "child_failed"  # as the symptom of a request


def unserved_in(facts: Iterable[Fact]) -> list[Unserved]:
    """One sum for each symptom of each log, in the order in which they began."""
    parts: dict[tuple[str, str], list[Unserved]] = {}
    for fact in facts:
        if isinstance(fact, Event) and fact.unserved:
            parts.setdefault((fact.source.source, fact.unserved.symptom), []).append(fact.unserved)
    return [_sum(each) for each in parts.values()]


def _sum(parts: list[Unserved]) -> Unserved:
    """A long log's total stands for the few that were parsed."""
    seen = [each for each in parts if not each.is_total]
    total = next((each for each in parts if each.is_total), None)
    if total and total.times >= len(seen):
        latest = max([total, *seen[-1:]], key=lambda each: each.last.line or 0)
        is_exact = total.is_exact and latest is total
        return total._replace(last=latest.last, last_time=latest.last_time, is_exact=is_exact)
    return seen[0]._replace(times=len(seen), last=seen[-1].last, last_time=seen[-1].last_time)


def failing_symptoms(facts: Iterable[Fact]) -> set[str]:
    """Those for which the server of one log has failed."""
    sums = unserved_in(facts)
    if sum(each.times for each in sums) < FAILED_REQUESTS:
        return set()
    failing: set[str] = {each.symptom for each in sums if is_a_failure(each)}
    return failing if failing - {DEAD_ENGINE} else {each.symptom for each in sums}


def is_a_failure(unserved: Unserved) -> bool:
    return unserved.times >= FAILED_REQUESTS or traits(unserved.symptom).sticky > 0
