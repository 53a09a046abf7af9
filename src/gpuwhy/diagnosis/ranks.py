"""Which rank failed first, which were only its victims, and which said nothing."""

from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING

from gpuwhy.diagnosis.incident import Incident, user_frame
from gpuwhy.diagnosis.node_list import expand
from gpuwhy.diagnosis.odd_call import Odd, by_timeouts, show_ranks
from gpuwhy.diagnosis.odd_stack import in_collective, odd_stack, of_ranks
from gpuwhy.diagnosis.recorded_tasks import Owners, is_launcher
from gpuwhy.model.collectives import RECORDER, Calls
from gpuwhy.model.facts import Device, Fault, Holder, Member, Stack, Task
from gpuwhy.model.findings import RankState, Where
from gpuwhy.model.symptoms import Symptom, traits

if TYPE_CHECKING:
    from gpuwhy.diagnosis.awaited_ranks import Awaited

HANGS: tuple[Symptom, ...] = ("collective_timeout", "stalled")
_WAITING = ("peer_lost", *HANGS, "connect_failed", "nccl_system", "nccl_internal")
_LARGEST_WORLD = 200_000


class Ranks:
    """One incident's ranks. Get it from `ranks_of`, which works each thing out once."""

    def __init__(self, incident: Incident) -> None:
        self._incident = incident
        self._faults = [seen.fault for seen in incident.faults if not seen.survived]
        self._owners = Owners(incident.all(Task))
        self.stacks = of_ranks(incident.all(Stack))

    @cached_property
    def _tasks(self) -> list[Task]:
        """The tasks that are ranks themselves: not so when each is a launcher with ranks of its own."""
        tasks = self._incident.all(Task)
        ranked: list[Fault | Stack] = [*self._faults, *self.stacks.values()] if tasks else []
        most = max((task.world_size or 0 for task in tasks), default=0)
        launchers = (
            any(fault.local_rank is not None for fault in self._faults)
            or any(map(is_launcher, tasks[:1]))
            or any(each.rank is not None and each.rank >= most for each in ranked)
        )
        return [] if launchers else tasks

    def _task_of(self, trace: Member | Task | Fault | Calls) -> Task | None:
        return self._owners.of(trace.source.source)

    @cached_property
    def _traces(self) -> list[Member | Task | Fault | Calls]:
        incident = self._incident
        faults = (seen.fault for seen in incident.faults if seen.fault.symptom != "stalled")
        return [*self._tasks, *incident.all(Member), *faults, *incident.all(Calls)]

    @cached_property
    def hosts(self) -> dict[int, str | None]:
        """The ranks that left a trace. A record knows its host better than a launcher does."""
        hosts: dict[int, str | None] = {}
        for trace in self._traces:
            if trace.rank is not None and not hosts.get(trace.rank):
                task = self._task_of(trace)
                hosts[trace.rank] = task.host if task else getattr(trace, "host", None)
        return hosts

    @cached_property
    def stated_size(self) -> int:
        sized: list[Member | Task] = [*self._incident.all(Member), *self._tasks]
        listed = (calls.world_size for calls in self._incident.all(Calls))
        return max([0, *(each.world_size or 0 for each in sized), *listed])

    @cached_property
    def world_size(self) -> int:
        return min(max(self.stated_size, max(self.hosts, default=-1) + 1), _LARGEST_WORLD)

    @cached_property
    def waiting(self) -> set[int]:
        waits = (seen.fault for seen in self._incident.faults if seen.fault.symptom in _WAITING and seen.could_be_fatal)
        ranks = {fault.rank for fault in waits if fault.rank is not None and fault.symptom != "stalled"}
        if self._incident.symptom == "stalled":
            ranks.update(each.rank for each in self._incident.all(Stack) if each.rank is not None and not each.helper)
        return ranks

    @cached_property
    def silent(self) -> list[int]:
        """The few that did not complain, when most did. Those that left no trace at all come first."""
        incident = self._incident
        if incident.symptom == "stalled" and not incident.all(Stack):
            return []  # the complaints only followed the kill
        silent = [rank for rank in range(self.world_size) if rank not in self.waiting]
        stated = (
            any(member.world_size or member.source.line is None for member in incident.all(Member)) or incident.task
        )
        if not self.waiting or len(silent) > len(self.waiting) or (len(self.waiting) < 2 and not stated):
            return []
        ended = {fault.rank for fault in self._faults if fault.symptom == "sigterm"}  # by the launcher, afterwards
        return sorted(silent, key=lambda rank: (rank in self.hosts, rank in ended))

    @cached_property
    def awaited(self) -> "Awaited":
        from gpuwhy.diagnosis.awaited_ranks import Awaited  # a log alone cannot spare the time to import these
        from gpuwhy.diagnosis.call_histories import histories_of

        logged = {fault.rank for fault in self._faults if fault.collective and fault.weight != "clue"}
        inside = {rank: in_collective(stack) for rank, stack in self.stacks.items()}
        return Awaited(histories_of(self._incident.all(Calls)), self.world_size, logged, inside)

    @cached_property
    def odd(self) -> Odd | None:
        """In a hang, the ranks that the others waited for."""
        if self._incident.symptom not in (*HANGS, "collective_mismatch"):
            return None
        recorded = self.awaited.culprits if self._incident.all(Calls) else None
        found = [recorded, by_timeouts(self._faults), odd_stack(self.stacks)]
        if self._incident.symptom != "stalled" and not self.stacks and not self.silent:
            # all timed out, and their tracebacks say where
            waits = (fault for fault in reversed(self._faults) if fault.symptom in _WAITING)
            traced = odd_stack(of_ranks(Stack(each.source, each.rank, each.host, each.frames) for each in waits))
            found.append(traced and traced._replace(support="supported"))  # they were not taken at one moment
        ranked = sorted(
            filter(None, found), key=lambda odd: (odd.support != "shown", odd.rank is None, odd.support == "hinted")
        )
        if not ranked:
            return None
        best = ranked[0]
        has_logs = any(fault.event.emitter != RECORDER for fault in self._faults)
        if recorded and recorded.ranks and (recorded.support != "hinted" or not has_logs):
            # Only the recorders can tell a rank that waits in another group from one that is at fault.
            best = recorded._replace(support=best.support) if best.rank in recorded.ranks else recorded
        elif self.silent and (best.support != "shown" or (self.stacks and best is found[2])):
            return None
        agreeing = dict.fromkeys(each for odd in (best, *ranked) if odd.rank == best.rank for each in odd.evidence)
        stack = self.stacks.get(-1 if best.rank is None else best.rank)
        return best._replace(evidence=tuple(agreeing), frames=best.frames or (stack.frames if stack else ()))

    @cached_property
    def first(self) -> tuple[int | None, str | None]:
        """The rank that failed first or was missing, and its host."""
        fault, symptom = self._incident.fault, self._incident.symptom
        if symptom == "time_limit":
            return None, None
        if symptom in ("cancelled", "node_lost", "hangup", "sigterm"):
            return None, fault.host if fault.event.emitter != "record" else None
        if symptom in (*_WAITING, "collective_mismatch"):
            blamed = (each.blamed_rank for each in self._faults if each.blamed_rank is not None)
            rank = next(blamed, self.odd.rank if self.odd else self.silent[0] if self.silent else None)
            if rank is not None:
                return rank, self.hosts.get(rank) or self._absent_host()
            if symptom in ("peer_lost", *HANGS):
                return None, None
        rank = self._by_launcher() if fault.rank is None else fault.rank
        return rank, fault.host or (self.hosts.get(rank) if rank is not None else None)

    @cached_property
    def culprits(self) -> tuple[int, ...]:
        """The first rank, and in a hang the others that were waited for."""
        first = self.first[0]
        return () if first is None else self.odd.ranks if self.odd and self.odd.rank == first else (first,)

    def _by_launcher(self) -> int | None:
        ends = [
            each for each in self._faults if each.event.emitter in ("launcher", "slurm") and each.symptom != "sigterm"
        ]
        ends.sort(key=lambda each: each.source.source != self._incident.fault.source.source)  # its own launcher's first
        ranked = (each.rank for each in ends if each.rank is not None and each.rank not in self.waiting)
        local = (each.local_rank for each in (self._incident.fault, *ends) if each.local_rank is not None)
        one_host = len({each.host for each in ends} - {None}) < 2
        return next(ranked, next((rank for rank in local if rank not in self.waiting), None) if one_host else None)

    @cached_property
    def absent_hosts(self) -> list[str]:
        """The nodes of a recorded Slurm step from which there is no record at all."""
        listed, recorded = (
            self._incident.variable("SLURM_STEP_NODELIST"),
            {task.host for task in self._incident.all(Task)},
        )
        absent = [host for host in expand(listed.value) if host not in recorded] if listed and recorded else []
        return absent if len(absent) <= len(recorded) else []

    def _absent_host(self) -> str | None:
        return self.absent_hosts[0] if len(self.absent_hosts) == 1 else None

    def gpu_of(self, rank: int) -> tuple[int | None, str | None]:
        """As the job counts, with its UUID: the one that NCCL named, that its process held, or the only one."""
        own = [trace for trace in self._traces if trace.rank == rank]
        task = next(filter(None, map(self._task_of, own)), None)
        visible = (task and task.gpus) or ()
        pids = {getattr(trace, "pid", None) for trace in own} - {None}
        holders = [each for each in self._incident.all(Holder) if task and each.host == task.host and each.pid in pids]
        held = [
            visible.index(each.gpu)
            for each in sorted(holders, key=lambda each: -(each.used_bytes or 0))
            if each.gpu in visible
        ]
        named = [trace.gpu for trace in own if isinstance(trace, Member) and trace.gpu is not None]
        gpu = next(iter([*named, *held]), 0 if len(visible) == 1 else None)
        if task is None or gpu is None or gpu >= len(visible):
            return gpu, None
        cards = (each for each in self._incident.all(Device) if each.host == task.host and each.index == visible[gpu])
        return gpu, next((card.uuid for card in cards if card.uuid), None)


def ranks_of(incident: Incident) -> Ranks:
    if "_ranks" not in vars(incident):
        vars(incident)["_ranks"] = Ranks(incident)
    ranks: Ranks = vars(incident)["_ranks"]
    return ranks


def silent_ranks(incident: Incident) -> list[int]:
    return ranks_of(incident).silent


def first_rank(incident: Incident) -> tuple[int | None, str | None]:
    return ranks_of(incident).first


def with_rank_details(incident: Incident, where: Where) -> Where:
    """Adds what the rank's own traces say, and the fault does not: its GPU, and in a hang its line."""
    ranks = ranks_of(incident)
    if incident.symptom == "stalled" and where.rank is None and not ranks.odd:  # all stand at the same line
        frames = next((stack.frames for stack in incident.all(Stack) if stack.frames and not stack.helper), ())
    else:
        frames = ranks.odd.frames if ranks.odd and ranks.odd.rank == where.rank else ()
    if frames and (frame := user_frame(frames) or frames[-1]):
        where = where._replace(file=frame.file, line=frame.line)
    if where.rank is not None and ranks.world_size > 1 and incident.fault.gpu is None:
        gpu, uuid = ranks.gpu_of(where.rank)
        where = where if gpu is None else where._replace(gpu=gpu, gpu_uuid=uuid)
    return where


def rank_states(incident: Incident) -> tuple[RankState, ...]:
    ranks = ranks_of(incident)
    world, hosts, culprits = ranks.world_size, ranks.hosts, set(ranks.culprits)
    if world < 2:
        return ()
    standing = [seen.fault for seen in incident.faults if seen.could_be_fatal and seen.fault.weight != "warning"]
    failed = {fault.rank for fault in standing if not traits(fault.symptom).echo and fault.symptom not in _WAITING}
    victims = {fault.rank for fault in standing} | ranks.waiting
    every_log = len(hosts) * 2 >= world and (
        incident.task or any(each.source.line is None for each in incident.all(Member))
    )

    def state(rank: int) -> RankState:
        if rank not in hosts:
            return RankState(rank, None, "missing" if (every_log and culprits) or rank in culprits else "quiet")
        if rank in culprits:
            return RankState(rank, hosts[rank], "first")
        return RankState(rank, hosts[rank], "failed" if rank in failed else "victim" if rank in victims else "quiet")

    return tuple(map(state, range(world)))


def rank_notes(incident: Incident, states: tuple[RankState, ...]) -> list[str]:
    ranks, counts = ranks_of(incident), Counter(state.state for state in states)
    lost = sum(state.state == "victim" and state.rank in ranks.waiting for state in states)
    ended = counts["victim"] - lost
    missing = [state.rank for state in states if state.state == "missing"]
    waited = {0: "waited", 1: "waited for it"}.get(len(ranks.culprits), "waited for them")
    fates = {"stalled": waited, "collective_timeout": f"{waited} until the timeout"}
    fate = fates.get(incident.symptom, f"then lost {'its' if lost == 1 else 'their'} peer")
    absent = "".join(f", nor from node {host}" for host in ranks.absent_hosts[:3])
    notes = {
        f"{_counted(lost)} {fate}": lost,
        f"{_counted(ended)} {'was' if ended == 1 else 'were'} then ended": ended,
        f"{_counted(counts['failed']).replace(' ', ' other ')} also failed": counts["failed"] * counts["first"],
        f"no log from {show_ranks(missing)}{absent}": len(missing),
    }
    return [note for note, count in notes.items() if count]


def _counted(count: int) -> str:
    return "1 rank" if count == 1 else f"{count} ranks"
