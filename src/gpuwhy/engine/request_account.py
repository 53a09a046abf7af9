"""What the report says of a server's failed requests: how many, and from when to when."""

from gpuwhy.diagnosis.incident import Incident
from gpuwhy.diagnosis.unserved import DEAD_ENGINE, is_a_failure, unserved_in
from gpuwhy.model.event_types import Unserved
from gpuwhy.model.findings import Evidence, Finding
from gpuwhy.model.symptoms import traits

_MOST_OTHERS = 2


def with_count(finding: Finding, incident: Incident) -> Finding:
    own = _own(incident)
    if not own:
        return finding
    first, last = _ends(own)
    quoted = {each[:2]: each for each in (*finding.evidence, first.first, last.last)}
    return finding._replace(summary=f"{account_of(incident)}: {finding.summary}", evidence=tuple(quoted.values()))


def account_of(incident: Incident) -> str | None:
    own = _own(incident)
    if not own:
        return None
    logs = {each.first.source for each in own}
    first, last = _ends(own)
    times = sum(each.times for each in own)
    count = f"{'' if all(each.is_exact for each in own) else 'at least '}{times:,} times"
    start, end = _when(first.first_time, first.first), _when(last.last_time, last.last)
    if times == 1:
        return f"a request failed with this error at {start}"
    within = f" in {len(logs)} logs" if len(logs) > 1 else ""
    return f"requests failed with this error {count}{within}, from {start} to {end}"


def other_request_failures(incident: Incident) -> list[Incident]:
    """A server outlives each error, so it can have several that owe nothing to each other."""
    own = {each.symptom for each in _own(incident)}
    sums = sorted(unserved_in(incident.facts), key=lambda each: -each.times)
    sticky = [each for each in sums if traits(each.symptom).sticky]
    separate = (each for each in sums if not any(_echoes(each, earlier.first) for earlier in sticky))
    others = dict.fromkeys(each.symptom for each in separate if is_a_failure(each) and each.symptom not in own)
    outcome, found = incident.outcome, []
    for symptom in list(others)[:_MOST_OTHERS]:
        faults = [seen for seen in outcome.faults if seen.fault.symptom == symptom and seen.fate == "ended"]
        if faults:
            found.append(Incident(outcome._replace(faults=faults)))
    return found


def _own(incident: Incident) -> list[Unserved]:
    named = {incident.fault.symptom, incident.reported.symptom, DEAD_ENGINE}
    sums = unserved_in(incident.facts)
    is_sticky = traits(incident.symptom).sticky
    return [each for each in sums if each.symptom in named or (is_sticky and _echoes(each, incident.fault.source))]


def _ends(own: list[Unserved]) -> tuple[Unserved, Unserved]:
    """The one that began first, and the one that went on longest."""
    if len({each.first.source for each in own}) > 1:
        return min(own, key=lambda each: each.first_time or ""), max(own, key=lambda each: each.last_time or "")
    return min(own, key=lambda each: each.first.line or 0), max(own, key=lambda each: each.last.line or 0)


def _echoes(unserved: Unserved, sticky: Evidence) -> bool:
    """After a sticky error, every request fails with a status of its own."""
    known, first = traits(unserved.symptom), unserved.first
    return (
        first.source == sticky.source and (first.line or 0) > (sticky.line or 0) and bool(known.vague or known.sticky)
    )


def _when(time: str | None, source: Evidence) -> str:
    return time or f"line {source.line}"
