"""What filled the card, where the figures, the phase or a record's timeline show it."""

from itertools import pairwise
from typing import Literal, NamedTuple

from gpuwhy.diagnosis.incident import Incident
from gpuwhy.diagnosis.occupancy import out_of_memory
from gpuwhy.knowledge.phases import JobPhase
from gpuwhy.model.facts import Allocation
from gpuwhy.model.findings import Background, MemoryKind

KIND_OF_PHASE: dict[JobPhase, Literal["weights", "optimizer"]] = {"loading": "weights", "optimizer": "optimizer"}
_FILL_BY_DESIGN = ("loading", "resuming", "warmup", "saving", "generating")
_LEAST_RISES, _LEAST_SECONDS = 6, 5


class Growth(NamedTuple):
    start_bytes: int
    end_bytes: int
    seconds: float


def figures_of(incident: Incident) -> Allocation:
    failed = out_of_memory(incident)
    return (failed.allocation if failed else None) or Allocation()


def kind_of(incident: Incident, phase: JobPhase) -> MemoryKind | None:
    """A guess, for a failure that has no ledger."""
    figures = figures_of(incident)
    share = (figures.wanted_bytes or 0) / figures.total_bytes if figures.total_bytes else 0
    if share > 1:
        return "one_tensor"
    if phase not in _FILL_BY_DESIGN and steady_growth(incident):
        return "growth"
    if phase not in KIND_OF_PHASE and stranded_bytes(figures):
        return "fragmentation"
    if incident.called(r":(?:nested_concat|torch_pad_and_concatenate)$"):
        return "growth"
    if incident.called(r"cache_utils\.py:update$|kv_cache", innermost=3):
        return "cache"
    # A small request may be only the last straw, on a card that is full of weights.
    return "activations" if phase in ("forward", "backward") and share > 0.04 else KIND_OF_PHASE.get(phase)


def stranded_bytes(figures: Allocation) -> int:
    """What the allocator held unused, if that is much and would have served."""
    if not (figures.pool_bytes and figures.tensor_bytes and figures.wanted_bytes):
        return 0
    unused = figures.pool_bytes - figures.tensor_bytes
    would_serve = unused + (figures.free_bytes or 0) > figures.wanted_bytes
    return unused if would_serve and unused > figures.pool_bytes / 10 else 0


def steady_growth(incident: Incident) -> Growth | None:
    """A job that fits reaches its size in its first steps. One that leaks gains in every third of its run."""
    series = [
        each
        for background in incident.all(Background)
        for each in background.memory
        if each.relation == "job" and each.gpu == incident.card_index and incident.host in (None, each.host)
    ]
    points = max((each.points for each in series), key=lambda points: max(size for _, size in points), default=())
    peak = max((size for _, size in points), default=0)
    until_peak = points[: next((index for index, (_, size) in enumerate(points) if size == peak), 0) + 1]
    held = [point for point in until_peak if point[1] > peak / 20]  # once it had more than a context
    if sum(after > before for (_, before), (_, after) in pairwise(held)) < _LEAST_RISES:
        return None
    start, end = held[0][0], max(seconds for seconds, size in points if size > peak * 0.9)
    quarters = [
        max(size for seconds, size in held if seconds <= start + (end - start) * part / 4) for part in (1, 2, 3)
    ]
    gains = [after - before for before, after in pairwise([*quarters, peak])]
    is_steady = end - start >= _LEAST_SECONDS and min(gains) > max(peak / 50, max(gains) / 4)
    return Growth(quarters[0], peak, (end - start) * 3 / 4) if is_steady else None
