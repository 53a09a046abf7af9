"""From the hook's census to what filled the card: the shares, what is needed before any batch, and the culprit."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gpuwhy.diagnosis.incident import Incident
from gpuwhy.diagnosis.job_phase import phase_of
from gpuwhy.diagnosis.memory_kind import KIND_OF_PHASE, figures_of, stranded_bytes
from gpuwhy.diagnosis.occupancy import out_of_memory
from gpuwhy.knowledge.optimizers import state_bytes, step_bytes
from gpuwhy.knowledge.phases import JobPhase
from gpuwhy.model.census import Census, Held
from gpuwhy.model.facts import Allocation
from gpuwhy.model.findings import MemoryKind, Share, ShareKind

FAILED_CALL = "the failed call's own"  # what it had allocated, and gave back as it raised
_MOST_SHARES = 10
_FULL = 0.95  # of the room: the rest goes to rounding, and to any batch at all
_MUCH = 0.3  # of the room, for a leak or a cache to be the reason


class Need(NamedTuple):
    """What training takes before any batch, once the optimizer has made its first step."""

    weights: int
    gradients: int
    optimizer: int
    step: int  # the optimizer's working copy, during its step

    @property
    def lasting(self) -> int:
        return self.weights + self.gradients + self.optimizer


class Ledger(NamedTuple):
    path: str
    census: Census
    held: tuple[Held, ...]  # the census's, and the failed call's own
    allocated_bytes: int
    room_bytes: int  # that the job's tensors could have had
    wanted_bytes: int
    stranded_bytes: int
    need: Need
    kind: MemoryKind | None = None
    culprit: Held | None = None

    @property
    def fixed_bytes(self) -> int:
        return self.need.lasting

    def total(self, *kinds: ShareKind) -> int:
        return sum(each.bytes for each in self.held if each.kind in kinds)

    def largest(self, *kinds: ShareKind) -> Held | None:
        return max((each for each in self.held if each.kind in kinds), key=lambda each: each.bytes, default=None)

    @property
    def shares(self) -> tuple[Share, ...]:
        """They add up to what was allocated. The small ones lose their names."""
        named = [each for each in self.held[:_MOST_SHARES] if each.name and each.bytes >= self.allocated_bytes / 100]
        rest: dict[ShareKind, int] = {"other": max(self.allocated_bytes - sum(each.bytes for each in self.held), 0)}
        for each in self.held:
            if not any(each is other for other in named):
                rest[each.kind] = rest.get(each.kind, 0) + each.bytes
        small = [kind for kind, size in rest.items() if size < self.allocated_bytes / 2000 and kind != "other"]
        rest["other"] += sum(map(rest.pop, small))
        shares = [*(Share(*each[:5]) for each in named), *(Share(kind, size) for kind, size in rest.items() if size)]
        return tuple(sorted(shares, key=lambda share: -share.bytes))


def ledger_of(incident: Incident) -> Ledger | None:
    """None unless a census was taken at the failure that ended the job."""
    figures = figures_of(incident)
    found = next((each for each in _candidates(incident) if _is_of_this_failure(incident, each[1])), None)
    if found is None:
        return None
    path, census = found
    counted = census.allocated_bytes or sum(each.bytes for each in census.held)
    allocated = max(figures.tensor_bytes or 0, counted)
    phase = phase_of(incident)
    own = Held(KIND_OF_PHASE.get(phase) or "activations", allocated - counted, FAILED_CALL)
    held = tuple(sorted((each for each in (*census.held, own) if each.bytes > 0), key=lambda each: -each.bytes))
    wanted = figures.wanted_bytes or 0
    ledger = Ledger(
        path, census, held, allocated, _room(census, figures, allocated), wanted, stranded_bytes(figures), _need(census)
    )
    kind, culprit = _reason(ledger, phase)
    return ledger._replace(kind=kind, culprit=culprit)


def _candidates(incident: Incident) -> Iterable[tuple[str, Census]]:
    looks = [(path, census) for path, census in incident.looks(Census) if census.held]
    return sorted(looks, key=lambda look: look[1].rank != incident.fault.rank)


def _is_of_this_failure(incident: Incident, census: Census) -> bool:
    """A job may have recovered from the one that was counted. Its figures tell it from any other."""
    failed = out_of_memory(incident)
    first_line = census.message.strip().partition("\n")[0][:400]
    printed = incident.errors + (f"\n{failed.event.message}" if failed else "")
    return bool(first_line) and re.sub(r"\s", "", first_line) in re.sub(r"\s", "", printed)


def _room(census: Census, figures: Allocation, allocated: int) -> int:
    if census.limit_bytes:
        return census.limit_bytes
    reachable = (figures.pool_bytes or allocated) + (figures.free_bytes or 0)
    return max(min(reachable, figures.cap_bytes or reachable), allocated, 1)


def _need(census: Census) -> Need:
    def seen(kind: ShareKind) -> int:
        return sum(each.bytes for each in census.held if each.kind == kind)

    buckets = sum(each.bytes for each in census.held if each.kind == "gradients" and each.name and not each.tensors)
    optimizers = census.optimizers
    return Need(
        max(seen("weights"), sum(model.bytes for model in census.models)),
        max(seen("gradients"), sum(each.parameter_bytes for each in optimizers) + buckets),
        sum(max(each.state_bytes, state_bytes(each)) for each in optimizers) if optimizers else seen("optimizer"),
        max(map(step_bytes, optimizers), default=0),
    )


def _reason(ledger: Ledger, phase: JobPhase) -> tuple[MemoryKind | None, Held | None]:
    room, need, total = ledger.room_bytes, ledger.need, ledger.total
    passing = total("activations") + ledger.wanted_bytes
    if ledger.wanted_bytes > room:
        return ("activations" if ledger.census.framework == "jax" else "one_tensor"), None
    if need.weights > room * _FULL:
        return "weights", ledger.largest("weights")
    if need.lasting > room * _FULL:
        return "optimizer", None
    kept = ledger.largest("growth", "kept_graph", "kept")
    all_kept = total("growth", "kept_graph", "kept")
    if kept and all_kept > min(room * _MUCH, max(passing, room * 0.1)) and all_kept > ledger.stranded_bytes:
        is_one = kept.tensors <= 2 and not kept.in_traceback
        by_share: dict[str, MemoryKind] = {"growth": "growth", "kept_graph": "kept_graph"}
        return by_share.get(kept.kind, "one_tensor" if is_one else None), kept
    if phase == "loading" and total("weights") > ledger.allocated_bytes / 2:
        return "weights", ledger.largest("weights")
    if phase == "optimizer" and need.lasting + need.step > room / 2:
        return "optimizer", None
    if total("cache") > min(room * _MUCH, passing):
        return "cache", ledger.largest("cache")
    # Every allocator strands a little, and the step that failed would have asked for more.
    if ledger.stranded_bytes > max(room * 0.2, total("activations") / 2):
        return "fragmentation", None
    if need.weights > room * 0.85 or (need.weights > room / 2 and passing < room * 0.1):
        return "weights", ledger.largest("weights")
    if need.lasting > room * 0.85:
        return "optimizer", None
    if total("other") + ledger.allocated_bytes - sum(each.bytes for each in ledger.held) > passing:
        return None, None
    is_one = ledger.wanted_bytes > max(room / 2, total("activations") * 4) and ledger.census.framework == "torch"
    return ("one_tensor", None) if is_one else ("activations", ledger.largest("activations"))
