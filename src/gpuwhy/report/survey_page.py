"""Makes a survey ready to be shared, as Markdown or HTML: bounded, printable and redacted."""

import os
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from gpuwhy.model.findings import Source, Step, Table
from gpuwhy.model.survey import Job, Pattern, Survey
from gpuwhy.report import survey_wording as words
from gpuwhy.report.plain import clip, printable
from gpuwhy.report.redaction.redactor import Redactor
from gpuwhy.report.survey_wording import NodeTally

_LOOKED_AT, _SHOWN, _EXAMPLES, _MOST_NODES_OF_A_JOB = 600, 240, 8, 64
_NO_DIGITS = str.maketrans("", "", "0123456789")


class Row(NamedTuple):
    job: str
    user: str
    nodes: str
    outcome: str
    cause: str
    confidence: str
    gpu_hours: str
    error: str
    fix: str


class Common(NamedTuple):
    about: str
    summary: str
    basis: str
    step: Step
    jobs: str


class SurveyPage(NamedTuple):
    headline: str
    others: str
    nothing_in_common: str  # empty if something is, or if too few failed to tell
    patterns: list[Common]
    causes: Table
    nodes: list[NodeTally]
    rows: list[Row]
    notes: list[str]
    next_step: Step | None


def prepare(survey: Survey, *, redact: bool, most_causes: int, with_jobs: bool) -> SurveyPage:
    nodes, causes = words.node_tallies(survey), words.loss_table(survey, most_causes)
    jobs = sorted(survey.jobs, key=lambda job: not job.report.failed) if with_jobs else []
    redactor = _redactor(survey, nodes, [*(row[3] for row in causes.rows), *survey.notes], jobs) if redact else None

    @cache
    def shown(text: str, label: str = "") -> str:
        text = printable(text[:_LOOKED_AT])
        is_an_id = text.replace("_", "").replace(".", "", 1).isdigit()
        return clip(redactor.hide(text, label) if redactor and text and not is_an_id else text, _SHOWN)

    nodes = [node._replace(name=shown(node.name, "node")) for node in nodes]  # numbers them in their order
    return SurveyPage(
        words.headline(survey),
        words.the_others(survey),
        words.nothing_in_common(survey),
        [_common(survey, pattern, shown) for pattern in survey.patterns],
        causes._replace(rows=tuple((*row[:3], shown(row[3]), shown(row[4])) for row in causes.rows)),
        nodes,
        [_row(job, shown) for job in jobs],
        [shown(note) for note in survey.notes[:20]],
        survey.next_step,
    )


def _redactor(survey: Survey, nodes: list[NodeTally], texts: list[str], jobs: list[Job]) -> Redactor:
    redactor = Redactor([])
    for node in nodes:
        redactor.know("host", node.name)
    for user in {job.labels.user for job in survey.jobs if job.labels.user}:
        redactor.know("user", user)
    for path in {os.path.dirname(job.input).translate(_NO_DIGITS): job.input for job in survey.jobs}.values():
        redactor.learn(printable(os.path.abspath(path)))
    # Errors that differ only in their figures teach the same names.
    by_error = {words.error_of(job).translate(_NO_DIGITS): job for job in survey.jobs if job.report.error}
    for job in by_error.values():
        redactor.read(map(Source, dict.fromkeys([job.input, job.report.error.source])))  # type: ignore[union-attr]
    for text in {text.translate(_NO_DIGITS): text for text in (*texts, *map(words.error_of, jobs))}.values():
        redactor.learn(printable(text[:_LOOKED_AT]))
    return redactor


def _common(survey: Survey, pattern: Pattern, shown: Callable[[str], str]) -> Common:
    names = ", ".join(map(shown, words.examples(survey, pattern, _EXAMPLES)))
    more = f" and {len(pattern.jobs) - _EXAMPLES:,} more" if pattern.jobs[_EXAMPLES:] else ""
    text, command = pattern.step
    step = Step(shown(text), command if command and shown(command) == command else None)  # no node is called host-7
    return Common(pattern.about, shown(pattern.summary), shown(pattern.basis), step, names + more)


def _row(job: Job, shown: Callable[..., str]) -> Row:
    first = job.report.findings[0] if job.report.findings else None
    return Row(
        shown(job.name),
        shown(job.labels.user or "", "user"),
        " ".join(shown(node, "node") for node in job.labels.nodes[:_MOST_NODES_OF_A_JOB]),
        job.report.outcome,
        first.cause if first else "",
        first.confidence if first else "",
        "" if job.gpu_hours is None else f"{job.gpu_hours:.1f}",
        shown(words.error_of(job)),
        shown(first.fix[0].text) if first and first.fix else "",
    )
