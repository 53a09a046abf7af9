"""What a GPU's readings alone show: that it waits, that a neighbour takes it, or that it is held back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpuwhy.model.activity import NarrowLink, Reading, Slowdown

WAITS_BELOW = 0.65
_FEWEST_CLOSE_LOOKS = 3
_NEIGHBOURS_SHARE, _LEAST_OWN_SHARE = 0.3, 0.03
_SLOW_CLOCK, _FULL_LINK = 0.7, 0.5
_BYTES_A_LANE = (0.25e9, 0.5e9, 0.985e9, 1.969e9, 3.938e9, 7.563e9)  # each second, from PCIe 1 on


class Neighbour(NamedTuple):
    name: str
    share: float
    own_share: float
    others_share: float  # of any more neighbours, together


def mean(values: Iterable[float]) -> float:
    found = list(values)
    return sum(found) / len(found) if found else 0


def by_gpu(readings: Iterable[Reading]) -> dict[int, list[Reading]]:
    found: dict[int, list[Reading]] = {}
    for reading in readings:
        found.setdefault(reading.load.gpu, []).append(reading)
    return found


def busy(readings: Sequence[Reading]) -> float:
    """With anyone's work."""
    return mean(each.load.busy for each in readings)


def own_share(readings: Sequence[Reading]) -> float | None:
    """The job's part of that, if a neighbour worked too."""
    parts = _own_parts(readings)
    return busy(readings) * mean(part for part, _ in parts) if any(others for _, others in parts) else None


def demand(readings: Sequence[Reading]) -> float:
    """The most that the job would keep one GPU busy, were it alone. Those who share a GPU take it in turns."""
    parts = _own_parts(readings)
    return busy(readings) * (mean(min(part * (1 + others), 1) for part, others in parts) if parts else 1)


def _own_parts(readings: Sequence[Reading]) -> list[tuple[float, int]]:
    """The job's part of all the work, and the count of its neighbours, in the few readings that have each one's share.

    Those are of moments in which the card worked, so they tell how its time is divided, and not how much of it is used.
    """
    known = [
        (each.own / sum(each.load.by_pid.values()), len(each.neighbours))
        for each in readings
        if each.own is not None and each.load.by_pid
    ]
    return known if len(known) > 1 else []


def has_pulses(readings: Sequence[Reading]) -> bool:
    """Some kernel of the job's ran."""
    return demand(readings) > 0


def neighbour(readings: Sequence[Reading]) -> Neighbour | None:
    """The busiest, if others took their share throughout, and the job had work too."""
    close = [each for each in readings if each.load.is_close]
    if len(close) < _FEWEST_CLOSE_LOOKS or not all(each.neighbours and each.own for each in close):
        return None
    shares: Counter[str] = Counter()
    for each in close:
        shares.update(each.neighbours)
    own = mean(each.own or 0 for each in close)
    if shares.total() / len(close) < _NEIGHBOURS_SHARE or own < _LEAST_OWN_SHARE:
        return None
    name, total = shares.most_common(1)[0]
    return Neighbour(name, total / len(close), own, (shares.total() - total) / len(close))


def slowdown(readings: Sequence[Reading]) -> Slowdown | None:
    """A busy card that ran well below its clock nearly throughout. A warm one often gives up a little."""
    close = [each.load for each in readings if each.load.is_close]
    slow = [found for load in close if (found := load.slowdown) and found.clock_mhz < _SLOW_CLOCK * found.top_clock_mhz]
    if len(close) < _FEWEST_CLOSE_LOOKS or len(slow) < 0.75 * len(close) or busy(readings) < WAITS_BELOW:
        return None
    return sorted(slow, key=lambda each: each.clock_mhz)[len(slow) // 2]


def link_capacity(link: NarrowLink) -> float:
    return link.lanes * _BYTES_A_LANE[min(max(link.generation, 1), len(_BYTES_A_LANE)) - 1]


def full_link(readings: Sequence[Reading]) -> NarrowLink | None:
    """A narrow link costs only a job that keeps it busy."""
    close = [each.load for each in readings if each.load.is_close]
    links = [load.link for load in close if load.link]
    if len(links) < _FEWEST_CLOSE_LOOKS or sum(each.bytes_a_second / link_capacity(each) for each in links) < (
        _FULL_LINK * len(close)
    ):
        return None
    return links[-1]._replace(bytes_a_second=round(mean(each.bytes_a_second for each in links)))
