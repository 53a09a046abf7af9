"""The geometry of how busy a GPU was over time. Positions are percentages of the plot."""

from itertools import pairwise
from typing import NamedTuple

from gpuwhy.model.findings import ActivitySeries

_COLUMNS = 150
_SHORTEST_SECONDS = 1.0  # NVML's own readings are of up to a second


class Strip(NamedTuple):
    path: str
    mean: str


def strip_of(series: ActivitySeries, start: float, span: float) -> Strip | None:
    """Each column is the mean of its time, however many lines the timeline has kept of that."""
    first, *later = sorted(series.points)
    edges = [first]
    for point in later:
        if point[0] - edges[-1][0] >= max(span / _COLUMNS, _SHORTEST_SECONDS):
            edges.append(point)
    if len(edges) < 2:
        return None

    def x(point: tuple[float, float]) -> str:
        return f"{100 * (point[0] - start) / span:.2f}"

    steps = "".join(f"V{100 - 100 * _busy(left, right):.1f}H{x(right)}" for left, right in pairwise(edges))
    return Strip(f"M{x(first)} 100{steps}V100Z", f"{_busy(first, edges[-1]):.0%}")


def _busy(left: tuple[float, float], right: tuple[float, float]) -> float:
    return min(max((right[1] - left[1]) / (right[0] - left[0]), 0), 1)
