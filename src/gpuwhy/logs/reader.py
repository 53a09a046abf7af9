"""One log to its facts, in the log's order."""

from collections.abc import Callable
from typing import Any

from gpuwhy.facts import Boundary, Fact, Fault, Progress
from gpuwhy.findings import Evidence, ReportWarning
from gpuwhy.logs.exceptions import faults_of
from gpuwhy.logs.passage import Passage
from gpuwhy.logs.scan import passage_scanner, signatures
from gpuwhy.logs.signature import Hit, compiled
from gpuwhy.logs.skim import Skimmer
from gpuwhy.logs.sources.driver_log import SIDE_LOG
from gpuwhy.logs.tracebacks import Call, Chain, Mark, Opening, Raise, find_exceptions
from gpuwhy.symptoms import STICKY

MOST_FACTS = 20_000  # in one log; past that, only the first of each kind and the last few hundred
_LAST_FACTS = 500
_QUIET_LINES = 60  # so many lines with nothing to report show that the job went on
_SENTENCE = (
    r"\b(?:I|I'm|I've|[Mm]aybe|[Pp]erhaps|[Pp]robably|[Ii]t's|[Tt]urn(?:ed|s) out|[Ll]ooks like|[Ss]ounds like|think"
    r"|[Dd]id you|[Cc]ould (?:it )?be|[Ii]f you (?:see|get))\b[^:]{0,80}$"
)
_CODE = r"""(?:\braise \w+|warnings\.warn|print|\bif|\bassert .{0,80},) ?\(? ?f?["'][^"']{0,100}$"""
_DEMOTED = r"Warning: (?!\[)"


def read_log(name: str, read: Callable[[int], bytes]) -> list[Fact]:
    log = _Log()
    for first_line, data in Skimmer(read):
        passage = Passage(name, first_line, data)
        if passage.texts:
            for fact in _facts_in(passage):
                log.add(fact)
            log.last_line = passage.lines[-1]
    return log.close(name)


def _facts_in(passage: Passage) -> list[Fact]:
    scanner, by_anchor = passage_scanner(), list(signatures().values())
    marks: list[Mark] = []
    read: list[tuple[int, Fault]] = []
    others: list[tuple[int, Fact]] = []
    harmless: list[int] = []
    for end, index in scanner.find(passage.flat.encode("ascii", "replace")):  # one byte a character, so offsets agree
        for signature in by_anchor[index]:
            hit = signature.match(passage, end)
            if hit is None or (signature.is_fault and _is_only_mentioned(hit)):
                continue
            found: Any
            for found in signature.read(hit):
                if isinstance(found, Opening | Call | Raise | Chain):
                    marks.append(found)
                elif isinstance(found, Fault):
                    read.append((hit.start, _by_log_level(hit, found)))
                else:
                    others.append((hit.start, found))
                    if isinstance(found, ReportWarning) and found.id.startswith("harmless."):
                        harmless.append(hit.start)
    read.sort(key=lambda pair: pair[0])
    exceptions = find_exceptions(passage, marks) if marks else []
    excused = {passage.line_start(offset): offset for offset in harmless}
    found_faults = [
        (offset, fault)
        for offset, fault in faults_of(passage, exceptions, read)
        if fault.severity == "fatal" or abs(excused.get(passage.line_start(offset), -999) - offset) > 300
    ]
    spans = [(raised.body_start, passage.piece_end(passage.piece_at(raised.start))) for raised in exceptions[:200]]
    others = [
        (offset, fact)
        for offset, fact in others
        if not isinstance(fact, Progress) or not any(start <= offset < end for start, end in spans)
    ]
    return [fact for _, fact in sorted([*found_faults, *others], key=lambda pair: pair[0])]


def _is_only_mentioned(hit: Hit) -> bool:
    """In somebody's sentence or source code, and not printed by a program."""
    lead = hit.line_before()
    return len(lead) > 2 and bool(compiled(f"{_SENTENCE}|{_CODE}").search(lead[-110:]))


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
        self._troubled = False

    def add(self, fact: Fact) -> None:
        if isinstance(fact, Progress):
            self._add_progress(fact)
            return
        if isinstance(fact, Boundary):
            self._since_progress.clear()
        elif isinstance(fact, Fault):
            key = fact[:1] + fact[2:10] + (bool(fact.frames), fact.allocation, fact.collective, fact.blamed_rank)
            self._troubled, self._last_fact_line = True, fact.source.line or 0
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
        last = (self._overflow or self.facts or [None])[-1]
        if progress.source.line == self._last_fact_line and self._troubled and len(progress.source.text) < 400:
            return  # "step 7: out of memory" is not progress
        self._since_progress.clear()
        if isinstance(last, Progress):
            lines = last.lines + (progress.source != last.source)
            (self._overflow or self.facts)[-1] = Progress(progress.source, lines, progress.finished or last.finished)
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
        if self._troubled and self.last_line - self._last_fact_line >= _QUIET_LINES:
            self._keep(Progress(Evidence(name, self.last_line, ""), lines=1))
        return self.facts + self._overflow
