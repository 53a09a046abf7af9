"""A stretch of a live log, cut into episodes: one error each, with the lines that lead to it and echo it."""

import re
from typing import NamedTuple

from gpuwhy.diagnosis.fates import SAY_NOTHING, Item, goes_on, is_sticky
from gpuwhy.logs.classify import classified
from gpuwhy.logs.events import Events
from gpuwhy.logs.grammar.requests import time_in
from gpuwhy.logs.passage import Passage, readings
from gpuwhy.logs.scan import found_in
from gpuwhy.model.event_types import Event, Output
from gpuwhy.model.facts import Fault
from gpuwhy.model.symptoms import traits

_VARYING = r"\S*[\d/]\S*|'[^']*'|\"[^\"]*\""


class Episode(NamedTuple):
    fault: Fault  # the one that says most
    before: list[Item]  # the output since the last episode
    own: list[Item]
    after: list[Item]  # until the next
    when: str  # the log's own time, or else the line

    @property
    def line(self) -> int:
        return self.fault.event.source.line or 0

    @property
    def failed_a_request(self) -> bool:
        return any(isinstance(item, Event) and item.unserved for item in self.own)


def episodes_in(name: str, first_line: int, data: bytes) -> tuple[list[Episode], list[Item]]:
    """Also all the events and output. A log's own reader would keep one of the faults that repeat back to back."""
    (passage,) = readings(name, first_line, data, may_be_wrapped=False)
    items = _items(passage) if passage.texts else []
    groups: list[list[int]] = []  # places in `items`
    has_worked = False
    for place, item in enumerate(items):
        if isinstance(item, Fault):
            if not groups or _starts_another([items[each] for each in groups[-1]], item, has_worked):
                groups.append([])
            groups[-1].append(place)
            has_worked = False
        elif isinstance(item, Event) and item.unserved and groups:
            while groups[1:] and (items[groups[-2][-1]].source.line or 0) >= (item.source.line or 0):
                groups[-2:] = [groups[-2] + groups[-1]]  # all that tells of one request
            groups[-1].append(place)
        else:
            has_worked |= goes_on(item)
    episodes = []
    for index, group in enumerate(groups):
        floor = groups[index - 1][-1] + 1 if index else 0
        limit = groups[index + 1][0] if groups[index + 1 : index + 2] else len(items)
        own = items[group[0] : group[-1] + 1]
        fault = max((item for item in own if isinstance(item, Fault)), key=_worth)
        before, after = items[floor : group[0]], items[group[-1] + 1 : limit]
        episodes.append(Episode(fault, before, own, after, _when(passage, fault, own)))
    return episodes, items


def kind_of(fault: Fault) -> tuple[object, ...]:
    """The same for errors that differ only in their figures. It starts with the symptom."""
    if fault.symptom not in SAY_NOTHING:
        return fault.symptom, re.sub(r"\d+", "", fault.subject or "")
    return fault.symptom, fault.event.name, re.sub(_VARYING, "", fault.source.text[:200])[:80]


def is_unfinished(fault: Fault) -> bool:
    """A traceback whose exception has not been printed yet."""
    return fault.event.emitter == "python" and not fault.event.name and fault.symptom in SAY_NOTHING


def _items(passage: Passage) -> list[Item]:
    found = found_in(passage.flat)
    events = Events(passage, found)
    placed = [(offset, fact) for offset, fact in classified(passage, found, events) if isinstance(fact, Item)]
    reported = {passage.piece_at(offset) for offset, fact in placed if isinstance(fact, Fault)}
    placed += events.outputs(False, reported)
    return [item for _, item in sorted(placed, key=lambda each: (each[0], not isinstance(each[1], Fault)))]


def _starts_another(group: list[Item], fault: Fault, has_worked: bool) -> bool:
    faults = [item for item in group if isinstance(item, Fault)]
    if fault.event is faults[-1].event or fault.event.chained:
        return False
    if has_worked or any(isinstance(item, Event) for item in group):  # a failed request ends its episode
        return True
    if traits(fault.symptom).echo:
        return fault.symptom == "collective_timeout" and fault.rank is None and faults[-1].symptom != fault.symptom
    if is_sticky(fault) and all(traits(each.symptom).vague for each in faults):  # its echo may be printed first
        return False
    is_an_exception = bool(fault.event.name)
    if any(each.event.name for each in faults):
        return is_an_exception or not _says_little(fault)
    if is_an_exception or is_sticky(fault) or _says_little(fault):  # a library logs its error, and then one is raised
        return False
    return any(each.symptom == fault.symptom and each.words == fault.words for each in faults)


def _says_little(fault: Fault) -> bool:
    return fault.symptom in SAY_NOTHING or traits(fault.symptom).vague or fault.weight == "clue"


def _worth(fault: Fault) -> tuple[object, ...]:
    known, is_firm = traits(fault.symptom), fault.weight in ("fatal", "error")
    is_told = bool(fault.event.name) or fault.weight == "fatal" or fault.specificity == "exact"
    is_an_error = is_firm and is_told and not is_unfinished(fault)
    return is_an_error, not known.echo, fault.symptom not in SAY_NOTHING, not _says_little(fault), known.sticky


def _when(passage: Passage, fault: Fault, own: list[Item]) -> str:
    lines = [fault.source.line or 0, *(item.source.line or 0 for item in own if not isinstance(item, Output))]
    told = (item.unserved.last_time for item in own if isinstance(item, Event) and item.unserved)
    times = (*told, *(time_in(passage.as_written(line)) for line in lines[:3]))
    return next(filter(None, times), f"line {lines[0]}")
