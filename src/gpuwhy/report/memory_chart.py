"""The geometry of GPU memory over time, stacked by process. Positions are percentages of the plot."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from gpuwhy.model.findings import ActivitySeries, MemorySeries, Report
from gpuwhy.model.units import GIB, MIB, show_duration, show_size
from gpuwhy.report import wording
from gpuwhy.report.activity_chart import Strip, strip_of

MOST_CARDS = 8
_MOST_BANDS = 4  # of one relation; the smaller processes share the last
_COLUMNS = 300
_SHADES = 4
_ORDER = ("outside", "unknown", "job")  # from the bottom: the job gets what the others leave
_TIME_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)

Sample = tuple[float, tuple[int, ...]]  # seconds, and the bytes of each band


class Band(NamedTuple):
    name: str
    relation: str
    shade: int
    peak: str
    path: str
    label_at: tuple[float, float] | None  # if it is large enough to be written on


class Tick(NamedTuple):
    position: float
    label: str


class Chart(NamedTuple):
    card: str
    capacity: Tick | None
    bands: tuple[Band, ...]
    time_ticks: tuple[Tick, ...]
    size_ticks: tuple[Tick, ...]
    failure: Tick | None
    activity: Strip | None  # on the same axis of time


def charts(report: Report) -> list[Chart]:
    """One for each card, starting with the failing host, the job's cards and the fullest."""
    cards: dict[str, list[MemorySeries]] = {}
    for series in report.background.memory:
        points = tuple((float(time), max(held, 0)) for time, held in series.points if math.isfinite(time))
        if any(held for _, held in points):
            cards.setdefault(wording.card(series), []).append(series._replace(points=points))
    host = report.findings[0].where.host if report.findings else None

    def interest(card: str) -> tuple[bool, bool, int]:
        members = cards[card]
        used_by_job = any(series.relation == "job" for series in members)
        return members[0].host == host, used_by_job, sum(map(wording.peak, members))

    failed_at = report.background.failed_after_seconds if report.failed else None
    failed_at = failed_at if failed_at is not None and math.isfinite(failed_at) else None
    busy = {(series.host, series.gpu): series for series in report.background.activity}
    shown = sorted(cards, key=interest, reverse=True)[:MOST_CARDS]
    return [_chart(card, cards[card], failed_at, busy.get((cards[card][0].host, cards[card][0].gpu))) for card in shown]


def _chart(card: str, processes: Sequence[MemorySeries], failed_at: float | None, busy: ActivitySeries | None) -> Chart:
    groups = _groups(processes)
    samples = _samples(groups)
    start = min(samples[0][0], failed_at or 0, 0)
    end = max(samples[-1][0], failed_at or 0, *(time for time, _ in (busy.points if busy else ())))
    span = max(end - start, 0.1) * 1.04  # so that the last sample has a width
    capacity = max(series.total_bytes or 0 for series in processes)
    top = max(capacity, *(sum(held) for _, held in samples), 1)
    columns = [(100 * (time - start) / span, [100 * size / top for size in held]) for time, held in _thinned(samples)]
    bands = []
    for index, group in enumerate(groups):
        relation = group[0].relation
        name = wording.process(group[0]) if len(group) == 1 else f"{len(group)} smaller processes"
        shade = sum(band[0].relation == relation for band in groups[:index]) % _SHADES
        edges = [(x, 100 - sum(held[:index]), 100 - sum(held[: index + 1])) for x, held in columns]
        peak = show_size(max(held[index] for _, held in samples))
        bands.append(Band(name, relation, shade, peak, _outline(edges), _label_place(edges)))
    failure = None if failed_at is None else Tick(round(100 * (failed_at - start) / span, 2), show_duration(failed_at))
    full = Tick(round(100 - 100 * capacity / top, 2), show_size(capacity)) if capacity else None
    return Chart(
        card,
        full,
        tuple(bands),
        _time_ticks(start, span),
        _size_ticks(top),
        failure,
        busy and strip_of(busy, start, span),
    )


def _groups(processes: Sequence[MemorySeries]) -> list[list[MemorySeries]]:
    groups = []
    for relation in _ORDER:
        members = sorted((item for item in processes if item.relation == relation), key=wording.peak, reverse=True)
        groups += [[series] for series in members[: _MOST_BANDS - 1]] + [members[_MOST_BANDS - 1 :]]
    return [group for group in groups if group]


def _samples(groups: Sequence[Sequence[MemorySeries]]) -> list[Sample]:
    """A process holds what it was last seen to hold."""
    changes = []
    for band, group in enumerate(groups):
        for series in group:
            points = sorted(series.points, key=lambda point: point[0])
            before = [0, *(held for _, held in points)]
            changes += [(time, band, held - earlier) for (time, held), earlier in zip(points, before, strict=False)]
    held_now = [0] * len(groups)
    samples = []
    for time, simultaneous in itertools.groupby(sorted(changes), key=lambda change: change[0]):
        for _, band, difference in simultaneous:
            held_now[band] += difference
        samples.append((time, tuple(held_now)))
    return samples


def _thinned(samples: Sequence[Sample]) -> list[Sample]:
    """The fullest and the last sample of each column: a brief spike is often the failure."""
    width = (samples[-1][0] - samples[0][0]) / _COLUMNS or 1
    kept: list[Sample] = []
    for _, grouped in itertools.groupby(samples, key=lambda sample: (sample[0] - samples[0][0]) // width):
        column = list(grouped)
        kept += sorted({max(column, key=lambda sample: sum(sample[1])), column[-1]})
    return kept


def _outline(edges: Sequence[tuple[float, float, float]]) -> str:
    """An SVG path: along the band's top in steps, and back along its bottom."""
    top = "".join(f"H{x:.2f}V{high:.2f}" for x, _, high in edges)
    bottom = "".join(f"V{low:.2f}H{x:.2f}" for x, low, _ in reversed(edges))
    return f"M{edges[0][0]:.2f} {edges[0][1]:.2f}{top}H100{bottom}Z"


def _label_place(edges: Sequence[tuple[float, float, float]]) -> tuple[float, float] | None:
    """The centre of the tallest box, three tenths of the plot wide, that lies within the band."""
    ends = [x for x, _, _ in edges[1:]] + [100.0]
    boxes = []
    for centre in sorted(range(20, 81, 5), key=lambda centre: abs(centre - 50)):
        under = [edge for edge, end in zip(edges, ends, strict=True) if edge[0] < centre + 15 and end > centre - 15]
        if under and under[0][0] <= centre - 15:
            low, high = min(edge[1] for edge in under), max(edge[2] for edge in under)
            boxes.append((round(low - high), centre, (low + high) / 2))
    height, x, y = max(boxes, key=lambda box: box[0], default=(0, 0, 0))
    return (x, round(y, 2)) if height >= 12 else None


def _time_ticks(start: float, span: float) -> tuple[Tick, ...]:
    step = next((step for step in _TIME_STEPS if span / step <= 6), 86400 * math.ceil(span / 86400 / 6))
    unit, name = next(pair for pair in ((86400, "d"), (3600, "h"), (60, "min"), (1, "s")) if pair[0] <= max(step, 1))
    times = [step * count for count in range(math.ceil(start / step), math.floor((start + span * 0.96) / step) + 1)]
    return tuple(Tick(round(100 * (time - start) / span, 2), f"{time / unit:g} {name}") for time in times)


def _size_ticks(top: int) -> tuple[Tick, ...]:
    unit, name = (GIB, "GiB") if top >= 2 * GIB else (MIB, "MiB")
    scale = 10 ** max(math.floor(math.log10(top / unit / 4.2)), 0)
    step = next(step * scale for step in (1, 2, 4, 5, 10) if top / unit / (step * scale) <= 4.2)
    sizes = range(0, math.floor(top * 1.01 / unit) + 1, step)
    return tuple(
        Tick(round(max(100 - 100 * size * unit / top, 0), 2), f"{size} {name}" if size else "0") for size in sizes
    )
