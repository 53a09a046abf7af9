"""One stretch of a log to its facts."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

from gpuwhy.logs.classify import classified
from gpuwhy.logs.collector import Collector
from gpuwhy.logs.events import Events, Found
from gpuwhy.logs.extractors.signs import signs_in_prefixes
from gpuwhy.logs.passage import Passage, readings
from gpuwhy.logs.scan import found_in, signatures
from gpuwhy.logs.signature import match_around
from gpuwhy.model.event_types import Event, Frame, Output, Process
from gpuwhy.model.facts import Fact, Fault, LooseFrames, Sign, Variable
from gpuwhy.model.findings import Evidence, ReportWarning

Parser = Callable[[str, int, bytes, bool], list[Fact]]  # takes what `parse_stretch` does


def parse_stretch(name: str, line: int, data: bytes, after_trouble: bool, *, may_be_wrapped: bool) -> list[Fact]:
    passages = readings(name, line, data, may_be_wrapped=may_be_wrapped)
    read_out = [_facts_in(passage, after_trouble) for passage in passages if passage.texts]
    stretch = Collector()
    for fact in max(read_out, key=_richness) if read_out[1:] else read_out[0] if read_out else ():
        stretch.add(fact)
    return stretch.close()


def parse_details(name: str, line: int, data: bytes) -> list[Fact]:
    """Only what it says of the machine and the software."""
    [passage] = readings(name, line, data, may_be_wrapped=False)
    return [fact for _, fact in _details_in(passage, found_in(passage.flat))]


def _richness(facts: list[Fact]) -> int:
    """A word that is split in two, or run into the next, makes a message or a figure go unread."""

    def weight(fact: Fact) -> int:
        if isinstance(fact, Event):
            return 2 + len(fact.frames)
        if not isinstance(fact, Fault):
            is_counted = not isinstance(fact, Variable | Output | Sign | LooseFrames)
            return 12 if isinstance(fact, ReportWarning) else is_counted
        if fact.weight == "warning" and fact.is_read_by_its_words:
            return 0
        details = (fact.subject, fact.kernel, *(fact.allocation or ()), *(fact.collective or ()), *fact.frames)
        says_little = fact.symptom in ("ordinary_error", "unclear_error", "child_failed", "unknown_gpu_error")
        worth = 4 * (fact.weight == "fatal") if says_little else 4 if fact.is_read_by_its_words else 10
        return worth - 2 * (fact.weight == "warning") + 2 * bool(fact.phase) + sum(map(bool, details))

    return sum(map(weight, facts))


def _facts_in(passage: Passage, after_trouble: bool) -> list[Fact]:
    found = found_in(passage.flat)
    events = Events(passage, found)
    facts = list(classified(passage, found, events))
    reported = {passage.piece_at(offset) for offset, fact in facts if isinstance(fact, Fault)}
    facts += events.outputs(after_trouble, reported)
    if reported and events.loose:
        start = events.loose[0].offset
        frames = tuple(mark.frame for mark in events.loose if mark.frame)
        facts.append((start, LooseFrames(passage.quote(start, start), frames)))
    facts += signs_in_prefixes(passage, sorted(reported)[:3])
    facts += _details_in(passage, found)
    return [fact for _, fact in sorted(facts, key=itemgetter(0))]


def _details_in(passage: Passage, found: Found) -> Iterator[tuple[int, Fact]]:
    by_anchor = signatures()
    for end, literal in found:
        for signature in by_anchor.get(literal, ()):
            if hit := match_around(passage, end - len(literal), end, signature.then, signature.before):
                yield from ((hit.start, fact) for fact in signature.read(hit))


def with_sources(value: Any, change: Callable[[Evidence], Evidence]) -> Any:
    """A fact, with each piece of evidence in it changed."""
    if isinstance(value, Evidence):
        return change(value)
    if isinstance(value, tuple) and not isinstance(value, Frame | Process):
        return tuple.__new__(type(value), [with_sources(each, change) for each in value])
    return value
