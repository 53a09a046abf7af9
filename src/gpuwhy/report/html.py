"""The report as one self-contained page, with no use of the network. Only the table of many jobs has a script."""

import base64
import functools
import hashlib
import re
from collections.abc import Sequence
from importlib.resources import files

import jinja2
from markupsafe import Markup, escape

from gpuwhy import __version__
from gpuwhy.model.findings import Report
from gpuwhy.model.survey import Survey
from gpuwhy.report import memory_chart, memory_shares, rank_grid, survey_page, wording
from gpuwhy.report.shared import Limits, prepare

_LIMITS = Limits(characters=1_500, items=600)
_SWEEP_LIMITS = Limits(characters=600, items=10, quotations=4, context=0)
_MOST_CAUSES, _ROWS_AT_ONCE = 30, 500


def render(report: Report, *, redact: bool = True, headline: str | None = None) -> str:
    [page] = prepare([("", report)], _LIMITS, redact=redact)
    title = wording.verdict(report, headline)
    return _template("page.html").render(page=page, title=title, headline=headline, redacted=redact)


def render_each(named: Sequence[tuple[str, Report]], *, redact: bool = True) -> str:
    pages = prepare(named, _SWEEP_LIMITS, redact=redact)
    by_report = {id(page.report): page for page in pages}
    groups = [
        (group, [by_report[id(report)] for _, report in group.members])
        for group in wording.by_cause((page.name, page.report) for page in pages)
    ]
    return _template("sweep.html").render(groups=groups, title=wording.sweep_summary(named), redacted=redact)


def render_survey(survey: Survey, *, redact: bool = True) -> str:
    page = survey_page.prepare(survey, redact=redact, most_causes=_MOST_CAUSES, with_jobs=True)
    script = files("gpuwhy.report").joinpath("templates/jobs.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()  # the page may run this alone
    return _template("jobs.html").render(
        page=page, title=page.headline, redacted=redact, at_once=_ROWS_AT_ONCE, script=Markup(script), digest=digest
    )


def fragment(report: Report, *, folded: bool = False, restart: str | None = None) -> str:
    """For a notebook: its styles touch nothing outside it, and its commands are the user's own, unredacted.

    `folded` tucks away the evidence, for a report under the traceback that it quotes. `restart` is shown as an alert.
    """
    [page] = prepare([("", report)], _LIMITS, redact=False)
    return _template("fragment.html").render(page=page, folded=folded, restart=restart)


def stylesheet() -> str:
    """For a page that shows reports inside itself."""
    return _template("report.css").render()


def _prose(text: str) -> Markup:
    """Escapes the text, and sets what it has in backticks as code."""
    pieces = re.split(r"`([^`]{1,300})`", text)
    return Markup().join(Markup("<code>{}</code>").format(p) if i % 2 else escape(p) for i, p in enumerate(pieces))


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gpuwhy.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(prose=_prose, sentence=wording.sentence)
    environment.globals.update(
        wording=wording,
        memory_chart=memory_chart,
        memory_shares=memory_shares,
        rank_grid=rank_grid,
        version=__version__,
    )
    return environment.get_template(name)
