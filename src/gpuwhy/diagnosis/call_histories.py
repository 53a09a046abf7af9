"""All ranks' flight recorders side by side: how far each rank had got in each process group."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from gpuwhy.model.collectives import DEFAULT_GROUP, Call, Calls, Count, Group
from gpuwhy.model.findings import Evidence

# No rank can finish one of these until every rank has joined it. The root of a broadcast can.
_NEEDS_EVERY_RANK = re.compile(r"all_?reduce|all_?gather|reduce_?scatter|barrier", re.I)
_ALL_TO_ALL = re.compile(r"all_?to_?all", re.I)  # it needs only those with which it has something to exchange
_MOST_BUFFERED = 64  # calls by which a root may run ahead of a rank that has stopped


class Histories:
    def __init__(self, dumps: Sequence[Calls]) -> None:
        self._dumps = dumps
        self.sources: dict[int, Evidence] = {}
        self.calls: dict[int, list[Call]] = {}
        own: dict[int, list[Calls]] = defaultdict(list)
        for dump in dumps:
            own[dump.rank].append(dump)
        for rank, its in sorted(own.items()):
            self.sources[rank] = max(its, key=lambda dump: dump.waiting).source
            self.calls[rank] = _merged(its)
        self.collectives: dict[Group, dict[int, dict[int, Call]]] = defaultdict(dict)  # by number, then by rank
        self._counts: dict[Group, dict[int, Count]] = defaultdict(dict)
        self._listed = {call.group: dump.members.get(call.group.name, ()) for dump in dumps for call in dump.calls}
        fullest = max(map(len, self.calls.values()), default=0)
        for rank, calls in self.calls.items():
            # Of a dump of unfinished calls alone, what is not there had ended, unless the recorder was full.
            omits_finished = len(calls) < fullest and not any(call.done for call in calls)
            for call in calls:
                if not call.is_message:
                    self._add(rank, call, omits_finished and not any(dump.counts for dump in own[rank]))
        self._add_counts(own)
        self.unfinished = {rank: self._unfinished(calls) for rank, calls in self.calls.items()}

    def _add(self, rank: int, call: Call, omits_finished: bool) -> None:
        self.collectives[call.group].setdefault(call.sequence, {})[rank] = call
        finished = call.done and not (self.is_old_gloo(call.group) and call is self.calls[rank][-1])
        counts = self._counts[call.group]
        earlier = counts[rank].finished if rank in counts else (call.sequence - 1) * omits_finished
        counts[rank] = Count(call.sequence, call.sequence if finished else min(earlier, call.sequence - 1))

    def _add_counts(self, own: dict[int, list[Calls]]) -> None:
        """A group's own counts are believed if they fit the calls of some rank that kept both."""
        believed = set()
        for dump in self._dumps:
            for group in {call.group for call in dump.calls}:
                if group.name in dump.counts and group.backend != "gloo":
                    believed.add(group)
        for group in believed:
            for rank in self._listed[group]:
                for dump in own.get(rank, ()):
                    if group.name in dump.counts and (not dump.calls or dump.calls[0].group.backend == group.backend):
                        seen = self._counts[group].get(rank, Count(0, 0))
                        self._counts[group][rank] = Count(*map(max, seen, dump.counts[group.name]))

    def _unfinished(self, calls: list[Call]) -> list[Call]:
        waits = [call for call in calls if not call.done]
        last = calls[-1] if calls and not waits else None
        if last and self.is_old_gloo(last.group) and _NEEDS_EVERY_RANK.search(last.operation):
            counts = self._counts[last.group]
            if self._least_called[last.group] < last.sequence or len(counts) < len(self.members(last.group)):
                return [last]  # it can only have timed out
        return waits

    @cached_property
    def _least_called(self) -> dict[Group, int]:
        return {
            group: min((each.called for each in counts.values()), default=0) for group, counts in self._counts.items()
        }

    def members(self, group: Group) -> Sequence[int]:
        """Where no dump lists them, those that are known."""
        return self._listed.get(group) or self._unlisted.get(group, ())

    @cached_property
    def _unlisted(self) -> dict[Group, list[int]]:
        everyone = list(self.calls)
        return {group: everyone if group.name == DEFAULT_GROUP else list(its) for group, its in self._counts.items()}

    def lists_members(self, group: Group) -> bool:
        return bool(self._listed.get(group))

    def is_old_gloo(self, group: Group) -> bool:
        """Its recorder lists no members, keeps no send or receive, and marks a call that timed out as finished."""
        return group.backend == "gloo" and not self.lists_members(group)

    def count(self, rank: int, group: Group) -> Count:
        return self._counts[group].get(rank, Count(0, 0))

    def lost_unfinished_calls(self, rank: int) -> bool:
        """Its recorder was full, and dropped calls that it still waited in."""
        first = {call.group: call for call in reversed(self.unfinished[rank]) if not call.is_message}
        return any(0 < self.count(rank, group).finished < call.sequence - 1 for group, call in first.items())

    @cached_property
    def left_behind(self) -> dict[int, list[Call]]:
        """For each rank, its unfinished calls that others had finished, which they could not have done without it."""
        finished = {
            group: sorted((each.finished for each in counts.values()), reverse=True)
            for group, counts in self._counts.items()
        }

        def is_over(call: Call) -> bool:
            if call.is_message or call.group.backend == "gloo":
                return False
            others = finished[call.group]
            if _ALL_TO_ALL.search(call.operation):
                return others[min(max(len(self.members(call.group)) // 2, 1), len(others)) - 1] >= call.sequence
            return bool(_NEEDS_EVERY_RANK.search(call.operation)) and others[0] >= call.sequence

        over = {rank: list(filter(is_over, calls)) for rank, calls in self.unfinished.items()}
        return {rank: calls for rank, calls in over.items() if calls}

    @cached_property
    def outdated(self) -> set[int]:
        """The ranks that went on after their dump: another finished a call that they had not yet made."""
        ranks: set[int] = set()
        for group, counts in self._counts.items():
            shared = (
                call.sequence
                for made in self.collectives[group].values()
                for rank, call in made.items()
                if call.sequence <= counts[rank].finished and _NEEDS_EVERY_RANK.search(call.operation)
            )
            reached = max([0, *shared, *(count.finished - _MOST_BUFFERED for count in counts.values())])
            behind = (rank for rank, count in counts.items() if count.called < reached)
            ranks.update(rank for rank in behind if rank not in self.collectives[group].get(reached, ()))
        return ranks

    @property
    def far_from_the_rest(self) -> set[int]:
        """The few that are many calls ahead of a group, or behind it, when most of it stands at one call."""
        ranks: set[int] = set()
        for counts in filter(None, self._counts.values()) if self.outdated else ():
            usual, alike = Counter(count.finished for count in counts.values()).most_common(1)[0]
            if 4 * alike >= 3 * len(counts) > 6:
                ranks.update(
                    rank
                    for rank, count in counts.items()
                    if count.finished > usual + _MOST_BUFFERED or count.called < usual - _MOST_BUFFERED
                )
        return ranks if 4 * len(ranks) <= len(self.calls) else set()

    @cached_property
    def are_mostly_behind(self) -> bool:
        """A few ranks may lose sight of their GPU. Most can be behind only if they were asked sooner."""
        return 2 * len(self.outdated.union(rank for rank, calls in self.left_behind.items() if calls[1:])) > len(
            self.calls
        )

    @property
    def show_a_running_job(self) -> bool:
        if any(dump.timed_out for dump in self._dumps):
            return False
        waiting = [dump for dump in self._dumps if dump.waiting]
        are_fresh = 2 * sum(dump.is_fresh for dump in waiting) > len(waiting)
        return are_fresh or bool(self.outdated) or len(self.left_behind) > max(2, len(self.calls) / 4)


def histories_of(dumps: Sequence[Calls]) -> Histories:
    """A rank that wrote no dump may still have an earlier launch's in the folder."""
    histories = Histories(dumps)
    strays = histories.far_from_the_rest
    return Histories([dump for dump in dumps if dump.rank not in strays]) if strays else histories


def _merged(dumps: Sequence[Calls]) -> list[Call]:
    """Each backend has a recorder of its own, and one may have been dumped twice."""
    if len(dumps) == 1:
        return list(dumps[0].calls)
    by_age = sorted(dumps, key=lambda dump: (dump.calls[-1].made_at_ns if dump.calls else 0, not dump.waiting))
    latest = {call.group.backend: dump for dump in by_age for call in dump.calls}
    calls = (call for backend, dump in latest.items() for call in dump.calls if call.group.backend == backend)
    return sorted(calls, key=lambda call: call.made_at_ns)
