"""Whether a job that was watched for some seconds hangs. A stack that stays the same is not enough: so may a loop's."""

import re
from collections.abc import Sequence

from gpuwhy.diagnosis.card_load import by_gpu, has_pulses
from gpuwhy.diagnosis.drivers import Driver
from gpuwhy.diagnosis.odd_stack import show_calls
from gpuwhy.diagnosis.stack_activity import has_frame
from gpuwhy.engine.slowness import who
from gpuwhy.host.cpu_time import WORKING_BYTES_A_SECOND
from gpuwhy.inside.own_code import is_own
from gpuwhy.knowledge.stack_activities import TORCH_LOADER, Activity
from gpuwhy.model.facts import Fact, Member, Stack, observed
from gpuwhy.model.findings import Evidence
from gpuwhy.model.units import show_duration
from gpuwhy.running.file_locks import LockWait

SOURCE = "stacks"
_RESTS_BELOW = 0.05  # of a core, for each process
_FOR_OTHERS: tuple[Activity, ...] = ("collective", "backward", "sync")


def stands_still(driver: Driver) -> bool:
    """A step of a millisecond between long waits may be in no sample, but it prints, or takes a batch from a pipe."""
    if not driver.is_readable or len({each.calls for each in driver.as_seen}) > 1:
        return False
    awaits_workers = has_frame(driver.as_seen[0].calls, TORCH_LOADER)
    uses = (use for each in driver.profiles for use in (each.cpu, *(each.workers if awaits_workers else ())))
    return not any(use.has_read_or_written for use in uses)


def hangs(drivers: Sequence[Driver]) -> bool:
    """Nothing moves, and the job waits for a part of itself."""
    if not drivers or not all(map(stands_still, drivers)):
        return False
    stretches = drivers[0].stretches
    if any(each.io_bytes > WORKING_BYTES_A_SECOND * each.seconds for each in stretches):
        return False
    doing = [each.as_seen[0].activity for each in drivers]
    if "serving" in doing or "starting" in doing:  # the other ranks then wait for a request, or for a download
        return False
    if len(drivers) > 1 and any(each in _FOR_OTHERS for each in doing):
        # Ranks that wait in NCCL keep a core and their GPU fully busy. One that does neither has stopped.
        return all(map(rests, drivers)) or any(rests(each) and not has_pulses(each.readings) for each in drivers)
    loads = by_gpu(each for driver in drivers for each in driver.readings).values()
    if any(map(has_pulses, loads)) or any(each.cores_used > _RESTS_BELOW * len(drivers) for each in stretches):
        return False
    return any(map(_waits_for_itself, drivers))


def awaited_turn(drivers: Sequence[Driver], waits: Sequence[LockWait]) -> str | None:
    """Of a job that stands still at a file's lock, which another program may yet release. Its own is a hang."""
    if not all(stands_still(each) or (waits and not each.is_readable and rests(each)) for each in drivers):
        return None
    if waits:
        return next((f"is waiting for a lock on {wait.show()}" for wait in waits if not wait.is_the_jobs_own), None)
    # The kernel does not list a wait on a network disk, nor to a container one for a process outside it.
    lines = (each.stretches[-1].source.get(each.as_seen[0].calls[-1], "") for each in drivers)
    is_locking = any(re.search(r"\b(?:flock|lockf)\(", line) for line in lines)
    return "is waiting for a file's lock, whose holder is not known" if is_locking else None


def rests(driver: Driver) -> bool:
    uses = (use for profile in driver.profiles for use in (profile.cpu, *profile.workers))
    return all(use.computing <= _RESTS_BELOW for use in uses)


def _waits_for_itself(driver: Driver) -> bool:
    """A queue, a future, a socket or a sleep may as well be an idle server's. A lock on the user's own line is not."""
    doing = driver.as_seen[0]
    if doing.activity == "blocked":
        return is_own(doing.calls[-1].file)
    return doing.activity in (*_FOR_OTHERS, "model") or has_frame(doing.calls, TORCH_LOADER)


def hang_facts(drivers: Sequence[Driver], host: str, world_size: int | None) -> list[Fact]:
    span = show_duration(sum(each.seconds for each in drivers[0].stretches))
    still = Evidence(SOURCE, None, f"no stack changed in {span}, and nothing was read or written")
    facts: list[Fact] = [observed("stalled", still, "stop", "watch", host=host)]
    for driver in drivers:
        profile, calls = driver.profile, driver.as_seen[0].calls
        source = Evidence(SOURCE, None, f"{who(driver)}: {show_calls(calls)}")
        facts += [Stack(source, profile.rank, host, calls), Member(source, profile.rank, world_size, host, profile.pid)]
        facts += (Stack(source, profile.rank, host, worker, helper=True) for worker in profile.worker_calls[-1:])
    return facts
