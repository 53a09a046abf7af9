"""Why a GPU waits: the one activity that keeps it idle, step after step.

Start-up, a first compile, an evaluation, one checkpoint, an idle server and a model that is merely small give no wait.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from gpuwhy.diagnosis.card_load import WAITS_BELOW, busy, by_gpu, demand, mean
from gpuwhy.diagnosis.drivers import FEWEST_LAPS, Driver
from gpuwhy.diagnosis.stack_activity import ON_THE_MODEL, Samples
from gpuwhy.knowledge import stack_activities as known
from gpuwhy.knowledge.stack_activities import Activity
from gpuwhy.model.activity import CpuUse

Shortage = Literal["workers", "cores", "reads", "restarts"]

_LEAST_SHARE, _LEAST_MIXED_SHARE = 1 / 3, 0.45
_NEARLY_ALL, _QUEUED, _RESTS = 0.85, 0.35, 0.55
_MIXED: tuple[Activity, ...] = ("logging", "sync", "python", "sleeping")  # one piece of work may be all of these
_BLAMED: tuple[Activity, ...] = ("input", "saving", "compiling", *_MIXED)
_WITH_THE_OTHERS: tuple[Activity, ...] = ("collective", "sync", *ON_THE_MODEL)


class Wait(NamedTuple):
    activity: Activity
    share: float  # of all the time
    driver: Driver
    samples: Samples  # those in that activity; none if no stack could be read
    ranks_waiting: int = 0  # for this one
    is_settled: bool = True  # false until it has been seen to be a habit


def wait_in(drivers: Sequence[Driver], *, is_young: bool = False, evaluation_counts: bool = False) -> Wait | None:
    if any(each.is_starting or (each.is_evaluating and not evaluation_counts) for each in drivers):
        return None
    if straggler := _straggler([each for each in drivers if each.is_readable]):
        return straggler
    waits = (_own_wait(each) if each.is_readable else _seen_in_the_workers(each) for each in drivers)
    longest = max(filter(None, waits), key=lambda wait: wait.share, default=None)
    if longest is None or (is_young and _precedes_the_model(longest)):
        return None
    return longest._replace(ranks_waiting=_other_tasks_waiting(longest.driver))


def _precedes_the_model(wait: Wait) -> bool:
    """A pass for the data's statistics, or over batches seen before a restart, may give the GPU a little work too."""
    return wait.samples.share_in(known.TORCH_LOADER) > 0.5 and not (wait.driver.steps or wait.driver.share_in_a_model)


def _own_wait(driver: Driver) -> Wait | None:
    if not driver.readings or demand(driver.readings) > WAITS_BELOW:
        return None
    activity = max(_BLAMED, key=lambda each: driver.held_up_by([each], driver.samples))
    blamed, least = [activity], _LEAST_SHARE
    if activity in _MIXED and driver.held_up_by(blamed, driver.samples) < _LEAST_SHARE:
        blamed, least = list(_MIXED), _LEAST_MIXED_SHARE
    share = min(driver.held_up_by(blamed, driver.samples), 1 - demand(driver.readings))
    if share < least or any(driver.held_up_by(blamed, part) < least / 2 for part in driver.parts):
        return None
    wait = Wait(activity, share, driver, driver.doing(activity, driver.samples))
    if activity in ("saving", "compiling"):
        return wait._replace(is_settled=driver.repeats(activity))
    span = driver.samples.span_of(wait.samples)
    return wait._replace(is_settled=span.is_throughout or driver.keeps_stepping(span)) if driver.is_stepping else None


def _straggler(ranks: Sequence[Driver]) -> Wait | None:
    """The others' waits look like work: NCCL keeps their GPUs busy, and DDP waits inside the backward pass."""

    def apart(driver: Driver) -> float:
        return 1 - driver.samples.share(*_WITH_THE_OTHERS)

    def outside_collectives(driver: Driver) -> float:
        return 1 - driver.samples.share("collective")

    are_in_step = any(
        each.samples.share_in(known.KEEPS_RANKS_IN_STEP) or each.samples.of("collective") for each in ranks
    )
    if len(ranks) < 2 or not (are_in_step or all(each.profile.rank is not None for each in ranks)):
        return None
    for measure in (apart, outside_collectives):
        slowest, *others = sorted(ranks, key=measure, reverse=True)
        lead = measure(slowest) - measure(others[0])
        own = (each for each in slowest.samples if measure is not apart or each.activity not in _WITH_THE_OTHERS)
        activity = Samples(own).commonest()
        if lead >= _LEAST_SHARE and activity and activity not in ("starting", "serving", "collective"):
            # A rank that works alone, while the others stand at one barrier, is not slow.
            span = slowest.samples.span_of(slowest.samples.of(activity))
            laps = max(each.samples.during(span).turns("collective") for each in others)
            is_habit = any(each.keeps_stepping(span) for each in ranks) or laps >= FEWEST_LAPS
            return Wait(activity, lead, slowest, slowest.samples.of(activity), len(others), is_habit)
    return None


def _other_tasks_waiting(driver: Driver) -> int:
    """Where each task has its own gpuwhy. A GPU that waits in NCCL reads as fully busy."""
    theirs = by_gpu(each for stretch in driver.stretches for each in stretch.readings if not each.pids).values()
    all_spin = all(busy(readings) >= _NEARLY_ALL for readings in theirs)
    return len(theirs) if all_spin and driver.samples.share_in(known.KEEPS_RANKS_IN_STEP) else 0


def _seen_in_the_workers(driver: Driver) -> Wait | None:
    """Without stacks: a loader's workers never rest, while their parent and its GPU mostly do."""
    workers = [each for each in driver.profile.workers if each.computing]
    idle = min(1 - demand(driver.readings), 1 - driver.profile.cpu.wanted)
    if not workers or min(each.wanted for each in workers) < _NEARLY_ALL or idle < _RESTS or not driver.is_stepping:
        return None
    return Wait("input", idle, driver, Samples())


def workers_of(wait: Wait) -> list[CpuUse]:
    """Those of the loader that it waits for. Another loader's may stand by."""
    if wait.samples.share_in(known.IN_PLACE_OF_WORKERS) > 0.5:
        return []
    return [each for each in wait.driver.profile.workers if each.computing] or list(wait.driver.profile.workers)


def cores_of(wait: Wait) -> float:
    """Its part of those that the job may use."""
    stretch = wait.driver.stretches[-1]
    return stretch.cores_allowed / len(stretch.profiles)


def shortage(wait: Wait) -> Shortage:
    """What holds the data up."""
    workers = workers_of(wait)
    if wait.samples.share_in(known.STARTS_WORKERS) > 0.5:
        return "restarts"
    if workers:
        resting = 1 - mean(each.wanted for each in workers)
    else:
        resting = (1 - wait.driver.profile.cpu.wanted) / max(wait.driver.samples.share("input"), _LEAST_SHARE)
    if resting >= _RESTS:
        return "reads"
    is_full = max(len(workers), 1) >= _NEARLY_ALL * cores_of(wait)
    return "cores" if is_full or mean(each.queued for each in workers) >= _QUEUED else "workers"
