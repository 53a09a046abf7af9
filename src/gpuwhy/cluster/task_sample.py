"""One look at all the processes of a task: which are its ranks, and where each stands."""

import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gpuwhy.cluster.hooked import Hooks, is_hooked
from gpuwhy.cluster.thread_use import Thread, Use, read_threads
from gpuwhy.host import processes
from gpuwhy.host.spy import Threads, spy_on
from gpuwhy.host.task_place import place_of
from gpuwhy.model.activity import CallStack
from gpuwhy.model.event_types import Frame
from gpuwhy.model.facts import Unknown
from gpuwhy.record.cluster_schema import ProcessStack
from gpuwhy.record.schema import Place

_MOST_PROCESSES = 200  # ranks come first
_LAUNCHERS = r"torch/distributed/(?:run|launch)\.py|deepspeed/launcher/"  # they poll, whatever their ranks do


class Seen(NamedTuple):
    """One process."""

    name: str
    ancestors: tuple[int, ...]
    is_python: bool = False
    is_helper: bool = True
    main: CallStack = ()
    others: tuple[tuple[int | None, CallStack], ...] = ()  # its other Python threads, with their ids where known


class Look(NamedTuple):
    time: float
    stacks: tuple[ProcessStack, ...]
    world_size: int | None
    position: object  # every thread's stack, and how many collectives have been called
    counters: object
    processes: Mapping[int, Seen]  # by pid, without the launchers that are Python
    threads: Mapping[Thread, Use]


def look_at(pids: Sequence[int], place: Place, hooks: Hooks) -> Look:
    """`pids` are the task's processes, parents before their children. `place` is the task's own."""
    pythons = [pid for pid in pids if processes.is_python(pid)]
    answers = hooks.describe(pythons)
    places = {pid: place_of(processes.variables(pid) | answers.get(pid, {}).get("variables", {})) for pid in pythons}
    ranks = _ranks(places, answers, place)
    stacks, positions, counters = [], {}, {}
    seen = {pid: _seen(pid) for pid in pids if pid not in places}
    for pid in sorted(pythons, key=lambda pid: pid not in ranks)[:_MOST_PROCESSES]:
        answer = answers.get(pid, {})
        threads, route, unreadable, spied_counters = _threads(pid, answer, hooks)
        frames = threads[0] if threads else ()
        rank = next((ranks[each] for each in (pid, *processes.ancestors(pid)) if each in ranks), None)
        if pid not in ranks and rank is None and any(re.search(_LAUNCHERS, frame.file) for frame in frames):
            continue
        stacks.append(ProcessStack(pid, rank, pid not in ranks, None, frames, route, unreadable))
        positions[pid] = (frames, frozenset(threads), answer.get("calls"))
        counters[pid] = (spied_counters, answer.get("counters"))
        others = _with_ids(answer) if answer else tuple((None, stack) for stack in threads[1:])
        seen[pid] = _seen(pid)._replace(is_python=True, is_helper=pid not in ranks, main=frames, others=others)
    sizes = (answers.get(pid, {}).get("world_size") or places[pid].world_size for pid in ranks)
    world_size = max(filter(None, sizes), default=None)
    return Look(time.monotonic(), tuple(stacks), world_size, positions, counters, seen, read_threads(pids))


def _seen(pid: int) -> Seen:
    return Seen(processes.read(pid, "comm").decode(errors="replace").strip(), tuple(processes.ancestors(pid)))


def _described(answer: Mapping[str, Any]) -> Threads:
    return tuple(tuple(Frame(*frame) for frame in frames) for frames in answer["threads"])


def _with_ids(answer: Mapping[str, Any]) -> tuple[tuple[int | None, CallStack], ...]:
    return tuple(zip(answer["other_thread_ids"], _described(answer)[1:], strict=True))


def _threads(pid: int, answer: Mapping[str, Any], hooks: Hooks) -> tuple[Threads, str | None, str | None, int | None]:
    """The stacks, the route that gave them or why none did, and a hash of the counters."""
    spied = spy_on(pid)
    if not isinstance(spied, Unknown):
        return spied.threads, "py-spy", None, spied.counters
    if answer:
        return _described(answer), "hook", None, None
    if threads := hooks.raw_stacks(pid):
        return threads, "faulthandler", None, None
    unhooked = "it has no hook (--no-hook; Python's -I, -E or -S; or a new PYTHONPATH)"
    hook = "its hook does not answer" if is_hooked(pid) else unhooked
    return (), None, f"{spied.reason}, and {hook}", None


def _ranks(places: Mapping[int, Place], answers: Mapping[int, Mapping[str, Any]], task: Place) -> dict[int, int | None]:
    """By pid. A rank's children inherit all that says which rank it is, so the eldest is the rank itself."""
    joined = [(answers[pid]["rank"], pid) for pid in places if pid in answers]
    launched = [(place.rank, pid) for pid, place in places.items() if place != task]
    ranks: dict[int, int | None] = {}
    for rank, pid in (*joined, *launched):
        if rank is not None and rank not in ranks.values():
            ranks.setdefault(pid, rank)
    return ranks or dict.fromkeys(list(places)[:1], task.rank)
