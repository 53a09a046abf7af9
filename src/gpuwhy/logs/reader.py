"""One log to its facts, in the log's order."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from gpuwhy.logs.classify import classified
from gpuwhy.logs.collector import Collector
from gpuwhy.logs.crowd import Crowd
from gpuwhy.logs.events import Events, Found
from gpuwhy.logs.extractors.signs import signs_in_prefixes
from gpuwhy.logs.grammar.work import passed_over
from gpuwhy.logs.loss_course import LossCourse
from gpuwhy.logs.narrowing import narrowed
from gpuwhy.logs.passage import Passage, readings
from gpuwhy.logs.scan import found_in, signatures
from gpuwhy.logs.signature import match_around
from gpuwhy.logs.skim import Skimmer
from gpuwhy.model.event_types import Event, Output
from gpuwhy.model.facts import Fact, Fault, LooseFrames, Sign, SpoiltLoss, Variable
from gpuwhy.model.findings import Evidence, ReportWarning


def read_log(
    name: str,
    read: Callable[[int], bytes],
    crowd: Crowd | None = None,
    first_line: int = 1,
    numbers: Sequence[int] = (),
    hurried: bool = False,
) -> list[Fact]:
    """`crowd` is shared by the logs of a job that has hundreds. `numbers` are the lines' own, if they were moved.

    `hurried` is for one of thousands of jobs: only the lines near something known are parsed.
    """
    log, losses, next_line = Collector(), LossCourse(name), first_line
    skimmer = Skimmer(
        read, brief=crowd is not None, on_block=lambda at, *block: losses.add(first_line - 1 + at, *block)
    )
    for within, data, only_details in narrowed(skimmer) if hurried else ((*each, False) for each in skimmer):
        line = first_line - 1 + within
        if log.has_trouble and line > next_line and not skimmer.capped:
            log.add(passed_over(Evidence(name, line - 1, ""), line - next_line, data[:2000]))
        next_line = line + data.count(b"\n")
        # Hundreds of files were written by programs: nobody pasted them from a terminal.
        parse = partial(_parse, name, line, data, log.has_trouble, may_be_wrapped=not (crowd or hurried))
        if only_details and not log.has_trouble:
            parse = partial(_parse_details, name, line, data)
        for fact in crowd.facts_of(name, line, data, log.has_trouble, parse) if crowd else parse():
            log.add(fact)
    facts = log.close()
    if spoilt := losses.spoilt():
        facts = _in_its_place(spoilt, facts)
    return [_renumbered(fact, numbers) for fact in facts] if numbers else facts


def _in_its_place(spoilt: SpoiltLoss, facts: list[Fact]) -> list[Fact]:
    """By its last line, so that it belongs to the launch that printed that."""
    lines = (getattr(getattr(fact, "source", None), "line", None) or 0 for fact in facts)
    place = next((index for index, line in enumerate(lines) if line > (spoilt.last.source.line or 0)), len(facts))
    return [*facts[:place], spoilt, *facts[place:]]


def _renumbered(value: Any, numbers: Sequence[int]) -> Any:
    if isinstance(value, Evidence):
        return value._replace(line=value.line and numbers[min(value.line, len(numbers)) - 1])
    if isinstance(value, tuple):
        return tuple.__new__(type(value), (_renumbered(each, numbers) for each in value))
    return value


def _parse(name: str, line: int, data: bytes, after_trouble: bool, *, may_be_wrapped: bool) -> list[Fact]:
    passages = readings(name, line, data, may_be_wrapped=may_be_wrapped)
    read_out = [_facts_in(passage, after_trouble) for passage in passages if passage.texts]
    stretch = Collector()
    for fact in max(read_out, key=_richness) if read_out[1:] else read_out[0] if read_out else ():
        stretch.add(fact)
    return stretch.close()


def _parse_details(name: str, line: int, data: bytes) -> list[Fact]:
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
