"""Reads a running job's output as it comes, for its steps, a loss that is not finite, and a slow path."""

from gpuwhy.engine.waste import nan_warning
from gpuwhy.knowledge.catalogue import catalogue
from gpuwhy.knowledge.waste import FALLBACK
from gpuwhy.logs.inputs import read_text
from gpuwhy.logs.loss_course import LossCourse
from gpuwhy.logs.loss_lines import shows_a_step, tidied
from gpuwhy.logs.scan import Scanner
from gpuwhy.model.findings import ReportWarning
from gpuwhy.record.bounded_log import BoundedLog
from gpuwhy.record.file_names import OUTPUT_FILE

_LONGEST_LINE, _AROUND = 8 << 10, 2 << 10
_TIMES_EACH = 3  # a literal may be printed at every step, in words that are no fallback


class OutputReader:
    def __init__(self, output: BoundedLog) -> None:
        self.progress = 0  # how often it was seen to have printed a step
        self._fallbacks: dict[str, ReportWarning] = {}
        self._output, self._read_until, self._unended = output, 0, b""
        self._before = self._waiting = b""
        self._losses = LossCourse(OUTPUT_FILE)
        self._scanner = Scanner([each.encode() for each in catalogue().literals_of(FALLBACK)], first_only=False)
        self._times_read = [0] * len(self._scanner.literals)

    def catch_up(self, *, to_the_end: bool) -> None:
        new, self._read_until = self._output.since(self._read_until)
        data = self._unended + new
        cut = len(data) if to_the_end else max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        lines, self._unended = data[:cut], data[cut:][-_LONGEST_LINE:]
        if lines:
            self._losses.add(1, lines)
        self._find_fallbacks(lines)
        if to_the_end:
            self._find_fallbacks(b"")
        latest = data[-_AROUND:].decode(errors="replace").splitlines() if new else []  # a bar's line has no end
        self.progress += any(shows_a_step(tidied(line)) for line in latest)

    def fallbacks(self) -> list[ReportWarning]:
        return list(self._fallbacks.values())

    def spoilt_loss(self) -> list[ReportWarning]:
        spoilt = self._losses.spoilt()
        return [_unnumbered(nan_warning(spoilt))] if spoilt else []

    def _find_fallbacks(self, lines: bytes) -> None:
        """In the lines of the look before: those on either side of a message may show that it is only a dry run's."""
        before, waiting = self._before, self._waiting
        self._before, self._waiting = (before + waiting[-_AROUND:])[-_AROUND:], lines
        for end, index in self._scanner.find(waiting) if waiting else ():
            self._times_read[index] += 1
            if self._times_read[index] <= _TIMES_EACH:
                behind = (before + waiting[max(end - _AROUND, 0) : end])[-_AROUND:]
                ahead = (waiting[end : end + _AROUND] + lines[:_AROUND])[:_AROUND]
                for fact in read_text((behind + ahead).decode(errors="replace"), OUTPUT_FILE):
                    if isinstance(fact, ReportWarning) and fact.id == FALLBACK:
                        self._fallbacks.setdefault(fact.summary, _unnumbered(fact))


def _unnumbered(warning: ReportWarning) -> ReportWarning:
    """The record's log may yet lose its middle, and its lines their numbers."""
    return warning._replace(evidence=tuple(each._replace(line=None) for each in warning.evidence))
