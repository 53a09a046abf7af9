"""The kinds of fault that a live log has had, each with its count, and when a count is worth telling again."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from gpuwhy.model.findings import Evidence, Report

_FIRST_PAUSE, _LONGEST_PAUSE = 10.0, 600.0  # seconds between two counts of one fault


@dataclass
class Fold:
    log: str
    report: Report  # of the first
    first: str | None  # when; None if it was in the file already, and `times` are those since
    last: str | None = None
    latest: Evidence | None = None
    times: int = 0
    told_times: int = 0
    told_at: float = -_LONGEST_PAUSE
    pause: float = _FIRST_PAUSE

    def count(self, when: str, source: Evidence) -> None:
        self.times, self.last, self.latest = self.times + 1, when, source

    def is_due(self, now: float) -> bool:
        return self.times > self.told_times and now - self.told_at >= self.pause

    def told(self, now: float) -> None:
        """A fault that goes on is told ever less often."""
        was_quiet = now - self.told_at > 2 * self.pause
        self.pause = _FIRST_PAUSE if was_quiet else min(2 * self.pause, _LONGEST_PAUSE)
        self.told_times, self.told_at = self.times, now

    @property
    def tally(self) -> str:
        if self.first is None:
            more = f", and {self.times:,} more time{'s' * (self.times > 1)} since, the last at {self.last}"
            return "already in the file" + (more if self.times else "")
        return (
            f"once, at {self.first}" if self.times == 1 else f"{self.times:,} times, from {self.first} to {self.last}"
        )

    @property
    def counted_report(self) -> Report:
        """The first report again, led by the count. Its `error` stays, which tells a repeat from a new fault."""
        report, latest = self.report, (self.latest,) if self.latest else ()
        if report.findings:
            first = report.findings[0]
            first = first._replace(summary=f"{self.tally}: {first.summary}", evidence=(*first.evidence, *latest))
            return report._replace(findings=(first, *report.findings[1:]))
        if report.failed:
            unchecked = report.unchecked[0]._replace(why=f"{self.tally}; {report.unchecked[0].why}")
            return report._replace(unchecked=(unchecked, *report.unchecked[1:]))
        warning = report.warnings[0]._replace(summary=f"{self.tally}: {report.warnings[0].summary}")
        return report._replace(warnings=(warning, *report.warnings[1:]))


class News(NamedTuple):
    what: Literal["earlier", "new", "again"]  # earlier: it was in the file already
    fold: Fold
