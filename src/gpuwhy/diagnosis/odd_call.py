"""The ranks that called another collective than the rest: by their flight recorders, or by NCCL's timeout lines."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from gpuwhy.model.collectives import Call
from gpuwhy.model.event_types import Frame
from gpuwhy.model.facts import Fault, Support
from gpuwhy.model.findings import Evidence

Kind = TypeVar("Kind", bound=Hashable)
_MOST_SPELT_OUT = 8
_SAME_SIZE = ("allreduce", "broadcast")  # other collectives may differ in size from rank to rank


class Odd(NamedTuple):
    """What set some ranks apart from the others."""

    ranks: tuple[int, ...]  # the surest first; none if they split evenly
    support: Support
    summary: str
    evidence: tuple[Evidence, ...] = ()
    frames: tuple[Frame, ...] = ()  # of the first
    cure: str | None = None

    @property
    def rank(self) -> int | None:
        return self.ranks[0] if self.ranks else None


def show_ranks(ranks: Iterable[int], most: int = 4) -> str:
    """`rank 3`, or `ranks 0-2, 4-511`."""
    runs: list[list[int]] = []
    for rank in sorted(ranks):
        if runs and rank == runs[-1][1] + 1:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    shown = ", ".join(str(low) if low == high else f"{low}-{high}" for low, high in runs[:most])
    more = sum(high - low + 1 for low, high in runs[most:])
    return ("rank " if shown.isdigit() else "ranks ") + shown + f" and {more} more" * bool(more)


def name_ranks(ranks: Iterable[int]) -> str:
    """`ranks 10, 11 and 15`: culprits are each spelt out, unless they are many."""
    *others, last = ordered = sorted(ranks)
    if not others or len(ordered) > _MOST_SPELT_OUT:
        return show_ranks(ordered, _MOST_SPELT_OUT)
    return f"ranks {', '.join(map(str, others))} and {last}"


def were(ranks: Sequence[int]) -> str:
    return f"{show_ranks(ranks)} {'was' if len(ranks) == 1 else 'were'}"


def split(kinds: Mapping[int, Kind]) -> list[list[int]]:
    """The ranks of each kind; the largest group first."""
    groups: dict[Kind, list[int]] = defaultdict(list)
    for rank in sorted(kinds):
        groups[kinds[rank]].append(rank)
    return sorted(groups.values(), key=len, reverse=True)


def different_call(made: Mapping[int, Call], sources: Mapping[int, Evidence]) -> Odd | None:
    """`made` is what each rank called as one and the same collective of a group."""
    sizes = {rank: _has_one_size(call.operation) and (call.elements, call.data_type) for rank, call in made.items()}
    kinds = split({rank: (call.operation, sizes[rank]) for rank, call in made.items()})
    if len(kinds) < 2:
        return None
    usual = kinds[0]
    odd = [kind for kind in kinds[1:] if len(kind) < len(usual)]

    def called(ranks: list[int], other: list[int]) -> str:
        return _show_call(made[ranks[0]], sized=made[ranks[0]].operation == made[other[0]].operation)

    theirs = ", ".join(f"{show_ranks(kind)} called {called(kind, usual)}" for kind in (odd or kinds[-1:])[:3])
    summary = (
        f"as collective number {made[usual[0]].sequence}, {theirs}, and {show_ranks(usual)} {called(usual, kinds[-1])}"
    )
    ranks = tuple(rank for kind in odd for rank in kind)
    evidence = (sources[(ranks or kinds[-1])[0]], sources[usual[0]])
    return Odd(ranks, "shown", summary, evidence, made[ranks[0]].frames if ranks else ())


def _has_one_size(operation: str | None) -> bool:
    return (operation or "").replace("_", "").lower() in _SAME_SIZE


def _show_call(call: Call, sized: bool) -> str:
    return call.operation + (
        f" on {call.elements:,} {call.data_type} elements" if sized and call.elements is not None else ""
    )


def by_timeouts(faults: Iterable[Fault]) -> Odd | None:
    """Each process group counts its own calls, and the lines do not always name the group. So only a few can be odd."""
    timed_out: dict[int, Fault] = {}
    idle: dict[int, Fault] = {}
    for fault in faults:
        if fault.collective and fault.collective.sequence is not None and fault.rank is not None:
            if fault.weight != "clue":
                timed_out.setdefault(fault.rank, fault)
            elif fault.collective.operation == "idle":
                idle.setdefault(fault.rank, fault)
    if not timed_out:
        return None
    kinds = split({rank: _kind(fault) for rank, fault in timed_out.items()})
    usual = timed_out[kinds[0][0]]
    # The line of an idle rank is about the default group. It is only telling if that is where the others waited.
    behind = [rank for rank in sorted(idle) if rank not in timed_out and _sequence(idle[rank]) == _sequence(usual) - 1]
    odd = [idle[rank] for rank in behind] or [timed_out[rank] for rank in kinds[-1] if len(kinds) > 1]
    if not odd:
        return None
    ranks = behind or kinds[-1]
    summary = f"{were(ranks)} {_doing(odd[0])}, while {were(kinds[0])} {_doing(usual)}"
    evidence = (odd[0].source, usual.source)
    if behind or len(kinds[0]) * 2 > len(timed_out):
        return Odd(tuple(ranks), "shown", summary, evidence)
    return Odd((), "shown" if len(timed_out) == 2 else "supported", summary, evidence)


def all_timed_out_alike(faults: Iterable[Fault], world_size: int) -> bool:
    """Every rank of the job had made the same call, and it never ended."""
    logged = {fault.rank: _kind(fault) for fault in faults if fault.collective and fault.weight != "clue"}
    logged.pop(None, None)
    return world_size > 1 and world_size in Counter(logged.values()).values()


def _sequence(fault: Fault) -> int:
    return (fault.collective and fault.collective.sequence) or 0


def _kind(fault: Fault) -> Hashable:
    call = fault.collective
    assert call
    return call.sequence, call.operation, _has_one_size(call.operation) and call.elements


def _doing(fault: Fault) -> str:
    call = fault.collective
    assert call
    if call.operation == "idle":
        return f"outside any collective, after number {call.sequence}"
    return f"in {call.operation} number {call.sequence}" + (f" of {call.elements:,} elements" if call.elements else "")
