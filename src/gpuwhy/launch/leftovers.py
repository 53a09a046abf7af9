"""Warns of the processes that have outlived a job, and hold a GPU's memory or its reservation."""

import time
from collections.abc import Callable, Iterator, Sequence

from gpuwhy.host.holders import identified
from gpuwhy.model.findings import ReportWarning
from gpuwhy.model.units import show_size
from gpuwhy.record.gpu_facts import show_holder
from gpuwhy.record.schema import GpuUse

_GRACE_SECONDS = 1.0  # helpers such as multiprocessing's follow their parent within a moment
_MOST_NAMED = 8


def leftover_warnings(
    after: Sequence[GpuUse], reserved: Sequence[int], pids: Callable[[], list[int]], ended: float
) -> Iterator[ReportWarning]:
    """`reserved` are the GPUs that they keep reserved. `ended` is the job's end, on the monotonic clock."""
    held = [(use.gpu, each) for use in after for each in use.holders if each.descendant]
    while reserved and pids() and time.monotonic() < ended + _GRACE_SECONDS:
        time.sleep(0.02)
    alive = pids() if held or reserved else []
    for gpu, each in held:
        if each.pid in alive:
            size = show_size(each.used_bytes) if each.used_bytes else "memory"
            yield _warning(f"{show_holder(each)} outlived the job, and still holds {size} on GPU {gpu}", [each.pid])
    others = [pid for pid in alive if all(each.pid != pid for _, each in held)]
    if reserved and others:
        one = len(others) == 1
        who = show_holder(identified(others[0])) + ("" if one else f" and {len(others) - 1} more")
        gpus = f"GPU{'s' * (len(reserved) > 1)} {', '.join(map(str, reserved))}"
        yield _warning(f"{who} outlived the job, and keep{'s' * one} {gpus} reserved", others)


def _warning(summary: str, pids: Sequence[int]) -> ReportWarning:
    which = "it" if len(pids) == 1 else "them" if len(pids) <= _MOST_NAMED else f"the first {_MOST_NAMED}"
    return ReportWarning(
        "launch.leftover", f"{summary} (to end {which}: kill {' '.join(map(str, pids[:_MOST_NAMED]))})"
    )
