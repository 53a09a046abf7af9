"""One log to its facts, in the log's order."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from gpuwhy.logs.collector import Collector
from gpuwhy.logs.crowd import Crowd
from gpuwhy.logs.grammar.work import passed_over
from gpuwhy.logs.loss_course import LossCourse
from gpuwhy.logs.skim import Skimmer
from gpuwhy.logs.stretches import parse_stretch, with_sources
from gpuwhy.model.event_types import Event
from gpuwhy.model.facts import Fact, SpoiltLoss
from gpuwhy.model.findings import Evidence

if TYPE_CHECKING:  # only --jobs pays for importing it
    from gpuwhy.logs.haste import Haste


def read_log(
    name: str,
    read: Callable[[int], bytes],
    crowd: Crowd | None = None,
    first_line: int = 1,
    numbers: Sequence[int] = (),
    haste: "Haste | None" = None,
) -> list[Fact]:
    """`crowd` is shared by the logs of a job that has hundreds. `numbers` are the lines' own, if they were moved.

    `haste` is shared by those of a job that is one of thousands.
    """
    log, losses, next_line = Collector(), LossCourse(name, hurried=haste is not None), first_line
    skimmer = Skimmer(
        read, brief=crowd is not None, on_block=lambda at, *block: losses.add(first_line - 1 + at, *block)
    )
    # Hundreds of files were written by programs: nobody pasted them from a terminal.
    in_full = partial(parse_stretch, may_be_wrapped=crowd is None)
    for within, data, parser in haste.stretches(skimmer) if haste else ((*each, in_full) for each in skimmer):
        line = first_line - 1 + within
        if log.has_trouble and line > next_line and not skimmer.capped:
            log.add(passed_over(Evidence(name, line - 1, ""), line - next_line, data[:2000]))
        next_line = line + data.count(b"\n")
        parse = partial(parser, name, line, data, log.has_trouble)
        for fact in crowd.facts_of(name, line, data, log.has_trouble, parse) if crowd else parse():
            log.add(fact if skimmer.is_whole else _as_a_lower_bound(fact))
    for total in skimmer.failed_requests(name):
        log.add(Event("unserved", total.last, "server", unserved=total))
    facts = [*haste.details(log.has_trouble), *log.close()] if haste else log.close()
    if spoilt := losses.spoilt():
        facts = _in_its_place(spoilt, facts)
    return [with_sources(fact, partial(_renumbered, numbers)) for fact in facts] if numbers else facts


def _as_a_lower_bound(fact: Fact) -> Fact:
    """The failed requests in some stretches of a log need not be all."""
    return (
        fact._replace(unserved=fact.unserved._replace(is_exact=False))
        if isinstance(fact, Event) and fact.unserved
        else fact
    )


def _in_its_place(spoilt: SpoiltLoss, facts: list[Fact]) -> list[Fact]:
    """By its last line, so that it belongs to the launch that printed that."""
    lines = (getattr(getattr(fact, "source", None), "line", None) or 0 for fact in facts)
    place = next((index for index, line in enumerate(lines) if line > (spoilt.last.source.line or 0)), len(facts))
    return [*facts[:place], spoilt, *facts[place:]]


def _renumbered(numbers: Sequence[int], source: Evidence) -> Evidence:
    return source._replace(line=source.line and numbers[min(source.line, len(numbers)) - 1])
