"""A complete bug report, for GitHub or a forum. `logs/shared_report.py` reads its verdict and evidence back."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from gpuwhy import __version__
from gpuwhy.logs.shared_report import END, MARKER
from gpuwhy.model.findings import Finding, Report, ReportWarning, Step, Table
from gpuwhy.report import memory_shares, wording
from gpuwhy.report.shared import Excerpt, Limits, Page, prepare

if TYPE_CHECKING:
    from gpuwhy.model.survey import Survey
    from gpuwhy.report.survey_page import SurveyPage

MOST_CHARACTERS = 60_000  # GitHub takes 65,536, and the reporter has something to add
_EVER_SHORTER = (
    Limits(600, 60),
    Limits(400, 30, 8, 2),
    Limits(250, 12, 5, 1),
    Limits(160, 6, 3, 0),
    Limits(80, 3, 1, 0),
)
_MOST_INPUTS = (100, 40, 10, 3, 1)  # of one cause in a sweep, at each of those lengths
_MOST_CAUSES = 50
# A word, or a span that is already code.
_PIECE = re.compile(r"(?<!\S)(?P<span>\(?`[^`]{1,300}`[.,;:)]{0,2})(?!\S)|\S+")
# What Markdown, HTML, GitHub (mentions, references, emoji, maths) or a forum would act on.
_MARKUP = re.compile(r"[\\`*_\[\]<>&~#@$|]|://|www\.|:\w+:")


def render(report: Report, *, redact: bool = True, headline: str | None = None) -> str:
    def page(level: int) -> Iterator[str]:
        [prepared] = prepare([("", report)], _EVER_SHORTER[level], redact=redact)
        return _report(prepared, headline)

    return f"{MARKER.decode()}\n\n{_fitting(page, redact)}\n{END}\n"


def render_each(named: Sequence[tuple[str, Report]], *, redact: bool = True) -> str:
    def page(level: int) -> Iterator[str]:
        return _sweep(named, _EVER_SHORTER[level]._replace(context=0), _MOST_INPUTS[level], redact)

    return _fitting(page, redact)


def render_survey(survey: "Survey", *, redact: bool = True) -> str:
    from gpuwhy.report import survey_page

    page = survey_page.prepare(survey, redact=redact, most_causes=_MOST_CAUSES, with_jobs=False)
    renamed = ["Nodes and users are renamed here. `--no-redact` keeps their names."] if redact and page.patterns else []
    return _fitting(lambda _: iter([*_survey(page), *renamed]), redact)


def _survey(page: "SurveyPage") -> Iterator[str]:
    yield f"## {page.headline}"
    if page.others:
        yield f"Of the others, {page.others}."
    if page.nothing_in_common:
        yield f"{wording.sentence(page.nothing_in_common)}."
    for pattern in page.patterns:
        yield from (
            f"### {_inline(pattern.summary)}",
            _inline(f"{wording.sentence(pattern.basis)}. Jobs {pattern.jobs}."),
        )
        yield _step("fix", pattern.step)
    if page.causes.rows:
        yield from (f"### {page.causes.title}", _table(page.causes))
    if page.notes:
        yield from ("### Notes", _bullets([_inline(note) for note in page.notes]))
    if page.next_step:
        yield _step("next", page.next_step)


def _fitting(page: Callable[[int], Iterator[str]], redact: bool) -> str:
    hidden = " User names, home paths, hosts, addresses and tokens are hidden." if redact else ""
    footer = f"<sub>Made by gpuwhy {__version__}.{hidden}</sub>\n"
    room = MOST_CHARACTERS - len(footer) - 200  # for the markers
    for level in range(len(_EVER_SHORTER)):
        blocks = list(page(level))
        if sum(len(block) + 2 for block in blocks) <= room:
            break
    else:  # whole blocks go, so that none is left open
        while sum(len(block) + 2 for block in blocks) > room:
            blocks.pop()
        blocks.append("The rest is left out for length.")
    return "\n\n".join([*blocks, footer])


def _report(page: Page, headline: str | None) -> Iterator[str]:
    report, background = page.report, page.report.background
    leading, rivals = wording.leading_and_rivals(report)
    if not leading:
        yield from _no_findings(page, headline)
    for finding in leading:
        yield from _account(page, finding)
    if report.memory:
        yield from (f"### {memory_shares.TITLE}", _table(memory_shares.table(report.memory)))
    if rivals:
        yield from ("### Other possible causes", _bullets([_verdict_line(rival) for rival in rivals]))
    for table in wording.tables(report):
        yield from (f"### {_inline(table.title)}", _table(table))
    if report.ruled_out:
        yield from ("### Ruled out", _bullets([f"{_code(cause)}: {_inline(why)}" for cause, why in report.ruled_out]))
    for heading, warnings in zip(("Warnings", "Harmless"), wording.mistakes_and_harmless(report), strict=True):
        if warnings:
            yield from (f"### {heading}", _bullets([_warning(warning) for warning in warnings]))
    if background.command:
        yield from ("### Command", _fenced(background.command, "sh"))
    if background.environment:
        yield from ("### Environment", _environment(background.environment))
    elif report.failed and not background.tables:
        yield from (
            "### Environment",
            "Not among the inputs. `gpuwhy check --format markdown` on that machine gives it.",
        )
    if holders := wording.memory_table(background):
        yield from (f"### {holders.title}", _table(holders))
    if background.ranks:
        yield from ("### Ranks", _bullets([_inline(line) for line in wording.rank_summary(background.ranks).values()]))
    if report.unchecked:
        yield from ("### Not checked", _bullets([_inline(f"{what}: {why}") for what, why in report.unchecked]))


def _no_findings(page: Page, headline: str | None) -> Iterator[str]:
    report = page.report
    yield f"## {_inline(wording.sentence(wording.verdict(report, headline)))}"
    if report.failed:
        yield "**Failed:** no cause was found."
    else:
        yield f"**Not failed:** {'no failure was found.' if headline else wording.no_failure_meaning(report)}"
    if report.background.notes:
        yield _bullets([_inline(note) for note in report.background.notes])
    yield from _evidence(page.excerpts[0])
    yield from _steps(wording.first_steps(report, headline))


def _account(page: Page, finding: Finding) -> Iterator[str]:
    position = page.report.findings.index(finding)
    yield f"## {wording.sentence(wording.claim(finding))}"
    yield _verdict_line(finding)
    facts = [f"Where: {place}"] if (place := wording.place(finding.where)) else []
    facts += [f"Action: {finding.action} ({wording.ACTION_MEANS[finding.action]})"] if finding.action != "fix" else []
    facts += page.report.background.notes if position == 0 else ()
    if facts:
        yield _bullets([_inline(fact) for fact in facts])
    if explanation := wording.explanation(finding.cause):
        yield _inline(explanation)
    yield from _evidence(page.excerpts[position])
    yield from _steps(wording.steps(finding) if position else wording.first_steps(page.report, None))


def _verdict_line(finding: Finding) -> str:
    return f"**{_code(finding.cause)}, {finding.confidence}:** {_inline(finding.summary)}"


def _evidence(excerpts: Sequence[Excerpt]) -> Iterator[str]:
    if excerpts:
        yield "### Evidence"
    for source, lines in excerpts:
        digits = max(len(str(line.number or "")) for line in lines)
        rows, previous = [], None
        for number, text, quoted in lines:
            if previous and number and number > previous + 1:
                rows.append(f"  {'':{digits}} :")
            rows.append(f"{'!' if quoted else ' '} {number or '':>{digits}} | {text}".rstrip())
            previous = number
        yield f"From {_code(source)}:\n\n" + _fenced("\n".join(rows), "diff")  # GitHub colours a line that starts "!"


def _steps(steps: Sequence[tuple[str, Step]]) -> Iterator[str]:
    if steps:
        yield "### What to do"
        yield from (_step(label, step) for label, step in steps)


def _environment(rows: wording.Rows) -> str:
    shown, folded = wording.shown_and_folded(rows)
    first, rest = (_table(Table("", ("what", "value"), part)) for part in (shown, folded))
    summary = f"<summary>{len(folded)} more {wording.FOLDED}</summary>"
    return f"{first}\n\n<details>{summary}\n\n{rest}\n\n</details>" if folded else first


def _step(label: str, step: Step) -> str:
    command = f"\n\n{_fenced(step.command, 'sh')}" if step.command else ""
    return f"**{wording.sentence(label)}:** {_inline(step.text)}{command}"


def _warning(warning: ReportWarning) -> str:
    quoted = "".join(f"\n  - {_code(wording.cite(item))}: {_code(item.text)}" for item in warning.evidence)
    place = wording.place(warning.where) if warning.fix else ""
    lines = [f"Where: {_code(place)}"] if place else []
    for label, step in wording.warning_steps(warning):
        command = f"\n{_fenced(step.command, 'sh')}".replace("\n", "\n    ") if step.command else ""
        lines.append(f"{wording.sentence(label)}: {_inline(step.text)}{command}")
    return f"{_code(warning.id)}: {_inline(warning.summary)}{quoted}" + "".join(f"\n  - {line}" for line in lines)


def _sweep(named: Sequence[tuple[str, Report]], limits: Limits, most: int, redact: bool) -> Iterator[str]:
    yield f"## {wording.sweep_summary(named)}"
    groups = wording.by_cause(named)
    pages = iter(prepare([member for group in groups for member in group.members[:most]], limits, redact=redact))
    for group in groups:
        shown = [next(pages) for _ in group.members[:most]]
        yield f"## {wording.sentence(group.title)}"
        yield f"{_code(group.key)}, {wording.counted(len(group.members), 'input')}:"
        yield _table(Table("", ("input", "what it shows"), tuple((p.name, wording.gist(p.report)) for p in shown)))
        if len(group.members) > most:
            yield f"And {len(group.members) - most:,} more."
        if shown[0].report.findings:
            yield f"For {_code(shown[0].name)}:"
            yield from _evidence(shown[0].excerpts[0])
            yield from _steps(wording.steps(shown[0].report.findings[0]))


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _table(table: Table) -> str:
    count = max(map(len, (table.columns, *table.rows)))

    def row(cells: Sequence[str]) -> str:
        # A bar ends a cell even inside code, unless a backslash of its own stands before it.
        escaped = [_inline(cell).replace("\\|", "\\ |").replace("|", "\\|") for cell in cells]
        return "| " + " | ".join([*escaped, *[""] * (count - len(cells))]) + " |"

    return "\n".join([row(table.columns), "|" + "---|" * count, *map(row, table.rows)])


def _inline(text: str) -> str:
    """Any word that could be markup becomes code. Unlike backslashes, that reads well unrendered too."""

    def inert(piece: re.Match[str]) -> str:
        if piece["span"] or not _MARKUP.search(piece[0]):
            return piece[0]
        word = piece[0].rstrip(".,;:?") or piece[0]
        return _code(word) + piece[0][len(word) :]

    return _PIECE.sub(inert, text.strip())


def _code(text: str) -> str:
    ticks = "`" * (_longest_ticks(text) + 1)
    space = " " if "`" in text or not text.strip() else ""
    return f"{ticks}{space}{text.strip()}{space}{ticks}"


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(_longest_ticks(text) + 1, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
