"""What other launches have reserved on this machine, and who waits."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from gpuwhy.host.gpus import Snapshot
from gpuwhy.model.facts import Fact
from gpuwhy.model.findings import Background, ReportWarning, Table, Unchecked
from gpuwhy.model.machine_state import Machine
from gpuwhy.model.units import show_duration, show_size

_OWN = "reserved for this job"


class Reservations(NamedTuple):
    states: dict[int, str]  # by a GPU's position: what to call it in place of idle
    facts: list[Fact]


class _Entry(NamedTuple):
    state: str
    uuids: tuple[str, ...]
    what: str
    who: str
    age_seconds: float


def read_reservations(snapshot: Snapshot, machine: Machine, warn: bool) -> Reservations:
    try:
        entries = list(_entries(snapshot, machine)) if sys.platform == "linux" and machine.gpus else []
    except FileNotFoundError:  # no launch has reserved anything yet
        entries = []
    except OSError as error:
        return Reservations({}, [Unchecked("reservations and the queue", f"{error.filename}: {error.strerror}")])
    states: dict[int, str] = {}
    facts: list[Fact] = []
    for gpu in machine.gpus:
        if first := next((entry for entry in entries if gpu.uuid in entry.uuids), None):
            states[gpu.position] = first.state
            looks_idle = gpu.job_index is not None and not (gpu.users or gpu.is_full)
            if warn and looks_idle and first.state != _OWN:
                facts.append(ReportWarning("gpu.busy", f"{gpu.label} is {first.state} by {first.who}"))
    rows = tuple((entry.state, entry.what, entry.who, show_duration(entry.age_seconds)) for entry in entries)
    table = Table("reservations and the queue", ("", "what", "by", "age"), rows)
    return Reservations(states, [*facts, Background(tables=(table,))] if rows else [])


def _entries(snapshot: Snapshot, machine: Machine) -> Iterator[_Entry]:
    """Reservations come first."""
    from gpuwhy.launch.reservation.choice import TOKEN_VARIABLE, show_claim
    from gpuwhy.launch.reservation.claims import Board

    with contextlib.closing(Board(create=False)) as board:
        claims = board.read()
    positions = {unit.uuid: gpu.position for gpu in snapshot.gpus for unit in (gpu, *gpu.instances)}
    own = machine.variables.get(TOKEN_VARIABLE, "").split()
    for claim in sorted(claims, key=lambda claim: claim.state == "waiting"):
        gpus = sorted({positions[uuid] for uuid in claim.uuids if uuid in positions})
        what = f"GPU{'s' * (len(gpus) > 1)} {', '.join(map(str, gpus))}"
        state = _OWN if claim.token in own else "reserved"
        if claim.state == "waiting":
            state, what = "awaited", f"{claim.wanted} of {what}" if claim.wanted < len(claim.uuids) else what
        share = "" if claim.share_bytes is None else f"{show_size(claim.share_bytes)} on "
        if gpus:  # else another container's
            yield _Entry(state, claim.uuids, share + what, show_claim(claim), max(0, time.time() - claim.since))
