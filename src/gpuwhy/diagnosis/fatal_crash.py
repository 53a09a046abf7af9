"""Of the crashes that were seen, the one that belongs to the failure: a job can outlive its children's."""

import os
import re
from typing import TYPE_CHECKING, NamedTuple

from gpuwhy.diagnosis.crash_site import Site, site_of
from gpuwhy.diagnosis.recorded_tasks import Owners, is_launcher
from gpuwhy.knowledge.native_libraries import readable
from gpuwhy.model.crashes import SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGNALS, SIGSEGV, Crash
from gpuwhy.model.facts import Look
from gpuwhy.model.findings import Evidence, Where

if TYPE_CHECKING:
    from gpuwhy.diagnosis.incident import Incident

_NAMES = {SIGSEGV: "SIGSEGV", SIGABRT: "SIGABRT", SIGBUS: "SIGBUS", SIGILL: "SIGILL", SIGFPE: "SIGFPE"}
_OF_A_SIGNAL = ("crash", "bus_error", "float_trap")
_OF_A_DEATH = ("child_failed", "worker_died", "peer_lost")
_UNTELLING = ("ordinary_error", "unclear_error")


class FatalCrash(NamedTuple):
    site: Site
    evidence: tuple[Evidence, ...]
    where: Where
    is_named: bool  # a status or an error gives its pid or its signal; else the job only failed after it
    is_the_failure: bool  # and not just the end of a process that had said what was wrong


def fatal_crash(incident: "Incident") -> FatalCrash | None:
    looks = [look for look in incident.all(Look) if isinstance(look.seen, Crash)]
    if not looks:
        return None
    owners = Owners(incident.facts)
    failing = owners.of(incident.fault.source.source)
    pids, signals = _named_pids(incident), _named_signals(incident)

    def closeness(look: Look) -> tuple[bool, ...]:
        task, pid = owners.of(look.source.source), look.seen.pid
        by_pid = pid in pids or (task is not None and pid == task.pid and bool(task.status))
        return by_pid or look.seen.signal in signals, task is failing, by_pid, bool(look.seen.native)

    look = max(reversed(looks), key=closeness)  # of equals, the latest
    crash, task, is_named = look.seen, owners.of(look.source.source), closeness(look)[0]
    site = site_of(crash)
    evidence = _evidence(look.source, site)
    rank = crash.rank if crash.rank is not None or not task or is_launcher(task) else task.rank
    where = Where(file=site.own_frame.file, line=site.own_frame.line) if site.own_frame else Where()
    if _is_the_failure(site, incident, is_named):
        where = where._replace(rank=rank, host=task.host if task and rank is not None else None)
        return FatalCrash(site, evidence, where, is_named, True)
    is_its_end = is_named and task is failing and incident.fault.rank in (None, rank) and not crash.in_native_thread
    return FatalCrash(site, evidence, where, True, False) if is_its_end and not incident.fault.frames else None


def _named_pids(incident: "Incident") -> set[int]:
    pids = {seen.fault.pid for seen in incident.faults if seen.fault.pid and not seen.survived}
    return pids | set(map(int, re.findall(r"(?i)\bpid\b\D{1,6}(\d{1,9})", incident.errors)))


def _named_signals(incident: "Incident") -> set[int]:
    statuses = {seen.fault.event.status or 0 for seen in incident.faults if not seen.survived}
    spellings = (*SIGNALS.items(), *((name, number) for number, name in _NAMES.items()))
    in_words = {number for name, number in spellings if name.lower() in incident.errors.lower()}
    return in_words | {-status if status < 0 else status - 128 for status in statuses}


def _is_the_failure(site: Site, incident: "Incident", is_named: bool) -> bool:
    fault = incident.fault
    if incident.symptom in _OF_A_SIGNAL:
        return is_named
    if incident.symptom == "shm_full":  # PyTorch's guess at any bus error in a worker, which the address settles
        return is_named and site.kind in ("shared_memory", "mapped_file")
    if incident.symptom in _OF_A_DEATH:
        # A rank that has lost its peer throws, and aborts.
        return not (incident.symptom == "peer_lost" and site.follows_an_exception)
    if incident.symptom not in _UNTELLING or not is_named:
        return False
    if fault.frames:  # a parent's exception, about its child
        return bool(re.search(r"SIG[A-Z]{3}|(?:by|with) signal", fault.event.message))
    return site.crash.signal != SIGABRT or site.in_the_allocator or site.failed_an_assertion


def _evidence(source: Evidence, site: Site) -> tuple[Evidence, ...]:
    if source.line is not None:  # the job printed the stack itself
        return (source,)
    crash, lines = site.crash, []
    if frame := site.culprit or next(iter(crash.native), None):
        function = f" in {readable(frame.function)}" if frame.function else ""
        lines.append(f"{_NAMES[crash.signal]} at {os.path.basename(frame.library)}+{frame.offset:#x}{function}")
    python = dict.fromkeys(filter(None, (*crash.frames[-1:], site.own_frame)))
    lines += [f'File "{frame.file}", line {frame.line} in {frame.function}' for frame in python]
    return tuple(source._replace(text=line) for line in lines)
