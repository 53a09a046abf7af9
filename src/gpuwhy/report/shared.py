"""Makes a report ready to be shared: bounded, printable, redacted, and with the log around its evidence."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gpuwhy.logs.excerpt import around
from gpuwhy.model.findings import Evidence, Finding, Report, Table, Unchecked
from gpuwhy.report import wording
from gpuwhy.report.plain import CUT, clip, cut_around, printable, printable_command
from gpuwhy.report.redaction.redactor import COMMANDS, Redactor

# Each holds one of a few words of gpuwhy's own. A warning's id does not: a record may give it any.
_OWN_WORDS = frozenset({"cause", "confidence", "action", "kind", "relation", "state", "ending"})
_NOT_ALL_READ = Unchecked("the rest of the input, for names to hide", "it has too many lines that differ")
_LONGEST = 8_000  # characters of one text that are looked at


class Limits(NamedTuple):
    characters: int = 1_000  # of one text
    items: int = 200  # of one list or table
    quotations: int = 12  # of one finding
    context: int = 4  # lines on each side of a quotation


class Line(NamedTuple):
    number: int | None
    text: str
    quoted: bool  # the evidence itself, not its surroundings


class Excerpt(NamedTuple):
    """Neighbouring lines of one source."""

    source: str
    lines: tuple[Line, ...]


class Page(NamedTuple):
    name: str  # of the input, in a sweep
    report: Report
    excerpts: tuple[tuple[Excerpt, ...], ...]  # for each finding; with none, for the error


def prepare(named: Sequence[tuple[str, Report]], limits: Limits, *, redact: bool) -> list[Page]:
    """One redactor serves all the pages, so `host-1` is one machine throughout."""
    pages = [_page(name, _bounded(report, limits), limits) for name, report in named]
    pages = [_mapped(page, _printable) for page in pages]
    if redact:
        redactor = Redactor([report for _, report in named])
        if not redactor.read(source for _, report in named for source in report.background.sources):
            pages = [_with_unchecked(page, _NOT_ALL_READ) for page in pages]
        for page in pages:
            _mapped(page, redactor.learn)
            for excerpt in (excerpt for excerpts in page.excerpts for excerpt in excerpts):
                redactor.learn("\n".join(line.text for line in excerpt.lines))  # a value may stand below its name
        for page in pages:
            _mapped(page.report.background.ranks, redactor.hide)  # numbers the hosts in the order of their ranks
        pages = [_mapped(page, redactor.hide) for page in pages]
    # Cut last: half of a name or a token would no longer be recognised.
    return [_mapped(page, lambda text, field, _: _cut(text, field, limits.characters)) for page in pages]


def _with_unchecked(page: Page, unchecked: Unchecked) -> Page:
    return page._replace(report=page.report._replace(unchecked=(unchecked, *page.report.unchecked)))


def _page(name: str, report: Report, limits: Limits) -> Page:
    leading, _ = wording.leading_and_rivals(report)
    findings: Sequence[Finding | None] = report.findings or (None,)
    contexts = [limits.context if finding is None or finding in leading else 0 for finding in findings]
    quoted = [wording.quotations(report, finding) for finding in findings]
    return Page(name, report, tuple(map(_excerpts, quoted, contexts)))


def _excerpts(evidence: Sequence[Evidence], context: int) -> tuple[Excerpt, ...]:
    numbered: dict[str, dict[int, Line]] = {}
    measured: dict[str, list[Line]] = {}
    for item in evidence:
        lines = numbered.setdefault(item.source, {})
        if item.line is None:
            measured.setdefault(item.source, []).append(Line(None, item.text, True))
            continue
        # The lines beside a value in a record's data are other values, not what the job was doing.
        if context and not item.source.endswith((".json", ".jsonl", ".ipynb")):
            for number, text in around(item, lines=context):
                lines.setdefault(number, Line(number, text, False))
        lines[item.line] = Line(item.line, _with_quotation(lines.get(item.line), item.text), True)
    return tuple(
        Excerpt(source, (*(lines[number] for number in sorted(lines)), *measured.get(source, ())))
        for source, lines in numbered.items()
    )


def _with_quotation(line: Line | None, quotation: str) -> str:
    """The line as it was printed, which keeps a table aligned, unless the quotation says more."""
    if line and " ".join(quotation.split()) in " ".join(line.text.split()):
        return line.text
    return f"{line.text} {CUT} {quotation}" if line and line.quoted else quotation


def _bounded(report: Report, limits: Limits) -> Report:
    """Keeps the first entries of each long list, and says what was left out."""
    left_out: list[Unchecked] = []

    def first(items: Any, what: str, most: int = limits.items) -> Any:
        if len(items) > most:
            left_out.append(Unchecked(f"{len(items) - most:,} more {what}", "left out to keep this page short"))
        return tuple(items[:most])

    def finding(item: Finding) -> Finding:
        evidence = first(item.evidence, f"quotations for {item.cause}", limits.quotations)
        return item._replace(evidence=evidence, fix=first(item.fix, f"fixes for {item.cause}"))

    def table(item: Table) -> Table:
        rows = first(item.rows, f"rows of {item.title}")
        return Table(item.title, first(item.columns, "columns"), tuple(row[: limits.items] for row in rows))

    background = report.background._replace(
        environment=first(report.background.environment, "facts about the environment", 2 * limits.items),
        tables=tuple(map(table, first(report.background.tables, "tables"))),
        notes=first(report.background.notes, "notes"),
        sources=(),
    )
    unchecked = [Unchecked(wording.some(things, 8), why) for things, why in wording.by_reason(report.unchecked)]
    return report._replace(
        findings=tuple(map(finding, first(report.findings, "findings", 5))),
        warnings=tuple(item._replace(evidence=item.evidence[:1]) for item in first(report.warnings, "warnings")),
        ruled_out=first(report.ruled_out, "causes ruled out"),
        experiments=report.experiments and first(report.experiments, "experiments"),
        background=background,
        unchecked=(*first(unchecked, "things not checked"), *left_out),
    )


def _mapped(value: Any, change: Callable[[str, str, str], Any], field: str = "") -> Any:
    """`value`, with `change(text, field or column, the rest of its row)` applied to every text in it.

    A column's name comes after a colon, so that none is taken for a field.
    """
    if isinstance(value, str):
        return value if field in _OWN_WORDS else change(value, field, "")
    if not isinstance(value, tuple) or field == "points":
        return value
    if isinstance(value, Table):
        labels = [*value.columns, *[""] * max(map(len, value.rows), default=0)]
        rows = tuple(
            tuple(change(cell, f":{label}", " ".join(row)[:_LONGEST]) for label, cell in zip(labels, row, strict=False))
            for row in value.rows
        )
        return Table(change(value.title, "title", ""), _mapped(value.columns, change), rows)
    if field == "environment":
        return tuple((change(label, "", ""), change(text, f":{label}", label)) for label, text in value)
    if hasattr(value, "_fields"):
        return type(value)(*(_mapped(item, change, name) for name, item in zip(value._fields, value, strict=True)))
    return tuple(_mapped(item, change, field) for item in value)


def _printable(text: str, field: str, _: str) -> str:
    if len(text) > _LONGEST:
        text = cut_around(text, _LONGEST) if field == "text" else clip(text, _LONGEST)
    return printable_command(text) if field in COMMANDS else printable(text)


def _cut(text: str, field: str, characters: int) -> str:
    if field in COMMANDS:  # half a command is not safe to paste
        too_long = len(text) > min(6 * characters, _LONGEST - 100)
        return "# This command is too long to show here; the terminal report has it." if too_long else text
    return cut_around(text, characters) if field == "text" else clip(text, characters)
