"""Whether GPUs that a job has not used are a waste, or it has only not come to them yet."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from gpuwhy.diagnosis.card_load import has_pulses
from gpuwhy.diagnosis.drivers import COMPUTES, Driver
from gpuwhy.diagnosis.stack_activity import ON_THE_MODEL, Samples
from gpuwhy.knowledge.gpu_variables import Grant

LONGEST_START_SECONDS = 600
_PAID_FOR = ("reserved", "allocated")  # a CUDA_VISIBLE_DEVICES of the user's own may be a mere habit
_BLIND_START_SECONDS = 120  # without stacks, only time and printed steps tell that a start-up is over


class Unused(NamedTuple):
    gpus: tuple[int, ...]
    given: int  # how many it has in all
    grant: Grant | None  # None if it only holds memory on them
    seconds: float  # in which it computed without them
    driver: Driver | None = None
    samples: Samples = Samples()  # what it did instead
    model_is_on_the_cpu: bool = False


def without_work(
    visible: Sequence[int],
    grant: Grant | None,
    perhaps_used: Collection[int],
    held: Collection[int],
    idle: Collection[int],
) -> Unused | None:
    """The GPUs that a job was given and has no process on, and those that it holds and leaves `idle`."""
    given = {*(visible if grant else ()), *held}
    gpus = tuple(sorted(gpu for gpu in given if gpu in idle or gpu not in perhaps_used))
    is_owed = grant in _PAID_FOR or len(gpus) == len(given)
    return Unused(gpus, len(given), grant, 0) if gpus and is_owed else None


def as_a_waste(unused: Unused, drivers: Sequence[Driver]) -> Unused | None:
    uses_none = len(unused.gpus) == unused.given
    for driver in drivers if uses_none else ():
        in_the_model = driver.samples.of(*ON_THE_MODEL)
        computes = driver.profile.cpu.wanted >= COMPUTES
        if driver.is_readable and driver.share_in_a_model >= 0.5 and computes and not has_pulses(driver.readings):
            return unused._replace(driver=driver, samples=in_the_model, model_is_on_the_cpu=True)
    if unused.grant not in _PAID_FOR or not drivers or (uses_none and drivers[0].readings):
        return None
    if unused.seconds < LONGEST_START_SECONDS and any(_may_be_starting(each, unused.seconds) for each in drivers):
        return None
    return unused._replace(driver=drivers[0], samples=drivers[0].samples if uses_none else Samples())


def _may_be_starting(driver: Driver, seconds: float) -> bool:
    if not driver.is_readable:
        return not driver.steps and seconds < _BLIND_START_SECONDS
    return driver.is_starting or (driver.samples.share("compiling") > 0.5 and not driver.steps)
