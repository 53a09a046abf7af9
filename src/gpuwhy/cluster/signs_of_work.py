"""Whether a task whose stacks stay the same may still be getting somewhere.

Equal stacks prove nothing: a loop on one line has them too. A task has stopped only if none of its working threads has
run at all, or if it waits for other ranks, which NCCL does by spinning.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from gpuwhy.cluster.task_sample import Look, Seen
from gpuwhy.cluster.thread_use import Stirrings, Thread, Use
from gpuwhy.diagnosis.incident import user_frame
from gpuwhy.diagnosis.odd_stack import is_meeting
from gpuwhy.host.cpu_time import WORKING_BYTES_A_SECOND
from gpuwhy.knowledge.stack_activities import COLLECTIVES
from gpuwhy.model.activity import CallStack

# What a rank's flight recorder has unfinished. It may be working beside a message, or any call of Gloo's.
Unfinished = Literal["nccl collective", "other"]

_BUSY_SHARE = 0.05  # of a core, for one thread; a library's heartbeat takes less
_TRICKLE_BYTES_A_SECOND = 1024
# These tick in a job that hangs as they do in one that works.
_MONITOR_PROGRAMS = ("wandb-core", "wandb-service", "wandb-xpu", "gpu_stats", "nvidia-smi")
_MONITOR_CODE = re.compile(
    r"/(?:tqdm|wandb|tensorboardX?|mlflow|comet_ml|neptune|clearml|sentry_sdk|debugpy|elastic|compile_worker)/"
    r"|torch/utils/data/_utils/pin_memory\.py|torch/_inductor/runtime/compile_tasks\.py"
)
_LOADER_POLLS = re.compile(r"torch/utils/data/.*:(?:_try_get_data|_worker_loop)$")  # for a dead peer, every 5 s
_PLUMBING = re.compile(r"/(?:threading|queue|selectors|runpy|multiprocessing/\w+)\.py$|^<(?:frozen runpy|string)>$")


class Sign(NamedTuple):
    text: str  # completes "the job is left running, since ..."
    is_fading: bool = False  # it is older than the samples, and may be the job's last


def sign_of_work(
    first: Look, last: Look, stirrings: Stirrings, unfinished: Mapping[int, Unfinished], limit_seconds: float
) -> Sign | None:
    if first.counters != last.counters:
        return Sign("a counter in one of its loops still changes")
    waiting = {pid for pid, seen in last.processes.items() if _waits_for_ranks(seen, unfinished.get(pid))}
    stuck = {pid for pid in waiting if unfinished.get(pid) == "nccl collective" or is_meeting(last.processes[pid].main)}
    # While a rank waits for the others, what ticks beside it gets it nowhere.
    working = {
        pid: seen
        for pid, seen in last.processes.items()
        if pid not in stuck and waiting.isdisjoint(seen.ancestors) and not _is_monitor(seen, last)
    }
    seconds = last.time - first.time
    moved = trickled = 0
    computing = None
    for thread, use in last.threads.items():
        if (pid := thread[0]) in last.processes:
            earlier = first.threads.get(thread, Use())
            moved += use.io_bytes - earlier.io_bytes
            trickled += (use.io_bytes - earlier.io_bytes) * (pid in working and pid not in waiting)
            if pid not in waiting and use.cpu_seconds - earlier.cpu_seconds > _BUSY_SHARE * seconds:
                computing = last.processes[pid]
    if computing:
        return Sign(f"{'it' if computing.is_python else 'a program that it started'} is still computing")
    if moved > WORKING_BYTES_A_SECOND * seconds or trickled > _TRICKLE_BYTES_A_SECOND * seconds:
        return Sign("it is still reading or writing")
    stirred = [
        ((stirrings.woke_at if pid in waiting else stirrings.ran_at).get(thread, last.time), where)
        for pid, seen in working.items()
        for thread, where in _working_threads(pid, seen, last, main_only=pid in waiting)
    ]
    when, where = max(stirred, default=(None, ""))
    if when is None or stirrings.read_at - when >= limit_seconds:
        return None
    return Sign(f"{where} still runs now and then", is_fading=when <= first.time)


def _waits_for_ranks(seen: Seen, unfinished: Unfinished | None) -> bool:
    return (
        bool(unfinished) or is_meeting(seen.main) or any(re.search(COLLECTIVES, each.file) for each in seen.main[-1:])
    )


def _is_monitor(seen: Seen, look: Look) -> bool:
    """So is a program that the job's Python did not start, such as the launcher."""
    if seen.is_python:
        return seen.is_helper and _only_monitors(seen.main)
    started_by_python = any(look.processes[pid].is_python for pid in seen.ancestors if pid in look.processes)
    return seen.name.startswith(_MONITOR_PROGRAMS) or not started_by_python


def _only_monitors(stack: CallStack) -> bool:
    """By the outermost frame that is not Python's own: a loop may well run inside tqdm."""
    owner = next((frame for frame in stack if not _PLUMBING.search(frame.file)), None)
    return bool(owner and _MONITOR_CODE.search(owner.file))


def _working_threads(pid: int, seen: Seen, look: Look, main_only: bool) -> Iterator[tuple[Thread, str]]:
    """Native threads are left out, since they tick, unless they cannot be told from Python's."""
    if not seen.is_python:
        yield (pid, pid), "a program that it started"
        return
    if not _only_polls(seen.main):
        yield (pid, pid), _show(seen.main)
    for thread, stack in () if main_only else seen.others:
        if stack and not _only_monitors(stack):
            suspects = [(pid, thread)] if thread else [each for each in look.threads if each[0] == pid != each[1]]
            yield from ((each, _show(stack)) for each in suspects if each in look.threads)


def _only_polls(stack: CallStack) -> bool:
    caller = next((frame for frame in reversed(stack) if not _PLUMBING.search(frame.file)), None)
    return bool(caller and _LOADER_POLLS.search(f"{caller.file}:{caller.function}"))


def _show(stack: CallStack) -> str:
    frame = user_frame(stack) or (stack[-1] if stack else None)
    return f"the thread at {os.path.basename(frame.file)}:{frame.line}" if frame else "a thread"
