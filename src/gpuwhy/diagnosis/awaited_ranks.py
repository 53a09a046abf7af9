"""The ranks at which the waits of a hung job end, by its flight recorders."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from gpuwhy.diagnosis.call_histories import Histories
from gpuwhy.diagnosis.odd_call import Odd, different_call, name_ranks, show_ranks, split, were
from gpuwhy.diagnosis.wait_graph import Wait, WaitGraph
from gpuwhy.model.collectives import Call
from gpuwhy.model.facts import Support
from gpuwhy.model.findings import Evidence

_ORDER: tuple[Support, ...] = ("shown", "supported", "hinted")
_MOST_CITED = 4
_MOST_CLAUSES = 5
_MOST_JAMS = 2  # beside a culprit; more are likely to be its doing, in a way that no recorder shows
_MOST_COMPARED = 64  # distinct lists of unfinished calls; with more, ranks stop at no common place
_WITHOUT_TIMING = " (a kernel that never ends on one GPU looks the same; TORCH_NCCL_ENABLE_TIMING=1 shows on which)"


class _Step(NamedTuple):
    """A call, as it looks alike on ranks that do the same work in different groups."""

    is_message: bool
    operation: str
    sequence: int
    peer_distance: int | None


class Awaited:
    def __init__(
        self, histories: Histories, world_size: int, timed_out: Collection[int | None], inside: Mapping[int, bool]
    ) -> None:
        """The logs say which ranks `timed_out` in a collective, and the stacks whether each stood `inside` one."""
        self._histories, self._timed_out, self._inside = histories, timed_out, inside
        self._world_size = world_size
        self._undumped = set(range(world_size)).difference(histories.calls) | histories.outdated
        self._graph = WaitGraph(histories, self._undumped)
        self._unfinished = self._graph.unfinished

    @cached_property
    def culprits(self) -> Odd | None:
        if self._histories.are_mostly_behind:
            return None
        mismatches = list(self._mismatches())
        found = [*(odd for odd, _ in mismatches), *self._blind(), *self._unstarted(), *self._stopped()]
        found += self._without_dump([odd for odd in found if odd.support != "hinted"])
        named = {rank for odd in found for rank in odd.ranks}
        if early := self._stopped_early(set(self._unfinished) - named - {0}, witnesses=2):
            found.append(early)
            named.update(early.ranks)
        jams = [wait for wait in self._jams if not named.intersection(wait.waiters)]
        involved = {rank for _, ranks in mismatches for rank in ranks}
        jams = [wait for wait in jams if not involved.intersection(wait.waiters)]
        explained = [*named, *involved, *(rank for wait in jams for rank in wait.waiters), *self._undumped]
        found += filter(None, map(self._in_knot, self._graph.knots(explained)))
        if not found:
            return None
        return _together([*found, *map(self._jammed, jams if len(jams) <= _MOST_JAMS else ())])

    @cached_property
    def jam(self) -> Odd | None:
        """The calls that all their ranks were in, with nothing before them."""
        if not self._jams:
            return None
        jam = _together(list(map(self._jammed, self._jams)))
        is_untimed = all(wait.call.group.backend == "nccl" and wait.call.state == "scheduled" for wait in self._jams)
        return jam._replace(summary=jam.summary + _WITHOUT_TIMING) if is_untimed else jam

    @cached_property
    def _jams(self) -> list[Wait]:
        waits = (wait for wait in self._graph.waits if not (wait.absent or wait.held or wait.is_guess))
        return list({wait.waiters: wait for wait in waits if len(wait.waiters) > 1}.values())

    def _jammed(self, wait: Wait) -> Odd:
        if len(wait.waiters) == self._world_size:
            summary = "every rank had made the same call, and it never ended"
        else:
            call = "a send and its recv" if wait.call.is_message else wait.call.show()
            summary = f"{name_ranks(wait.waiters)} were in {call}, which lacked no rank and never ended"
        return Odd((), "hinted", summary, self._cite(wait.waiters[:1]))

    def _cite(self, ranks: Iterable[int]) -> tuple[Evidence, ...]:
        return tuple(self._histories.sources[rank] for rank in ranks)[:_MOST_CITED]

    def _say(self, rank: int, text: str, call: Call) -> Evidence:
        return self._histories.sources[rank]._replace(
            text=f"rank {rank} {text} {call.show()} of group {call.group.name}"
        )

    def _mismatches(self) -> Iterator[tuple[Odd, Collection[int]]]:
        """Each group's earliest: NCCL may finish a mismatched call, and hang in a later one."""
        first: dict[object, int] = {}
        for call in (call for calls in self._unfinished.values() for call in calls if not call.is_message):
            first[call.group] = min(call.sequence, first.get(call.group, call.sequence))
        for group, by_number in self._histories.collectives.items():
            for number in sorted(number for number in by_number if number <= first.get(group, -1)):
                made = {rank: call for rank, call in by_number[number].items() if rank in self._unfinished}
                if odd := different_call(made, self._histories.sources):
                    yield odd, made.keys()
                    break

    def _blind(self) -> Iterator[Odd]:
        """After a GPU's error, a rank can no longer ask which of its calls have ended."""
        behind = {rank: calls for rank, calls in self._histories.left_behind.items() if rank in self._unfinished}
        sure = [rank for rank, calls in behind.items() if len(calls) > 1]
        # A rank that dies in a call lets some finish it, and not others.
        unsure = []
        for rank, (call, *later) in behind.items():
            if not later:
                members = self._histories.members(call.group)
                left = [each for each in members if self._histories.count(each, call.group).finished < call.sequence]
                may_have_died = (
                    each in self._undumped or (each in sure and _is_same(behind[each][-1], call)) for each in left
                )
                if 2 * len(left) <= len(members) and not any(may_have_died):
                    unsure.append(rank)
        if ranks := [*sure, *unsure]:
            who = name_ranks(ranks)
            summary = f"{who} never saw the end of calls that the other ranks finished, as happens when a GPU fails"
            evidence = [self._say(rank, "had not seen the end of", behind[rank][0]) for rank in ranks[:_MOST_CITED]]
            call = behind[ranks[0]][-1]
            ahead = max(
                self._histories.members(call.group), key=lambda rank: self._histories.count(rank, call.group)[1]
            )
            evidence.append(self._say(ahead, "had finished", call))
            yield Odd(tuple(ranks), "shown" if sure else "supported", summary, tuple(evidence), cure=_look_at_gpu(who))

    def _unstarted(self) -> Iterator[Odd]:
        """A call is known to be timed if one of its group had started, or its like in another group."""
        started = [
            (rank, call) for rank, calls in self._unfinished.items() for call in calls if call.state == "started"
        ]
        timed, steps = {call.group for _, call in started}, {_step(*each) for each in started}
        ranks = [
            rank
            for rank, calls in self._unfinished.items()
            if calls and calls[0].state == "scheduled"
            if calls[0].group in timed or (calls[0].group.backend == "nccl" and _step(rank, calls[0]) in steps)
            if rank not in self._histories.left_behind and not self._histories.lost_unfinished_calls(rank)
        ]
        if ranks:
            who = name_ranks(ranks)
            summary = f"the GPU of {who} never started its next call: earlier work on it had not ended"
            evidence = tuple(
                self._say(rank, "had not started", self._unfinished[rank][0]) for rank in ranks[:_MOST_CITED]
            )
            yield Odd(tuple(ranks), "shown", summary, evidence, cure=_look_at_gpu(who))

    @cached_property
    def _missed(self) -> dict[int, Wait]:
        """For each rank that some call lacks, the most telling such call."""
        waits = sorted(self._graph.waits, key=lambda wait: wait.is_guess)
        return {rank: wait for wait in reversed(waits) for rank in wait.absent}

    def _stopped(self) -> Iterator[Odd]:
        """Those that are waited for, and wait for nobody. A stack may show a wait that no recorder kept."""
        idle = sorted(rank for rank in self._missed if self._unfinished.get(rank) == [] and not self._inside.get(rank))
        idle = [rank for rank in idle if not self._missed[rank].is_guess] or idle
        if not idle:
            return
        waits = [self._missed[rank] for rank in idle]
        wait, waiting = waits[0], [rank for rank, calls in self._unfinished.items() if calls]
        if len(waiting) == 1 < len(idle) and not wait.is_guess:
            summary = f"only rank {waiting[0]} called {wait.call.show()}, and {show_ranks(idle)} never did"
            evidence = self._cite([*waiting, idle[0]])
            yield Odd((*waiting,), "supported", summary, evidence, self._unfinished[waiting[0]][0].frames)
            return
        is_old_gloo = self._histories.is_old_gloo(wait.call.group)
        unseen = [rank for rank in self._outside_unseen_waits() if rank not in idle] if is_old_gloo else []
        if all(each.call.show() == wait.call.show() for each in waits) and not (wait.call.is_message or unseen):
            summary = f"{name_ranks(idle)} never called {wait.call.show()}, in which others waited"
        else:
            summary = f"{name_ranks([*idle, *unseen])} never made a call that others waited for"
        cited = [
            evidence
            for rank, its in list(zip(idle, waits, strict=True))[:_MOST_CITED]
            for evidence in (self._histories.sources[rank], self._waiter(its))
        ]
        support: Support = "supported" if wait.is_guess or len(idle) > len(waiting) else "shown"
        has_rivals = len(idle) > 1 or bool(self._undumped)
        if has_rivals and is_old_gloo and not set(idle) <= self._inside.keys():
            summary += " (this Gloo records no send or receive, so some may only be waiting in one)"
            support = "supported" if len(self._histories.collectives) == 1 else "hinted"  # as in a pipeline
        yield Odd((*idle, *unseen), support, summary, tuple(dict.fromkeys(cited)))

    def _outside_unseen_waits(self) -> list[int]:
        """If some stacks are in a call that no recorder kept, the ranks that are in no call at all."""
        idle = {rank: inside for rank, inside in self._inside.items() if self._unfinished.get(rank) == []}
        return [rank for rank, inside in idle.items() if not inside] if any(idle.values()) else []

    def _waiter(self, wait: Wait) -> Evidence:
        return self._say(wait.waiters[0], "was in", wait.call)

    def _without_dump(self, others: list[Odd]) -> list[Odd]:
        """A dump may be missing for no fault of its rank. Where `others` explain the hang, the rank may be one more
        that waited, unless a collective lacks nobody else."""
        lost = [rank for rank in self._missed if rank in self._undumped]
        lost = sorted(rank for rank in lost if rank not in self._timed_out and not self._inside.get(rank))
        if not 0 < len(lost) <= sum(map(bool, self._unfinished.values())):
            return []
        named = {rank for odd in others for rank in odd.ranks}
        needed = {
            rank: wait
            for wait in reversed(self._graph.waits)
            if wait.is_first and named.issuperset(wait.held) and self._undumped.issuperset(wait.absent)
            if not others or (not wait.call.is_message and len(set(wait.waiters) - named) > 1)
            for rank in wait.absent
        }
        ranks = [rank for rank in lost if rank in needed or rank in self._inside]
        doubtful = [rank for rank in lost if rank not in ranks]
        if not others:
            ranks, doubtful = ranks + doubtful, []
        found = []
        if ranks:
            summary = f"{name_ranks(ranks)} left no dump of the hang, and others waited for {_them(ranks)}"
            wait = needed.get(ranks[0], self._missed[ranks[0]])
            found.append(Odd(tuple(ranks), "supported", summary, (self._waiter(wait),)))
        if doubtful:
            found.append(Odd((), "hinted", f"{name_ranks(doubtful)} left no dump, and may only have been waiting too"))
        return found

    def _stopped_early(self, suspects: Collection[int], witnesses: int) -> Odd | None:
        """A rank that waits still goes on making calls, up to the line that needs a result. So do its like.

        One that stopped where they did not has stopped for a reason of its own. Rank 0 often does, to log.
        """
        alike = self._alike
        stops = Counter(steps[-1] for steps, ranks in alike.items() for _ in ranks)
        early = []
        for steps, ranks in alike.items() if len(alike) <= _MOST_COMPARED else ():
            if stops[steps[-1]] <= (1 if witnesses > 1 else 2):
                ahead = [theirs for others, theirs in alike.items() if _goes_on_from(steps, others)]
                if sum(map(len, ahead)) >= witnesses:
                    past = [rank for theirs in ahead for rank in theirs]
                    early += [rank for rank in ranks if rank in suspects and self._is_missed_by(rank, past)]
        if not early:
            return None
        summary = f"{name_ranks(early)} stopped making calls sooner than the ranks that waited with {_them(early)}"
        evidence = (self._say(rank, "made no call after", self._unfinished[rank][-1]) for rank in early[:_MOST_CITED])
        return Odd(tuple(sorted(early)), "supported", summary, tuple(evidence))

    @cached_property
    def _alike(self) -> dict[tuple[_Step, ...], list[int]]:
        alike = defaultdict(list)
        for rank, calls in self._unfinished.items():
            if calls:
                alike[tuple(_step(rank, call) for call in calls)].append(rank)
        return alike

    def _is_missed_by(self, rank: int, others: Sequence[int]) -> bool:
        waits = (wait for wait in self._graph.waits if not wait.call.is_message and rank in wait.absent)
        return any(not set(wait.waiters).isdisjoint(others) for wait in waits)

    def _in_knot(self, ranks: list[int]) -> Odd | None:
        if early := self._stopped_early(ranks, witnesses=1):
            return early
        if any(map(self._histories.lost_unfinished_calls, ranks)):
            return None  # what they wait for is no longer in their recorders
        inside = set(ranks)
        holding = {wait.held[0]: wait for wait in self._graph.waits if len(wait.held) == 1 and not wait.absent}
        first = {rank: self._unfinished[rank][0] for rank in ranks}
        if len(alone := inside.intersection(holding)) == 1:
            (rank,) = alone
            summary = (
                f"rank {rank} alone had not reached a call that the others were in: it was still in an earlier one"
            )
            evidence = (self._histories.sources[rank], self._say(rank, "had not reached", holding[rank].call))
            return Odd((rank,), "supported", summary, evidence, first[rank].frames)
        sides = split({rank: (call.queue, call.sequence) for rank, call in first.items()})
        if not 2 <= len(sides) <= _MOST_CITED:
            return None
        places = [
            f"{were(side)} in {first[side[0]].show()} of group {first[side[0]].group.name}" for side in sides[::-1]
        ]
        odd = sides[-1] if len(sides) == 2 and len(sides[0]) > len(sides[1]) else []
        summary = f"ranks waited for one another: {', and '.join(places)}"
        cited = self._cite(side[0] for side in sides[::-1])
        return Odd(tuple(odd), "supported", summary, cited, first[odd[0]].frames if odd else ())


def _step(rank: int, call: Call) -> _Step:
    return _Step(call.is_message, call.operation, call.sequence, None if call.peer is None else call.peer - rank)


def _is_same(call: Call, other: Call) -> bool:
    return (call.group, call.sequence) == (other.group, other.sequence)


def _goes_on_from(steps: Sequence[_Step], others: Sequence[_Step]) -> bool:
    """The others had finished no more than these, and had made further calls."""
    if steps[-1] not in others[:-1]:
        return False
    shared = [step for step in steps if not step.is_message] or steps
    return set(shared) <= set(others[: others.index(steps[-1]) + 1])


def _together(found: list[Odd]) -> Odd:
    found = sorted(found, key=lambda odd: (not odd.ranks, _ORDER.index(odd.support)))
    sure = [odd for odd in found if odd.ranks and odd.support != "hinted"]
    more = found[_MOST_CLAUSES:]
    unsaid = {rank for odd in more if odd in sure for rank in odd.ranks}
    return found[0]._replace(
        ranks=tuple(dict.fromkeys(rank for odd in sure or found for rank in odd.ranks)),
        summary="; ".join(odd.summary for odd in found[:_MOST_CLAUSES])
        + f"; and so in {len(more)} more places" * bool(more)
        + (f", with {name_ranks(unsaid)}" if unsaid else ""),
        evidence=tuple(dict.fromkeys(each for odd in found[:_MOST_CLAUSES] for each in odd.evidence)),
        cure=next((odd.cure for odd in found if odd.cure), None),
    )


def _them(ranks: Sequence[int]) -> str:
    return "it" if len(ranks) == 1 else "them"


def _look_at_gpu(who: str) -> str:
    return f"look for a CUDA error in the output of {who}, and for an Xid in the kernel log there: that is the fault"
