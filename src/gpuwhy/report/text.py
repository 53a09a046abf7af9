"""The terminal report: one screen, which reads the same without colour."""

import os
import re
import sys
from collections.abc import Sequence
from enum import IntEnum
from functools import partial
from typing import TextIO

from gpuwhy.model.findings import Finding, Report, ReportWarning, Step
from gpuwhy.report import memory_shares, wording
from gpuwhy.report.plain import clip_start, printable
from gpuwhy.report.screen import Screen

WIDTH = 100
_NARROWEST, _WIDEST = 50, 120
_MOST_QUOTATIONS = 5
_MOST_FIXES = 4
_MOST_WARNINGS_IN_FULL = 3
_MOST_SHARES, _FEW_SHARES = 12, 4
_SHORTEST_NAME = 12
_MOST_INPUTS = 12  # of one cause in a sweep


class _Cut(IntEnum):
    """What gives way on a low terminal, the least important first. Each cut includes those before it."""

    NONE = 0
    RIVALS = 1
    MEANING = 2
    UNCHECKED = 3
    ASIDES = 4
    SMALL_SHARES = 5
    GAPS = 6
    EVIDENCE = 7
    BARS = 8
    STEPS = 9


def render(
    report: Report,
    *,
    width: int = WIDTH,
    height: int | None = None,
    colour: bool = False,
    headline: str | None = None,
    opening: str | None = None,
) -> str:
    """`headline` replaces the verdict of a report that has no findings. `height` is that of a terminal to fit.
    `opening` stands above it all."""
    if opening:
        above = Screen(width, colour)
        above.heading("run", "blue", opening)
        rest = height and max(height - above.height(), 1)
        return str(above) + render(report, width=width, height=rest, colour=colour, headline=headline)
    whole = screen = _laid_out(report, Screen(width, colour), headline, _Cut.NONE)
    if height is None or whole.height() < height:  # the prompt takes a row
        return str(whole)
    for cut in list(_Cut)[1:]:
        screen = _laid_out(report, Screen(width, colour), headline, cut)
        if screen.height() < height:
            return str(screen)
    # Tables scroll whatever is cut, and come from probes and reruns that are dear to repeat.
    return str(whole if wording.tables(report) or screen.height() >= whole.height() else screen)


def _laid_out(report: Report, screen: Screen, headline: str | None, cut: _Cut) -> Screen:
    leading, rivals = wording.leading_and_rivals(report)
    if leading:
        _account(screen, report, leading[0], cut)
    else:
        _no_findings(screen, report, headline, cut)
    for finding in leading[1:]:
        _account(screen, report, finding, cut)
    if leading[1:]:
        _tables(screen, report)
    screen.gap()
    if cut >= _Cut.RIVALS:
        _folded(screen, "or else", [rival.cause for rival in rivals])
    else:
        screen.rows("or else", [f"{rival.cause}: {wording.title(rival.cause)}" for rival in rivals], most=4)
    _asides(screen, report, cut)
    if cut >= _Cut.MEANING:
        screen.row("shortened", "to fit the terminal; a pipe or a file gets it all", most=1)
    if cut >= _Cut.GAPS:
        screen.close_gaps()
    return screen


def _folded(screen: Screen, label: str, names: Sequence[str]) -> None:
    """One line, with as many of the names as fit."""
    if names:
        lines = (wording.some(names, most) for most in range(min(len(names), 12), 0, -1))
        screen.row(label, next((line for line in lines if len(line) <= screen.room), wording.some(names, 1)), most=1)


def render_each(named: Sequence[tuple[str, Report]], *, width: int = WIDTH, colour: bool = False) -> str:
    screen = Screen(width, colour)
    groups = wording.by_cause(named)
    screen.heading("sweep", "bold", wording.sweep_summary(named))
    for group in groups:
        screen.gap()
        tag, style = ("ok", "blue") if group.key == "ok" else (f"error[{group.key}]", "red")
        screen.heading(tag, style, group.title)
        names = [clip_start(name, screen.room // 2) for name, _ in group.members]
        column = max(map(len, names[: _MOST_INPUTS + 1]))
        lines = [f"{name:{column}}  {wording.gist(r)}" for name, (_, r) in zip(names, group.members, strict=True)]
        screen.rows(wording.counted(len(lines), "input"), lines, most=_MOST_INPUTS)
        name, report = group.members[0]
        if report.findings:
            if len(group.members) > 1:
                screen.row("for", clip_start(name, screen.room), most=1)
            _steps(screen, wording.steps(report.findings[0], most_fixes=1))
    return str(screen)


def render_for(stream: TextIO, report: Report, headline: str | None = None) -> str:
    width, height = width_of(stream), height_of(stream)
    return render(report, width=width, height=height, colour=wants_colour(stream), headline=headline)


def write(report: Report, stream: TextIO, *, headline: str | None = None) -> None:
    """Prints the report in the width, colours and encoding that `stream` takes."""
    page = render_for(stream, report, headline)
    encoding = stream.encoding or "utf-8"
    stream.write(page.encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()


def width_of(stream: TextIO) -> int:
    if not stream.isatty():
        return WIDTH
    return min(max(os.get_terminal_size(stream.fileno()).columns or WIDTH, _NARROWEST), _WIDEST)


def height_of(stream: TextIO) -> int | None:
    return (os.get_terminal_size(stream.fileno()).lines or None) if stream.isatty() else None


def wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR"):
        return True
    old_console = sys.platform == "win32" and "WT_SESSION" not in os.environ and "TERM_PROGRAM" not in os.environ
    return stream.isatty() and os.environ.get("TERM") != "dumb" and not old_console


def _account(screen: Screen, report: Report, finding: Finding, cut: _Cut) -> None:
    first = finding is report.findings[0]
    screen.gap()
    screen.heading(f"error[{finding.cause}]", "red", wording.claim(finding))
    screen.row(finding.confidence, finding.summary, style="yellow" if finding.confidence == "possible" else "bold")
    if place := wording.place(finding.where):
        screen.row("where", place, most=2)
    if first:
        screen.rows("note", report.background.notes, most=8, lines=3)
    evidence = wording.quotations(report, finding)
    if finding.cause == "not_gpu" and [each.text for each in evidence] == [finding.summary]:  # it needs no more words
        screen.row("printed", wording.cite(evidence[0]), most=2)
        _steps(screen, wording.first_steps(report, None, _MOST_FIXES) if first else wording.steps(finding, _MOST_FIXES))
        return
    most = 2 if cut >= _Cut.EVIDENCE else _MOST_QUOTATIONS
    if len(evidence) > most:
        evidence = [*evidence[: most - 1], evidence[-1]]  # the last is often the error itself
    screen.gap()
    screen.quotations(evidence, finding.summary)
    screen.gap()
    if first:
        _shares(screen, report, cut)
    if first and len(wording.leading_and_rivals(report)[0]) == 1:
        _tables(screen, report)
    if cut < _Cut.MEANING and (explanation := wording.explanation(finding.cause)):
        screen.row("meaning", explanation, most=6)
    steps = wording.first_steps(report, None, _MOST_FIXES) if first else wording.steps(finding, _MOST_FIXES)
    _steps(screen, steps[:1] if cut >= _Cut.STEPS else steps)


def _shares(screen: Screen, report: Report, cut: _Cut) -> None:
    if not report.memory:
        return
    total = memory_shares.total(report.memory)
    if cut >= _Cut.BARS:
        largest = memory_shares.parts(report.memory)[0]
        start = f"{largest.percent} of {total}: "
        screen.row("memory", start + _holder(largest, screen.room - len(start)), most=1)
        return
    screen.row("memory", f"{total} allocated, held by", most=1)
    parts = memory_shares.parts(report.memory, _FEW_SHARES if cut >= _Cut.SMALL_SHARES else _MOST_SHARES)
    column = max(len(part.size) for part in parts)
    for part in parts:
        screen.bar(part.fraction, f"{part.size:>{column}} {part.percent:>4}", partial(_holder, part))
    screen.gap()


def _holder(part: memory_shares.Part, room: int) -> str:
    """Such as "growing: history, at train.py:41". A path and a module's name are told apart by their ends."""
    name, place = printable(part.name), printable(part.place)
    spare = room - len(part.what) - len(": ") * bool(name) - len(", at ") * bool(place)
    if len(name) + len(place) > spare:
        place = re.split(r"[/\\]", place)[-1]
    if name:
        name = clip_start(name, max(spare - len(place), _SHORTEST_NAME))
    return part.what + (f": {name}" if name else "") + (f", at {place}" if place else "")


def _steps(screen: Screen, steps: Sequence[tuple[str, Step]]) -> None:
    for label, step in steps:
        screen.row(label, step.text, style="green", most=8)
        if step.command:
            screen.command(step.command)


def _no_findings(screen: Screen, report: Report, headline: str | None, cut: _Cut) -> None:
    if report.failed:
        screen.heading("error", "red", wording.verdict(report, headline))
    else:
        screen.heading("gpuwhy", "blue", wording.verdict(report, headline))
        if not headline:
            screen.row("meaning", wording.no_failure_meaning(report))
    screen.rows("note", report.background.notes, most=8, lines=3)
    screen.gap()
    screen.quotations(wording.quotations(report, None), "")
    screen.gap()
    _shares(screen, report, cut)
    _tables(screen, report)
    _steps(screen, wording.first_steps(report, headline))


def _tables(screen: Screen, report: Report) -> None:
    for table in wording.tables(report):
        screen.table(table)


def _titled(warning: ReportWarning) -> str:
    return f"{warning.summary} [{warning.id}]"


def _warning(screen: Screen, warning: ReportWarning, cut: _Cut) -> None:
    screen.row("warning", _titled(warning), style="yellow")
    if place := wording.place(warning.where):
        screen.row("where", place, most=2)
    if cut < _Cut.EVIDENCE:
        screen.quotations(warning.evidence[:2], warning.summary)
    _steps(screen, wording.warning_steps(warning, 1 if cut >= _Cut.ASIDES else _MOST_FIXES))
    screen.gap()


def _asides(screen: Screen, report: Report, cut: _Cut) -> None:
    # Beside a verdict these are brief. Without one, or in a survey of a machine, they are the report.
    brief = bool(report.findings) and not report.background.tables
    most, lines = (3, 2) if brief else (12, 4)
    mistakes, harmless = wording.mistakes_and_harmless(report)
    if cut >= _Cut.ASIDES:
        _folded(screen, "ruled out", [cause for cause, _ in report.ruled_out])
    else:
        screen.rows("ruled out", [f"{cause}: {why}" for cause, why in report.ruled_out], most=most, lines=2)
    in_full = [] if brief else [item for item in mistakes if item.fix][:_MOST_WARNINGS_IN_FULL]
    for warning in in_full:
        _warning(screen, warning, cut)
    others = [_titled(item) for item in mistakes if item not in in_full]
    screen.rows("warning", others, style="yellow", most=most + 1, lines=4)
    if cut >= _Cut.ASIDES:
        _folded(screen, "harmless", [item.summary for item in harmless])
    else:
        screen.rows("harmless", [item.summary for item in harmless], most=most, lines=lines)
    if cut >= _Cut.UNCHECKED:
        _folded(screen, "not checked", list(dict.fromkeys(what for what, _ in report.unchecked)))
    else:
        unchecked = [f"{wording.some(things, 3)}: {why}" for things, why in wording.by_reason(report.unchecked)]
        screen.rows("not checked", unchecked, most=most, lines=lines)
