"""What `--follow` prints: for people, a report and then a line for each count; for programs, one report a line."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuwhy.model.findings import Report
from gpuwhy.report import json, text, wording
from gpuwhy.report.screen import Screen
from gpuwhy.running.folds import Fold, News


class JsonPages(NamedTuple):
    names: Sequence[str]

    def of(self, news: News) -> str:
        fold = news.fold
        return json.render_each([(fold.log, fold.counted_report if news.what == "again" else fold.report)])

    def summary(self, folds: Sequence[Fold], lines_read: int) -> str:
        """The counts that have not been told yet, and a report without a failure for each log that had no fault."""
        counted = [(fold.log, fold.counted_report) for fold in folds if fold.times > fold.told_times]
        quiet = [(name, Report(False)) for name in self.names if all(fold.log != name for fold in folds)]
        return json.render_each([*counted, *quiet])


class TextPages(NamedTuple):
    names: Sequence[str]
    width: int = text.WIDTH
    colour: bool = False

    def of(self, news: News) -> str:
        fold, screen = news.fold, Screen(self.width, self.colour)
        report = fold.report
        if news.what == "again":
            screen.row("again", self._account(fold), style="yellow")
            return str(screen)
        if not report.failed and news.what == "new":
            warning = report.warnings[0]
            label = "harmless" if warning.id.startswith("harmless.") else "warning"
            screen.row(label, f"{warning.summary} [{warning.id}]", style="yellow")
            screen.quotations(warning.evidence[:1], warning.summary)
            screen.rows("fix", [step.text for step in warning.fix], style="green", most=2, lines=4)
            return f"\n{screen}\n"
        screen.heading(fold.log, "blue", f"new at {fold.first}" if fold.first else "already in the file")
        return f"\n{screen}{text.render(report, width=self.width, colour=self.colour)}\n"

    def summary(self, folds: Sequence[Fold], lines_read: int) -> str:
        screen, failures = Screen(self.width, self.colour), sum(fold.report.failed for fold in folds)
        found = f"{wording.counted(failures, 'kind')} of failure" if failures else "no failure"
        screen.heading("summary", "bold", f"{found} in {wording.counted(lines_read, 'line')}")
        for fold in sorted(folds, key=lambda each: (not each.report.failed, -each.times)):
            label, style = ("error", "red") if fold.report.failed else ("warning", "yellow")
            screen.row(label, self._account(fold), style=style)
        return f"\n{screen}"

    def _account(self, fold: Fold) -> str:
        report = fold.report
        if report.findings and report.findings[0].cause != "not_gpu":
            name = report.findings[0].cause
        elif report.failed:
            quoted = fold.latest or report.error
            name = f'"{quoted.text[:80]}"' if quoted else "a failure"
        else:
            name = report.warnings[0].id
        return f"{name}{f' in {fold.log}' if len(self.names) > 1 else ''}: {fold.tally}"
