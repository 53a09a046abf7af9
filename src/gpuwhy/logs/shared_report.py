"""Reads back a report that `--format markdown` wrote.

Anyone can write such a file. So it gives causes, places and quotations, and never a fix or a command.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuwhy.model.facts import Assessment, Fact, Support, observed
from gpuwhy.model.findings import Action, Evidence, ReportWarning, Unchecked, Where

MARKER = b"<!-- gpuwhy report -->"
END = "<!-- end of gpuwhy's report -->"

_LONGEST_LINE = 4_000
_MOST = 12  # of any one kind of entry
_SUPPORT: dict[str, Support] = {"certain": "shown", "likely": "supported", "possible": "hinted"}
_ACTIONS: dict[str, Action] = {"retry": "retry", "exclude_node": "exclude_node"}
_ID = r"`([a-z][a-z0-9_]{0,30}(?:\.[a-z0-9_]{1,40})?)`"
_VERDICT = rf"(- )?\*\*{_ID}, (certain|likely|possible):\*\* ?(.*)"
_PLACE = (
    r"(?:, rank (\d{1,9}))?(?:, host ([\w.-]{1,255}))?(?:, GPU (\d{1,4})(?: \(the job's (\d{1,4})\))?)?"
    r"(?:, kernel (.+?))?(?:, module (\S+))?(?:, step (\d{1,12}))?"
)


class _Line(NamedTuple):
    number: int
    text: str
    fenced: bool


def read_report(text: str, source: str) -> list[Fact]:
    """The facts in the first report in `text`; none if it holds no report."""
    lines, others = _first_report(text)
    assessments: list[Assessment] = []
    facts: list[Fact] = []
    failed: Evidence | None = None
    section, has_verdict = "", False
    for number, line, fenced in lines:
        quotation = Evidence(source, number, line)
        if fenced:
            if section == "Evidence" and (quoted := re.fullmatch(r"! \s{0,12}\d{0,12} \| (.+)", line)):
                quotation = quotation._replace(text=quoted[1])
                if assessments:
                    assessments[-1] = assessments[-1]._replace(evidence=(*assessments[-1].evidence, quotation)[:_MOST])
                elif failed:
                    failed = quotation
        elif line.startswith("#"):
            section = line[4:] if line.startswith("### ") else ""
        elif verdict := re.fullmatch(_VERDICT, line):
            if section == ("Other possible causes" if verdict[1] else ""):
                assessments.append(_assessment(verdict, quotation, assessments[0] if assessments else None))
        elif not section and line.startswith(("**Failed:**", "**Not failed:**")):
            has_verdict, failed = True, quotation if line.startswith("**Failed") else None
        elif not section and assessments:
            assessments[-1] = _with_detail(assessments[-1], _unmarked(line))
        elif entry := re.fullmatch(rf"- {_ID}: (.+)", line):
            facts += _listed(section, entry[1], _unmarked(entry[2]), quotation)
    if not (assessments or has_verdict):
        return []
    # The verdict's own line is evidence only where the report quotes nothing.
    assessments = [each._replace(evidence=each.evidence[1:] or each.evidence) for each in assessments]
    if failed := assessments[0].evidence[0] if assessments else failed:
        facts.append(
            observed("child_failed", failed, "exit", "report")
        )  # it failed, even of a cause that this release does not know
    facts.append(Unchecked("the original logs", "this is a shared report, and its verdict is repeated as written"))
    if others:
        facts.append(Unchecked(f"the text around the report in {source}", "give it as a file of its own"))
    return [*assessments[:_MOST], *facts]


def _first_report(text: str) -> tuple[list[_Line], bool]:
    """Its lines, and whether there is other text around it."""
    lines = text.split("\n")
    marker = MARKER.decode()
    start = next((index for index, line in enumerate(lines) if line.lstrip("\ufeff> \t").rstrip() == marker), None)
    if start is None:
        return [], True
    quoting = lines[start].lstrip("\ufeff").partition(marker)[0]  # a reply quotes every line alike
    report = list(_until_end([line.removeprefix(quoting).rstrip() for line in lines[start + 1 :]], start + 2))
    after = report[-1].number + 1 if report else start + 1
    return report, any(line.strip("> \t\r") for line in lines[:start] + lines[after:])


def _until_end(lines: list[str], first_number: int) -> Iterator[_Line]:
    fence = ""
    for number, line in enumerate(lines, first_number):
        if fence:
            fence = "" if line == fence else fence
            yield _Line(number, line[:_LONGEST_LINE], True)
        elif line in (END, MARKER.decode()):
            return
        else:
            opening = re.fullmatch(r"(`{3,})\w*", line)
            fence = opening[1] if opening else ""
            yield _Line(number, line[:_LONGEST_LINE], bool(fence))


def _assessment(verdict: re.Match[str], line: Evidence, first: Assessment | None) -> Assessment:
    rival, cause, confidence, summary = verdict.groups()
    support = "hinted" if rival else _SUPPORT[confidence]
    if first:  # no surer than the first cause, or it would be ranked above it
        support = max(support, first.support, key=list(_SUPPORT.values()).index)
    return Assessment(cause, support, _unmarked(summary), (line,), where=Where(), separate=bool(first and not rival))


def _with_detail(assessment: Assessment, line: str) -> Assessment:
    if action := re.match(r"- Action: (\w+)", line):
        return assessment._replace(action=_ACTIONS.get(action[1]))
    if assessment.where == Where() and line.startswith("- Where: "):
        return assessment._replace(where=_where(line.removeprefix("- Where: ")))
    return assessment


def _where(text: str) -> Where:
    before, _, frame = f", {text}".partition(", at ")
    place = re.fullmatch(_PLACE, before)
    rank, host, gpu, own, kernel, module, step = place.groups() if place else (None,) * 7
    numbered = re.fullmatch(r"(.+):(\d{1,9})", frame)
    file, line = numbered.groups() if numbered else (frame or None, None)
    where = Where(host, _count(rank), _count(own or gpu), None, kernel, file, _count(line), _count(own and gpu))
    return where._replace(module=module, step=_count(step))


def _listed(section: str, name: str, text: str, line: Evidence) -> list[Fact]:
    if section == "Ruled out":
        return [Assessment(name, "contradicted", text, (line,))]
    return [ReportWarning(name, text, (line,))] if section in ("Warnings", "Harmless") else []


def _count(digits: str | None) -> int | None:
    return None if digits is None else int(digits)


def _unmarked(text: str) -> str:
    return text.replace("`", "")
