"""What keeps a reservation's lock open once gpuwhy has gone. It ends when the job's last process has."""

import os
import time

from gpuwhy.host import processes
from gpuwhy.launch.reservation.claims import name_heirs

_POLL_SECONDS = 0.2
_CLAIM = 1  # its descriptor


def linger(token: str, *pids: str) -> None:
    """The job is the given processes, those below them, and any that carry the reservation's token."""
    known = _identify(list(map(int, pids)))
    length, named = os.fstat(_CLAIM).st_size, None
    while known := _still_there(known) or _identify(_marked(token)):
        if known != named:
            name_heirs(_CLAIM, length, [pid for pid, _ in sorted(known, key=lambda each: each[::-1])])  # oldest first
            named = known
        time.sleep(_POLL_SECONDS)


def _identify(pids: list[int]) -> set[tuple[int, int]]:
    found = ((pid, processes.status(pid)) for pid in pids)
    return {(pid, status.start_ticks) for pid, status in found if status and status.state not in "ZX"}


def _still_there(known: set[tuple[int, int]]) -> set[tuple[int, int]]:
    alive = [pid for pid, _ in known & _identify([pid for pid, _ in known])]
    return _identify(alive + processes.descendants(alive))


def _marked(token: str) -> list[int]:
    return [pid for pid in processes.all_pids() if token.encode() in processes.read(pid, "environ")]
