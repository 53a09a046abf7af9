"""Takes the loads of the GPUs that a job holds, and tells its share of them from its neighbours'."""

import time
from collections.abc import Sequence

from gpuwhy.host.nvml import Nvml
from gpuwhy.model.activity import Load, Reading
from gpuwhy.record.gpu_facts import MPS_SERVER, is_working, show_holder
from gpuwhy.record.schema import GpuUse, Holding

CLOSE_SECONDS = 4.0  # between close looks, which cost milliseconds for each GPU
_RETRY_SECONDS = 300  # MIG and some virtual GPUs never say how busy they are


class LoadReader:
    def __init__(self, nvml: Nvml, close_seconds: float = CLOSE_SECONDS) -> None:
        self._nvml, self._close_seconds = nvml, close_seconds
        self._close_at = time.monotonic()
        self._retry_at, self._was_answered = 0.0, True

    def read(self, uses: Sequence[GpuUse]) -> list[Reading]:
        held = {use.gpu: use for use in uses if any(each.relation == "job" for each in use.holders)}
        now = time.monotonic()
        if now < self._retry_at or not held:
            return []
        since = now - self._close_at
        is_close = since >= self._close_seconds
        shared = [gpu for gpu, use in held.items() if any(each.relation != "job" for each in use.holders)]
        loads = self._nvml.loads(list(held), min(since, 2 * CLOSE_SECONDS) if is_close else None, shared)
        self._close_at = now if is_close else self._close_at
        is_passing, self._was_answered = loads is None and self._was_answered, loads is not None  # a busy driver
        self._retry_at = 0 if loads or is_passing else now + _RETRY_SECONDS
        return [_reading(now, load, held[load.gpu]) for load in loads or ()]


def own_pids(uses: Sequence[GpuUse]) -> set[int]:
    """Those of the watched processes that hold these GPUs."""
    return {held.pid for use in uses for held in use.holders if held.descendant and held.pid}


def may_be_the_jobs(use: GpuUse) -> bool:
    return use.used_bytes is None or any(each.relation != "outside" or _hides_whose(each) for each in use.holders)


def _hides_whose(held: Holding) -> bool:
    """An MPS server runs its clients' kernels, and NVML may list it alone, or give it their shares."""
    return held.relation == "unknown" or held.name.startswith(MPS_SERVER)


def _reading(now: float, load: Load, use: GpuUse) -> Reading:
    reading = Reading(now, load, tuple(each.pid for each in use.holders if each.descendant and each.pid))
    shares = load.by_pid
    # In a container NVML may count by the host's pids, and then nobody's share is known.
    if not shares or not shares.keys() <= {each.pid for each in use.holders if not _hides_whose(each)}:
        return reading
    working = [(each, shares[each.pid]) for each in use.holders if each.pid in shares and each.pid]
    return reading._replace(
        own=sum(share for each, share in working if each.relation == "job"),
        neighbours={show_holder(each): share for each, share in working if each.relation != "job" and is_working(each)},
    )
