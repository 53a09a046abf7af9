"""One log to its facts, in the log's order."""

from bisect import bisect_right
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from gpuwhy.facts import Boundary, Fact, Fault, Progress, Variable
from gpuwhy.findings import Evidence, ReportWarning
from gpuwhy.logs.exceptions import faults_of
from gpuwhy.logs.passage import Passage, readings
from gpuwhy.logs.scan import anchored_in
from gpuwhy.logs.signature import Hit, Signature, compiled
from gpuwhy.logs.skim import Skimmer
from gpuwhy.logs.sources.driver_log import SIDE_LOG
from gpuwhy.logs.tracebacks import Mark, find_exceptions
from gpuwhy.logs.work import progress_in
from gpuwhy.symptoms import STICKY

MOST_FACTS = 20_000  # in one log; past that, only the first of each kind and the last few hundred
_LAST_FACTS = 500
_QUIET_LINES = 60  # so many lines with nothing to report show that the job went on
_SENTENCE = (
    r"\b(?:I|I'm|I've|[Mm]aybe|[Pp]erhaps|[Pp]robably|[Ii]t's|[Tt]urn(?:ed|s) out|[Ll]ooks like|[Ss]ounds like|think"
    r"|[Dd]id you|[Cc]ould (?:it )?be|[Ii]f you (?:see|get))\b[^:]{0,80}$"
)
_CODE = r"""(?:\braise \w+|warnings\.warn|print|\bif|\bassert .{0,80},) ?\(? ?f?["'][^"']{0,100}$|::test_\w+\[[^\]]*$"""
_DEMOTED = r"Warning: (?!\[)"
_offset = itemgetter(0)


def read_log(name: str, read: Callable[[int], bytes]) -> list[Fact]:
    log = _Log()
    for first_line, data in Skimmer(read):
        passages = [passage for passage in readings(name, first_line, data) if passage.texts]
        if passages:
            read_out = [_facts_in(passage, log.last_fault is not None) for passage in passages]
            for fact in max(read_out, key=_richness) if read_out[1:] else read_out[0]:
                log.add(fact)
            log.last_line = passages[0].lines[-1]
    return log.close(name)


def _richness(facts: list[Fact]) -> int:
    """A word that is split in two, or run into the next, makes a message or a figure go unread."""

    def weight(fact: Fact) -> int:
        if not isinstance(fact, Fault):
            return 12 if isinstance(fact, ReportWarning) else not isinstance(fact, Variable | Progress)
        details = (fact.subject, fact.kernel, *(fact.allocation or ()), *(fact.collective or ()), *fact.frames)
        generic = fact.symptom in ("exception", "child_failed", "unknown_gpu_error")
        return (1 if generic else 10) + 2 * bool(fact.phase) + sum(map(bool, details))

    return sum(map(weight, facts))


def _facts_in(passage: Passage, after_fault: bool) -> list[Fact]:
    marks: list[Mark] = []
    read: list[tuple[int, Fault]] = []
    others: list[tuple[int, Fact]] = []
    signs_of_work: list[tuple[int, Signature]] = []
    for end, signature in anchored_in(passage.flat):
        if signature.is_progress:
            signs_of_work.append((end, signature))
            continue
        hit = signature.match(passage, end)
        if hit is None or (signature.is_fault and _is_only_mentioned(hit)):
            continue
        found: Any
        for found in signature.read(hit):
            if isinstance(found, Mark):
                marks.append(found)
            elif isinstance(found, Fault):
                read.append((hit.start, _by_log_level(hit, found)))
            else:
                others.append((hit.start, found))
    exceptions = find_exceptions(passage, marks) if marks else []
    harmless = sorted(offset for offset, fact in others if isinstance(fact, ReportWarning))
    read.sort(key=_offset)
    faults = [pair for pair in faults_of(passage, exceptions, read) if not _is_excused(passage, harmless, *pair)]
    work = progress_in(passage, signs_of_work, sorted(map(_offset, faults)), exceptions, after_fault)
    return [fact for _, fact in sorted([*faults, *others, *work], key=_offset)]


def _is_excused(passage: Passage, harmless: list[int], offset: int, fault: Fault) -> bool:
    """Whether it is only a part of a harmless message: on its line, or one of the errors that such messages quote."""
    if fault.severity == "fatal" or fault.symptom == "exception" or not harmless:
        return False
    nearest = bisect_right(harmless, offset)
    for start in harmless[max(nearest - 1, 0) : nearest + 1]:
        quoted = fault.symptom in ("library_not_found", "not_supported") and 0 < offset - start < 200
        if quoted or (abs(offset - start) < 300 and passage.line_start(start) == passage.line_start(offset)):
            return True
    return False


def _is_only_mentioned(hit: Hit) -> bool:
    """In somebody's sentence or source code, and not printed by a program."""
    lead = hit.line_before()
    if len(lead) < 3:
        return False
    is_error = compiled(r"(?:Error|Exception): ").search(lead)
    return bool(compiled(_CODE if is_error else f"{_SENTENCE}|{_CODE}").search(lead[-110:]))


def _by_log_level(hit: Hit, fault: Fault) -> Fault:
    if fault.severity != "error":
        return fault
    level, lead = hit.origin.level, hit.line_before()
    if compiled(SIDE_LOG).search(lead):
        return fault._replace(severity="error" if fault.symptom in STICKY else "note", library="driver")
    if level == "F" or "what():" in lead:
        return fault._replace(severity="fatal")
    if (level in ("I", "W") and len(lead) < 200) or compiled(_DEMOTED).search(lead):
        return fault._replace(severity="warning")
    return fault


class _Log:
    """Collects facts, folding repeats so that their number stays bounded."""

    def __init__(self) -> None:
        self.facts: list[Fact] = []
        self.last_line = 0
        self._overflow: list[Fact] = []
        self._kinds: set[object] = set()
        self._since_progress: set[object] = set()
        self._last_fact_line = 0
        self.last_fault: Evidence | None = None

    def add(self, fact: Fact) -> None:
        if isinstance(fact, Progress):
            self._add_progress(fact)
            return
        if isinstance(fact, Boundary):
            self._since_progress.clear()
        elif isinstance(fact, Fault):
            key = fact[:1] + fact[2:10] + (bool(fact.frames), fact.allocation, fact.collective, fact.blamed_rank)
            self.last_fault, self._last_fact_line = fact.source, fact.source.line or 0
            if key in self._since_progress:
                return
            self._since_progress.add(key)
        elif isinstance(fact, ReportWarning):
            if fact[:2] in self._kinds:
                return
            self._kinds.add(fact[:2])
        self._last_fact_line = getattr(fact, "source", Evidence("", self._last_fact_line, "")).line or 0
        self._keep(fact)

    def _add_progress(self, progress: Progress) -> None:
        last = next(reversed(self._overflow or self.facts), None)
        if progress.lines:
            self._since_progress.clear()
        if isinstance(last, Progress):
            lines = last.lines + progress.lines
            finished, measured = progress.finished or last.finished, progress.measured or last.measured
            (self._overflow or self.facts)[-1] = Progress(progress.source, lines, finished, measured)
        else:
            self._keep(progress)

    def _keep(self, fact: Fact) -> None:
        kind = (type(fact), getattr(fact, "symptom", None))
        if len(self.facts) < MOST_FACTS or kind not in self._kinds:
            self.facts.append(fact)
        else:
            self._overflow = [*self._overflow[-_LAST_FACTS:], fact]
            self._since_progress.clear()
        self._kinds.add(kind)

    def close(self, name: str) -> list[Fact]:
        if self.last_fault and self.last_line - self._last_fact_line >= _QUIET_LINES:
            self._keep(Progress(Evidence(name, self.last_line, ""), lines=1))
        return self.facts + self._overflow
