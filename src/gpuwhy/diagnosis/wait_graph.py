"""Who waits for whom, over the collectives, sends and receives of every process group."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from gpuwhy.diagnosis.call_histories import Histories
from gpuwhy.model.collectives import DEFAULT_GROUP, Call


class Wait(NamedTuple):
    """One call, which has not ended."""

    call: Call
    waiters: tuple[int, ...]
    absent: tuple[int, ...]  # they have not made it, or left no dump
    held: tuple[int, ...]  # they have made it, behind an earlier call that has not ended either
    is_first: bool  # it is the oldest unfinished call of some waiter
    is_guess: bool = False  # its group's members are not known, and any rank that waits nowhere may be one


class WaitGraph:
    """A rank points to the calls that it is in, and a call to the ranks that it lacks, so the size stays linear."""

    def __init__(self, histories: Histories, undumped: Collection[int]) -> None:
        self._histories, self._undumped = histories, undumped
        self.unfinished = {rank: calls for rank, calls in histories.unfinished.items() if rank not in undumped}
        self._messages = {
            (rank, call.queue): call
            for rank, calls in self.unfinished.items()
            for call in calls[::-1]
            if call.is_message
        }
        self._nowhere = [*undumped, *(rank for rank, calls in self.unfinished.items() if not calls)]
        waits: dict[Hashable, Wait] = {}
        self._edges: dict[Hashable, list[Hashable]] = defaultdict(list)
        for rank, calls in self.unfinished.items():
            for call in _ends_of_queues(calls):
                key = (rank, call.queue) if call.is_message else (call.group, call.sequence)
                if key not in waits:
                    waits[key] = wait = self._message(rank, call) if call.is_message else self._collective(call)
                    self._edges[key] = [*wait.absent, *wait.held]
                self._edges[rank].append(key)
        self.waits = sorted(waits.values(), key=lambda wait: (not wait.is_first, wait.call.is_message))
        self._reversed: dict[Hashable, list[Hashable]] = defaultdict(list)
        for node, targets in self._edges.items():
            for target in targets:
                self._reversed[target].append(node)

    def _is_first(self, rank: int, call: Call) -> bool:
        return self.unfinished[rank][0] is call and not self._histories.lost_unfinished_calls(rank)

    def _is_held(self, rank: int, call: Call) -> bool:
        return call.state != "started" and not self._is_first(rank, call)

    def _collective(self, call: Call) -> Wait:
        histories, group = self._histories, call.group
        made = {
            rank: its
            for rank, its in histories.collectives[group][call.sequence].items()
            if self.unfinished.get(rank) and (not its.done or its is self.unfinished[rank][0])
        }
        absent = [
            rank
            for rank in histories.members(group)
            if rank in self._undumped or histories.count(rank, group).called < call.sequence
        ]
        is_guess = False
        if not histories.lists_members(group):
            if group.name == DEFAULT_GROUP:
                absent = sorted({*absent, *self._undumped})
            elif is_guess := not absent:
                absent = [rank for rank in self._nowhere if not histories.count(rank, group).called]
        held = tuple(rank for rank, its in made.items() if self._is_held(rank, its))
        is_first = any(self._is_first(rank, its) for rank, its in made.items())
        return Wait(call, tuple(made), tuple(absent), held, is_first, is_guess)

    def _message(self, rank: int, call: Call) -> Wait:
        is_first = self._is_first(rank, call)
        if call.peer is None:
            others = self._histories.members(call.group)
            return Wait(call, (rank,), tuple(each for each in self._nowhere if each in others), (), is_first, True)
        wanted = call._replace(operation="recv" if call.operation == "send" else "send", peer=rank)
        answer = self._messages.get((call.peer, wanted.queue))
        answer = answer or self._messages.get((call.peer, wanted._replace(peer=None).queue))
        if answer is None:
            return Wait(call, (rank,), (call.peer,), (), is_first)
        held = tuple(each for each, its in ((rank, call), (call.peer, answer)) if self._is_held(each, its))
        return Wait(call, tuple(sorted((rank, call.peer))), (), held, is_first)

    def knots(self, explained: Iterable[int]) -> Iterator[list[int]]:
        """Each set of ranks that wait only for one another, and not for any of `explained`."""
        settled = _reach(self._reversed, explained)
        for rank in self.unfinished:
            while self.unfinished[rank] and rank not in settled:
                node: Hashable = rank
                while True:
                    ahead, behind = _reach(self._edges, [node]), _reach(self._reversed, [node])
                    further = [each for each in ahead if each not in behind]
                    if not further:
                        break
                    node = further[-1]
                settled.update(behind)
                if len(knot := sorted(each for each in ahead if isinstance(each, int))) > 1:
                    yield knot


def _ends_of_queues(calls: list[Call]) -> list[Call]:
    """The first of each queue says whom it waits for now; a group's last, who else has stopped short."""
    first = {call.queue: call for call in reversed(calls)}
    last = {call.queue: call for call in calls if not call.is_message}
    return [call for call in calls if call is first[call.queue] or call is last.get(call.queue)]


def _reach(edges: Mapping[Hashable, list[Hashable]], starts: Iterable[Hashable]) -> dict[Hashable, None]:
    """In order of distance."""
    found = dict.fromkeys(starts)
    queue = list(found)
    for node in queue:
        for target in edges.get(node, ()):
            if target not in found:
                found[target] = None
                queue.append(target)
    return found
