"""What each cause has cost."""

from collections import defaultdict
from collections.abc import Sequence

from gpuwhy.causes.registry import CAUSES
from gpuwhy.model.survey import Job, Loss

_BY_THEIR_WORDS = (None, "not_gpu", "host.killed")


def losses(jobs: Sequence[Job]) -> list[Loss]:
    """The costliest first. Ordinary errors, kills, and errors with no known cause are told apart by their message."""
    groups: dict[tuple[str | None, str], list[int]] = defaultdict(list)
    for place, job in enumerate(jobs):
        if job.report.failed:
            groups[job.cause, job.error_kind if job.cause in _BY_THEIR_WORDS else ""].append(place)
    found = []
    for (cause, kind), places in groups.items():
        members = [jobs[place] for place in places]
        hours = [job.gpu_hours for job in members if job.gpu_hours is not None]
        title = _message(members, kind) if kind or cause is None else CAUSES[cause or ""].title
        found.append(Loss(cause, title, tuple(places), sum(hours) if hours else None))
    # Jobs and hours weigh the same, so that many quick failures are not hidden by one long one.
    all_hours = sum(loss.gpu_hours or 0 for loss in found) or 1
    timed = sum(job.report.failed and job.gpu_hours is not None for job in jobs)
    return sorted(found, key=lambda loss: -(loss.gpu_hours or 0) / all_hours * timed - len(loss.jobs))


def _message(members: list[Job], kind: str) -> str:
    """With its figures, where they are the same in all."""
    texts = {job.report.error.text for job in members if job.report.error}
    return texts.pop() if len(texts) == 1 and "…" in kind else kind
