"""Which rank failed first, which were only its victims, and which said nothing."""

from collections import Counter

from gpuwhy.causes.incident import Incident
from gpuwhy.causes.standing import ECHOES
from gpuwhy.facts import Fault, Member, Task
from gpuwhy.findings import RankState

_WAITING = ("peer_lost", "collective_timeout", "stalled", "connect_failed", "nccl_system", "nccl_internal")
_LARGEST_WORLD = 200_000


def _known_ranks(incident: Incident) -> dict[int, str | None]:
    """The ranks that left a trace, with their hosts."""
    hosts: dict[int, str | None] = {}
    traces: list[Member | Task | Fault] = [*incident.all(Member), *(seen.fault for seen in incident.faults)]
    for trace in [*(incident.all(Task) if _tasks_are_ranks(incident) else ()), *traces]:
        if trace.rank is not None:
            hosts[trace.rank] = hosts.get(trace.rank) or trace.host
    return hosts


def _tasks_are_ranks(incident: Incident) -> bool:
    """Not so when each task is a launcher with ranks of its own."""
    return not any(seen.fault.local_rank is not None for seen in incident.faults)


def world_size(incident: Incident) -> int:
    sized: list[Member | Task] = [*incident.all(Member), *(incident.all(Task) if _tasks_are_ranks(incident) else ())]
    stated = max((each.world_size or 0 for each in sized), default=0)
    return min(max(stated, max(_known_ranks(incident), default=-1) + 1), _LARGEST_WORLD)


def _waiting_ranks(incident: Incident) -> set[int]:
    waits = (seen.fault for seen in incident.faults if seen.fault.symptom in _WAITING and seen.could_be_fatal)
    return {fault.rank for fault in waits if fault.rank is not None}


def silent_ranks(incident: Incident) -> list[int]:
    """The few that did not complain, when most did."""
    waiting, world = _waiting_ranks(incident), world_size(incident)
    silent = [rank for rank in range(world) if rank not in waiting]
    stated = any(member.world_size or member.source.line is None for member in incident.all(Member)) or incident.task
    if not waiting or len(silent) > len(waiting) or (len(waiting) < 2 and not stated):
        return []
    known = _known_ranks(incident)
    return sorted(silent, key=lambda rank: rank in known)


def odd_collective(incident: Incident) -> tuple[Fault, Fault] | None:
    """A rank that waited in another call than most did, and one of the majority."""
    calls: dict[int, Fault] = {}
    for seen in incident.faults:
        fault = seen.fault
        if fault.collective and fault.collective.sequence is not None and fault.rank is not None:
            known = calls.get(fault.rank)
            calls[fault.rank] = fault if known is None or (known.severity == "note" != fault.severity) else known
    timed_out = [fault for fault in calls.values() if fault.severity != "note"]
    if not timed_out or len(calls) < 2:
        return None

    def call(fault: Fault) -> tuple[object, ...]:
        assert fault.collective
        exact = fault.collective.operation in ("ALLREDUCE", "BROADCAST")  # others may differ in size by rank
        return fault.collective.sequence, fault.collective.operation, exact and fault.collective.elements

    usual = Counter(map(call, timed_out)).most_common(1)[0][0]
    majority = next(fault for fault in timed_out if call(fault) == usual)
    for fault in calls.values():
        assert fault.collective
        behind = fault.severity == "note" and fault.collective.operation == "idle"
        if behind or (fault.severity != "note" and call(fault) != usual):
            return fault, majority
    return None


def first_rank(incident: Incident) -> tuple[int | None, str | None]:
    """The rank that failed first or was missing, and its host."""
    fault, hosts = incident.fault, _known_ranks(incident)
    faults = [seen.fault for seen in incident.faults if not seen.survived]
    if incident.symptom in ("time_limit", "cancelled", "sigterm"):
        return None, fault.host if fault.library != "record" else None
    blamed = next((each.blamed_rank for each in faults if each.blamed_rank is not None), None)
    if incident.symptom in (*_WAITING, "collective_mismatch"):
        odd, silent = odd_collective(incident), silent_ranks(incident)
        rank = blamed if blamed is not None else odd[0].rank if odd else silent[0] if silent else None
        if rank is not None or incident.symptom in ("peer_lost", "collective_timeout", "stalled"):
            return rank, hosts.get(rank) if rank is not None else None
    rank = fault.rank
    if rank is None:  # the launcher's summary knows
        ends = [each for each in faults if each.library in ("launcher", "slurm") and each.symptom != "sigterm"]
        waiting = _waiting_ranks(incident)
        ranked = (each.rank for each in ends if each.rank is not None and each.rank not in waiting)
        local = (each.local_rank for each in (fault, *ends) if each.local_rank is not None and each.local_rank not in waiting)
        rank = next(ranked, next(local, None) if len({each.host for each in ends} - {None}) < 2 else None)
    return rank, fault.host or (hosts.get(rank) if rank is not None else None)


def rank_states(incident: Incident) -> tuple[RankState, ...]:
    world, hosts = world_size(incident), _known_ranks(incident)
    if world < 2:
        return ()
    first = first_rank(incident)[0]
    standing = [seen.fault for seen in incident.faults if seen.could_be_fatal and seen.fault.severity != "warning"]
    failed = {fault.rank for fault in standing if fault.symptom not in ECHOES and fault.symptom not in _WAITING}
    victims = {fault.rank for fault in standing}
    every_log = len(hosts) * 2 > world and (incident.task or any(each.source.line is None for each in incident.all(Member)))

    def state(rank: int) -> RankState:
        if rank not in hosts:
            return RankState(rank, None, "missing" if every_log or rank == first else "quiet")
        if rank == first:
            return RankState(rank, hosts[rank], "first")
        return RankState(rank, hosts[rank], "failed" if rank in failed else "victim" if rank in victims else "quiet")

    return tuple(map(state, range(world)))


def rank_notes(incident: Incident, states: tuple[RankState, ...]) -> list[str]:
    counts = Counter(state.state for state in states)
    waiting = _waiting_ranks(incident)
    victims = [state.rank for state in states if state.state == "victim"]
    lost = sum(rank in waiting for rank in victims)
    timed_out = incident.symptom in ("collective_timeout", "stalled")
    missing = [str(state.rank) for state in states if state.state == "missing"]
    notes = {
        f"{_ranks(lost)} {'waited for it until they timed out' if timed_out else 'then lost their peer'}": lost,
        f"{_ranks(len(victims) - lost)} {'was' if len(victims) - lost == 1 else 'were'} then ended": len(victims) - lost,
        f"{counts['failed']} other {'rank' if counts['failed'] == 1 else 'ranks'} also failed": counts["failed"] * counts["first"],
        f"no log from rank {', '.join(missing[:8])}{f' and {len(missing) - 8} more' if missing[8:] else ''}": len(missing),
    }
    return [note.replace("their", "its").replace("they", "it") if count == 1 else note for note, count in notes.items() if count]


def _ranks(count: int) -> str:
    return "1 rank" if count == 1 else f"{count} ranks"
