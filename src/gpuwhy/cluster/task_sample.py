"""One look at all the processes of a task: which are its ranks, where each stands, and whether anything moves."""

import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gpuwhy.cluster.hooked import Hooks, is_hooked
from gpuwhy.host import processes
from gpuwhy.host.cpu_time import WORKING_BYTES_A_SECOND, cpu_seconds, io_bytes
from gpuwhy.host.spy import Threads, spy_on
from gpuwhy.host.task_place import place_of
from gpuwhy.model.event_types import Frame
from gpuwhy.model.facts import Unknown
from gpuwhy.record.cluster_schema import ProcessStack
from gpuwhy.record.schema import Place

_MOST_PROCESSES = 200  # ranks come first
_LAUNCHERS = r"torch/distributed/(?:run|launch)\.py|deepspeed/launcher/"  # they poll, whatever their ranks do
_BUSY_SHARE = 0.1  # of a core


class Look(NamedTuple):
    time: float
    stacks: tuple[ProcessStack, ...]
    world_size: int | None
    position: object  # every thread's stack, and how many collectives have been called
    counters: object
    native_cpu_seconds: float  # used by the processes that are not Python
    io_bytes: int

    def activity_since(self, earlier: "Look") -> str | None:
        """A sign of work between two looks at the same position."""
        seconds = self.time - earlier.time
        if self.counters != earlier.counters:
            return "a counter in one of its loops still changes"
        if self.native_cpu_seconds - earlier.native_cpu_seconds > _BUSY_SHARE * seconds:
            return "a program that it started is still computing"
        if self.io_bytes - earlier.io_bytes > WORKING_BYTES_A_SECOND * seconds:
            return "it is still reading or writing"
        return None


def look_at(pids: Sequence[int], place: Place, hooks: Hooks) -> Look:
    """`pids` are the task's processes, parents before their children. `place` is the task's own."""
    pythons = [pid for pid in pids if processes.is_python(pid)]
    answers = hooks.describe(pythons)
    places = {pid: place_of(processes.variables(pid) | answers.get(pid, {}).get("variables", {})) for pid in pythons}
    ranks = _ranks(places, answers, place)
    stacks, positions, counters = [], {}, {}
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
    sizes = (answers.get(pid, {}).get("world_size") or places[pid].world_size for pid in ranks)
    natives = [pid for pid in pids if pid not in places]
    return Look(
        time.monotonic(),
        tuple(stacks),
        max(filter(None, sizes), default=None),
        positions,
        counters,
        sum(map(cpu_seconds, natives)),
        sum(map(io_bytes, [*natives, *positions])),
    )


def _threads(pid: int, answer: Mapping[str, Any], hooks: Hooks) -> tuple[Threads, str | None, str | None, int | None]:
    """The stacks, the route that gave them or why none did, and a hash of the counters."""
    spied = spy_on(pid)
    if not isinstance(spied, Unknown):
        return spied.threads, "py-spy", None, spied.counters
    if answer:
        return tuple(tuple(Frame(*frame) for frame in frames) for frames in answer["threads"]), "hook", None, None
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
