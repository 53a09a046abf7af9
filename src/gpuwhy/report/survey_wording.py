"""The words and tables of `explain --jobs`, for every format that people read."""

from collections import Counter
from typing import NamedTuple

from gpuwhy.model.findings import Table
from gpuwhy.model.survey import FEWEST_FAILURES, Job, Loss, Pattern, Survey
from gpuwhy.report.wording import counted

_COMPARED = {"node": "nodes", "GPU": "cards", "start time": "started", "version": "versions", "setting": "settings"}
NO_CAUSE = "unknown"
_OUTCOMES = {"finished": "finished", "interrupted": "interrupted", "unknown": "show no ending"}


class NodeTally(NamedTuple):
    name: str
    jobs: int
    failed: int
    gpu_faults: int
    is_blamed: bool


def headline(survey: Survey) -> str:
    failed = [job for job in survey.jobs if job.report.failed]
    known = [job.gpu_hours for job in failed if job.gpu_hours is not None]
    is_whole = len(known) == len(failed) and all(job.labels.gpus is not None for job in failed)
    lost = f", and lost {'' if is_whole else 'at least '}{hours(sum(known))} GPU hours" if sum(known) >= 0.1 else ""
    return f"{len(failed):,} of {counted(len(survey.jobs), 'job')} failed{lost}"


def the_others(survey: Survey) -> str:
    counts = Counter[str](job.report.outcome for job in survey.jobs)
    return ", ".join(f"{counts[outcome]:,} {words}" for outcome, words in _OUTCOMES.items() if counts[outcome])


def nothing_in_common(survey: Survey) -> str:
    """Empty if something is, or if too little is known to tell. It names only what most jobs could be compared by."""
    jobs = survey.jobs
    if survey.patterns or not FEWEST_FAILURES <= sum(job.report.failed for job in jobs) < len(jobs):
        return ""
    known = [
        word
        for word, field in _COMPARED.items()
        if 2 * sum(bool(getattr(job.labels, field)) for job in jobs) > len(jobs)
    ]
    listed = " or ".join(filter(None, (", ".join(known[:-1]), *known[-1:])))
    return f"no {listed} fails more often than chance would have it" if known else ""


def hours(count: float | None) -> str:
    return "" if count is None else f"{count:,.0f}" if count >= 10 else f"{count:.1f}"


def examples(survey: Survey, group: Loss | Pattern, most: int) -> list[str]:
    return sorted((survey.jobs[place].name for place in group.jobs), key=lambda name: (len(name), name))[:most]


def loss_table(survey: Survey, most: int) -> Table:
    shown, rest = (
        (survey.losses[: most - 1], survey.losses[most - 1 :]) if survey.losses[most:] else (survey.losses, [])
    )
    rows = [
        (f"{len(loss.jobs):,}", hours(loss.gpu_hours), loss.cause or NO_CAUSE, loss.title, *examples(survey, loss, 1))
        for loss in shown
    ]
    if rest:
        known = [loss.gpu_hours for loss in rest if loss.gpu_hours is not None]
        count = sum(len(loss.jobs) for loss in rest)
        rows.append(
            (f"{count:,}", hours(sum(known) if known else None), "", f"{len(rest):,} other causes and errors", "")
        )
    return Table("Causes", ("jobs", "GPU hours", "cause", "what", "such as"), tuple(rows))


def error_of(job: Job) -> str:
    return job.report.error.text if job.report.error else ""


def node_tallies(survey: Survey) -> list[NodeTally]:
    """In the order of their names, which is often that of their racks."""
    counts: dict[str, list[int]] = {}
    for job in survey.jobs:
        for node in job.labels.nodes:
            own = counts.setdefault(node, [0, 0, 0])
            own[0] += 1
            own[1] += job.report.failed
            own[2] += job.machine_cause is not None
    blamed = {pattern.node for pattern in survey.patterns}
    names = sorted(counts, key=lambda name: (name.rstrip("0123456789"), len(name), name))
    return [NodeTally(name, counts[name][0], counts[name][1], counts[name][2], name in blamed) for name in names]
