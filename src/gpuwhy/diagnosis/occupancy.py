"""Who held the failing GPU's memory: the arithmetic that tells the memory causes apart."""

from itertools import pairwise
from typing import Literal, NamedTuple

from gpuwhy.diagnosis.cause import Answer
from gpuwhy.diagnosis.fellow_processes import fellows_on_the_card
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.knowledge.gpu_models import least_memory_of
from gpuwhy.model.facts import Allocation, Build, Fault, Holder, Member, MemoryLine, Reservation, Support, Unknown
from gpuwhy.model.findings import Evidence, ReportWarning
from gpuwhy.model.symptoms import traits
from gpuwhy.model.units import GIB, MIB, show_gpu, show_size

_CONTEXT = GIB  # what a process holds outside its framework's pool: the context, and the libraries' kernels
_TINY_POOL = GIB * 5 // 4  # TensorFlow takes nearly all that is free, and no card that it supports is this small
_PID_STRIDE = 40  # a launcher's workers start within a few pids of one another

Party = Literal["own", "pool", "siblings", "others"]


class Occupancy(NamedTuple):
    total: int
    own: int | None  # the failing process; None if only the card was looked at
    pool: int = 0  # a part of `own` that another framework in the process reserved
    siblings: int = 0
    others: int = 0
    measured: bool = False  # whose each process is, is known and not inferred
    wanted: int = 0
    who: str = ""  # the largest holder beside the failing process
    evidence: tuple[Evidence, ...] = ()
    is_estimate: bool = False  # `own` is the framework's pool, with an allowance for its context

    @property
    def culprit(self) -> Party | None:
        """Who crowded the failing process out; None if the figures fit more than one answer."""
        own, beside = self.own or 0, self.siblings + self.others
        if self.own is not None and own - self.pool + self.wanted > self.total:
            return "own"
        if self.own is not None and self.total - own - beside > self.wanted + max(self.total * 0.2, _CONTEXT):
            return None  # there was room: a cap, or a limit of the system, refused it
        if self.pool > self.total * 0.45:
            return "pool"
        if self.siblings >= self.others and self.siblings > self.total * 0.2:
            return "siblings"
        if beside > (self.total * 0.5 if self.own is None else max(self.total * 0.35, _CONTEXT * 1.5)):
            return "others"
        return "own" if beside < max(self.total * 0.25, _CONTEXT * 1.5) else None


def out_of_memory(incident: Incident) -> Fault | None:
    """The allocation that failed, be it the fatal error or the one behind a vague status."""
    if traits(incident.symptom).vague or incident.symptom in ("gpu_oom", "share_not_free", "device_busy"):
        return incident.clue("gpu_oom", "share_not_free")
    return None


def occupancy(incident: Incident) -> Occupancy | Unknown:
    failed = out_of_memory(incident)
    figures = (failed.allocation if failed else None) or Allocation()
    holders = _holders(incident)
    if (
        figures.total_bytes
        and figures.free_bytes is not None
        and (figures.pool_bytes, figures.process_bytes) != (None, None)
    ):
        return _from_message(incident, figures, figures.total_bytes, figures.free_bytes, holders)
    card = incident.card
    if card and card.total_bytes and card.used_bytes is not None and card.moment != "now":
        if any(holder.relation != "unknown" for holder in holders) or incident.task:
            return _from_record(incident, card.total_bytes, holders, figures.wanted_bytes or 0, card.source)
        mine = [each for each in incident.all(Reservation) if (each.pool_bytes or 0) > card.total_bytes / 2]
        largest = max(holders, key=lambda holder: holder.used_bytes or 0, default=None)
        evidence = (card.source, *([largest.source] if largest and card.used_bytes > _CONTEXT else []))
        if mine:  # the table shows the job itself
            return Occupancy(card.total_bytes, mine[0].pool_bytes, evidence=(mine[0].source,))
        found = Occupancy(card.total_bytes, None, others=card.used_bytes, who=_name(largest), evidence=evidence)
        is_shared = card.used_bytes > _CONTEXT and fellows_on_the_card(incident)
        return found._replace(siblings=found.others, others=0) if is_shared else found
    return Unknown("nothing among the inputs shows who held the GPU's memory")


def _holders(incident: Incident) -> list[Holder]:
    here = [holder for holder in incident.holders if holder.gpu == incident.card_index]
    moment = incident.card.moment if incident.card else "pasted"
    return [holder for holder in here if holder.moment == moment != "now"]


def _name(holder: Holder | None) -> str:
    if holder is None:
        return ""
    if holder.pid is None:
        return "a process that cannot be seen from here"
    name = holder.name.replace("\\", "/").rpartition("/")[2]
    return f"pid {holder.pid} ({name}{f', user {holder.owner}' if holder.owner else ''})"


def _from_record(incident: Incident, total: int, holders: list[Holder], wanted: int, card: Evidence) -> Occupancy:
    job = sorted((holder for holder in holders if holder.relation == "job"), key=lambda holder: holder.used_bytes or 0)
    outside = [holder for holder in holders if holder.relation != "job"]
    pid = incident.fault.pid or (incident.task.pid if incident.task else None)
    # A process can die before NVML lists it, so one that was there before the launch, or outlived it, is another.
    ended = [holder for holder in job if not holder.survived and holder.moment != "before"]
    failing = next((holder for holder in job if holder.pid == pid), ended[0] if ended else None)
    siblings = [holder for holder in job if holder is not failing]
    largest = max(siblings + outside, key=lambda holder: holder.used_bytes or 0, default=None)
    own = failing.used_bytes if failing else None
    found = Occupancy(
        total,
        None,
        siblings=sum(holder.used_bytes or 0 for holder in siblings),
        others=sum(holder.used_bytes or 0 for holder in outside),
        measured=largest is None or largest.relation != "unknown",
        wanted=wanted,
        who=_name(largest),
        evidence=(largest.source if largest else failing.source if failing else card,),
    )
    # Samples are seconds apart, and a job can fill the card between two: its own figure is only a floor.
    return found._replace(own=own) if own and own > total / 2 else found


def _from_message(incident: Incident, figures: Allocation, total: int, free: int, holders: list[Holder]) -> Occupancy:
    used, pool = max(total - free, 0), figures.pool_bytes or 0
    listed = dict(figures.by_pid)
    own = figures.process_bytes
    if own is None and (fits := [pid for pid, size in listed.items() if size >= pool * 0.98]):
        own = listed.pop(min(fits, key=listed.__getitem__))  # in a container, PyTorch lists itself by its host pid
    exact = own is not None
    own = min(pool + _CONTEXT, max(used, pool)) if own is None else own
    beside = max(used - own, 0)
    reserved = max(own - pool - _CONTEXT, 0) if figures.pool_bytes is not None else 0
    known = {holder.pid: holder for holder in holders}
    family, measured = _family(incident, figures, listed, known)
    siblings = sum(size for pid, size in listed.items() if pid in family)
    if not listed and beside > _CONTEXT:
        recorded = _from_record(incident, total, holders, 0, incident.fault.source) if incident.task else None
        if recorded and recorded.siblings + recorded.others > beside / 2:
            siblings, measured = min(recorded.siblings, beside), recorded.measured
        elif not exact and second_framework(incident):
            reserved, own, beside = beside, used, 0
        elif fellows_on_the_card(incident):
            siblings = beside
    biggest = max(listed, key=listed.__getitem__, default=None)
    holder = known.get(biggest) if biggest else max(holders, key=lambda holder: holder.used_bytes or 0, default=None)
    if holder and holder.relation == "unknown" and not biggest and (holder.used_bytes or 0) > beside + 200 * MIB:
        holder = None  # the pasted table lists the job itself
    return Occupancy(
        total, own, reserved, siblings, max(beside - siblings, 0), measured, figures.wanted_bytes or 0,
        _name(holder) or (f"pid {biggest}" if biggest else ""),
        (holder.source,) if holder and beside > _CONTEXT else (), not exact,
    )  # fmt: skip


def _family(
    incident: Incident, figures: Allocation, listed: dict[int, int], known: dict[int | None, Holder]
) -> tuple[set[int], bool]:
    """Which of the pids in a message are the job's own, and whether that is known rather than inferred."""
    members = {member.pid for member in incident.all(Member)} | {seen.fault.pid for seen in incident.faults}
    members |= {pid for pid, holder in known.items() if holder.relation == "job"}
    outsiders = {pid for pid, holder in known.items() if holder.relation == "outside"}
    undecided = set(listed) - members - outsiders
    if sum(listed[pid] for pid in undecided) < max(_CONTEXT, sum(listed.values()) / 4):
        return set(listed).intersection(members), bool(listed)
    pids = sorted({*dict(figures.by_pid), *filter(None, members), *_pids_in_other_messages(incident)})
    close = {pid for pair in pairwise(pids) if pair[1] - pair[0] <= _PID_STRIDE for pid in pair}
    card = incident.card
    came_later = card is not None and card.moment != "now" and (card.used_bytes or 0) < _CONTEXT
    inferred = {
        pid for pid in undecided if pid not in known and (pid in close or came_later or fellows_on_the_card(incident))
    }
    return set(listed).intersection(members) | inferred, False


def _pids_in_other_messages(incident: Incident) -> set[int]:
    return {pid for seen in incident.faults if seen.fault.allocation for pid, _ in seen.fault.allocation.by_pid}


def memory_lines(incident: Incident) -> tuple[Party, MemoryLine] | None:
    """Who filled the card, by the job's own notes: it found the card full, or it found room and then used it."""
    lines = [each for each in incident.all(MemoryLine) if not incident.is_after_the_fault(each.source)]
    full = [each for each in lines if each.free_bytes < max(_CONTEXT, (each.total_bytes or 0) * 0.08)]
    if not full or full[-1] is not lines[-1]:
        return None
    was_full = full[0] is lines[0] and not full[0].is_own and not incident.had_worked
    return ("others", full[0]) if was_full else ("own", full[-1])


def second_framework(incident: Incident) -> Evidence | None:
    """A sign that TensorFlow or JAX started its GPU in a process where another framework then failed."""
    for reservation in incident.all(Reservation):
        if reservation.pool_bytes and reservation.framework != incident.fault.framework:
            return reservation.source
    for build in incident.all(Build):
        if build.framework == "tensorflow" != incident.fault.framework and build.version is None:
            return build.source
    numa = (warning for warning in incident.all(ReportWarning) if warning.id == "harmless.numa")
    return next((warning.evidence[0] for warning in numa if incident.fault.framework != "tensorflow"), None)


def tiny_pool(incident: Incident) -> Reservation | None:
    pools = (each for each in incident.all(Reservation) if each.pool_bytes and each.gpu == (incident.gpu or 0))
    card = min((least_memory_of(device.name or "") or 0 for device in incident.devices), default=0)
    tiny = next((each for each in pools if (each.pool_bytes or 0) < max(_TINY_POOL, card / 4)), None)
    modern = not incident.capabilities or max(incident.capabilities) >= (6,)
    return tiny if modern and incident.framework == "tensorflow" else None


def of_card(incident: Incident, held: int, card: Occupancy) -> str:
    place = "" if incident.gpu is None else f" on GPU {show_gpu(incident.gpu, incident.known_card_index)}"
    return f"{'about ' * card.is_estimate}{show_size(held)} of {show_size(card.total)}{place}"


def with_figures(incident: Incident, card: Occupancy, support: Support, summary: str) -> Answer:
    failed = out_of_memory(incident)
    return Answer(support, summary, (*([failed.source] if failed else []), *card.evidence))
