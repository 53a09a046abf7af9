"""What a record's timeline says of the moment of failure, and of each process over time."""

from collections.abc import Sequence

from gpuwhy.model.findings import ActivitySeries, MemorySeries
from gpuwhy.record.schema import GpuUse, Holding, Record, Sample

_LAST_SECONDS = 5.0
_MOST_SERIES = 64


def last_moments(samples: Sequence[Sample], end: float | None) -> Sequence[Sample]:
    """The samples that held in the last seconds before `end`, and any after it."""
    start = (samples[-1].seconds if end is None and samples else end or 0) - _LAST_SECONDS
    first = max((index for index, sample in enumerate(samples) if sample.seconds <= start), default=0)
    return samples[first:]


def uses_at_failure(samples: Sequence[Sample], end: float | None) -> list[GpuUse]:
    """Each GPU at its fullest, in the last seconds that the job was on it.

    The last sample alone would not do: a process that is ending has already given its memory back.
    """
    found = []
    for gpu in sorted({use.gpu for sample in samples for use in sample.gpus})[:256]:
        own = [sample._replace(gpus=(use,)) for sample in samples for use in sample.gpus if use.gpu == gpu]
        present = [index for index, sample in enumerate(own) if any(held.descendant for held in sample.gpus[0].holders)]
        if present:
            left = own[present[-1] + 1].seconds if present[-1] + 1 < len(own) else end
            window = last_moments(own[present[0] : present[-1] + 1], left)
        else:
            window = last_moments(own, end)
        found.append(max(reversed(window), key=lambda sample: sample.gpus[0].used_bytes or 0).gpus[0])
    return found


def activity_series(samples: Sequence[Sample], record: Record) -> tuple[ActivitySeries, ...]:
    points: dict[int, list[tuple[float, float]]] = {}
    for sample in samples:
        for gpu, seconds in sample.busy:
            points.setdefault(gpu, []).append((sample.seconds, seconds))
    return tuple(ActivitySeries(gpu, tuple(points[gpu]), record.host.name) for gpu in list(points)[:_MOST_SERIES])


def memory_series(samples: Sequence[Sample], record: Record) -> tuple[MemorySeries, ...]:
    """The largest holders on the GPUs that the job could see or did use. Each value holds until the next."""
    points: dict[tuple[int, int | None], list[tuple[float, int]]] = {}
    holders: dict[tuple[int, int | None], Holding] = {}
    previous: dict[tuple[int, int | None], int] = {}
    for sample in samples:
        held = {(use.gpu, each.pid): each for use in sample.gpus for each in use.holders}
        holders.update(held)
        sizes = {key: each.used_bytes or 0 for key, each in held.items()}
        for key in sizes.keys() | previous.keys():
            if sizes.get(key, 0) != previous.get(key):
                points.setdefault(key, []).append((sample.seconds, sizes.get(key, 0)))
        previous = sizes
    for key, size in previous.items():
        if record.seconds is not None and record.seconds > points[key][-1][0]:
            points[key].append((record.seconds, size))
    used = {gpu for (gpu, _), each in holders.items() if each.descendant}
    keys = [key for key in holders if record.visible is None or key[0] in record.visible or key[0] in used]
    keys.sort(key=lambda key: -max(size for _, size in points[key]))
    totals = {card.gpu: card.total_bytes for card in record.cards}
    return tuple(
        MemorySeries(
            gpu, totals.get(gpu), pid, each.name, each.relation, tuple(points[gpu, pid]), each.owner, record.host.name
        )
        for gpu, pid in keys[:_MOST_SERIES]
        for each in [holders[gpu, pid]]
    )
