"""Which of a passage's faults made a server fail a request. One failure is often told several times."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from gpuwhy.logs.events import Span
from gpuwhy.logs.grammar.lines import goes_on
from gpuwhy.logs.grammar.requests import ANSWERS_FIRST, gives_up, has_failed, is_heading, may_answer, time_in
from gpuwhy.logs.passage import Passage
from gpuwhy.model.event_types import Event, Unserved
from gpuwhy.model.facts import Fault
from gpuwhy.model.symptoms import traits

_LINES_ABOVE, _LINES_TO_ANSWER = 3, 60
_ANSWERS_BETWEEN = 2  # to other requests, on a busy server
_CAUGHT = ("raised", "error", "complaint", "warning")
# What any server meets, with or without a GPU.
_OF_NO_GPU = (
    "ordinary_error", "unclear_error", "shape_mismatch", "network_failed", "rendezvous_failed", "port_in_use",
    "disk_full", "storage_error", "resource_limit", "host_oom", "time_limit", "cancelled", "hangup", "node_lost",
)  # fmt: skip


class _Trouble(NamedTuple):
    span: Span
    fault: Fault | None  # its most telling, if that is of the GPU
    first_line: int  # of its traceback
    line: int


def is_of_the_gpu(fault: Fault) -> bool:
    if fault.symptom == "child_failed":
        return fault.event.name.endswith("EngineDeadError")  # vLLM's, for an error that was told once
    is_echo = traits(fault.symptom).echo and fault.symptom not in ("collective_timeout", "nccl_cuda")
    is_doubtful = fault.weight == "clue" or (fault.specificity == "guessed" and not fault.event.name)
    return fault.symptom not in _OF_NO_GPU and not is_echo and not is_doubtful


def with_requests(passage: Passage, faults: dict[Span, list[Fault]]) -> Iterator[tuple[int, Event]]:
    """An event for each failure. In `faults`, those that a server caught take the form `request`."""
    if not any(is_of_the_gpu(fault) for own in faults.values() for fault in own):
        return
    is_a_server = passage.is_wrapped or may_answer(passage.flat) or is_heading(passage.flat)
    if not is_a_server and all(span.event.form != "request" for span in faults):
        return
    troubles = [_trouble(passage, span, own) for span, own in faults.items() if own]
    for told_at, group in _Failures(passage, sorted(troubles, key=lambda each: each.span.start)).groups.items():
        telling = sorted((each for each in group if each.fault), key=lambda each: each.span.start)
        for each in telling:
            if each.span.event.form in _CAUGHT:
                event = each.span.event._replace(form="request")
                faults[each.span] = [fault._replace(event=event) for fault in faults[each.span]]
        if telling:
            yield _event(passage, told_at, telling)


def _trouble(passage: Passage, span: Span, own: list[Fault]) -> _Trouble:
    first, last = (passage.lines[passage.piece_at(at)] for at in (span.body_start or span.start, span.start))
    return _Trouble(span, max(filter(is_of_the_gpu, own), key=_worth, default=None), first, last)


def _worth(fault: Fault) -> tuple[int, bool, bool, bool]:
    known = traits(fault.symptom)
    return known.sticky, not known.echo, not known.vague, not fault.is_read_by_its_words


def _event(passage: Passage, told_at: int, telling: list[_Trouble]) -> tuple[int, Event]:
    fault = max((each.fault for each in telling if each.fault), key=lambda each: (_worth(each), bool(each.frames)))
    last = telling[-1]
    near = (fault.source.line or 0, told_at, last.first_line, last.first_line - 1, last.line + 1)
    time = next(filter(None, (time_in(passage.as_written(line)) for line in near)), None)
    unserved = Unserved(fault.symptom, 1, fault.source, fault.source, time, time, is_exact=True)
    return last.span.start, Event("unserved", telling[0].span.event.source, "server", unserved=unserved)


class _Failures:
    """`groups` has the troubles of each failed request, by the line that shows that it failed."""

    def __init__(self, passage: Passage, troubles: list[_Trouble]) -> None:
        self._passage = passage
        said = ((line, has_failed(passage.as_written(line))) for line in dict.fromkeys(passage.lines))
        self._failed = {line: failed for line, failed in said if failed is not None}
        self._answers = list(self._failed)
        self._starts = sorted(trouble.first_line for trouble in troubles)
        self._owners: dict[int, int] = {}  # of answers
        self.groups: dict[int, list[_Trouble]] = {}
        others = self._add_those_that_a_server_caught(troubles)
        for trouble in others:
            if answer := self._answer_to(trouble) or self._own_word(trouble):
                self.groups.setdefault(self._owners.setdefault(answer, answer), []).append(trouble)

    def _add_those_that_a_server_caught(self, troubles: list[_Trouble]) -> list[_Trouble]:
        others, chains, floor = [], dict[int | None, int](), 0
        for trouble in troubles:
            span = trouble.span
            above = range(trouble.first_line, max(trouble.first_line - _LINES_ABOVE - 1, floor), -1)
            heading = next((line for line in above if is_heading(self._passage.as_written(line))), None)
            if heading and heading < trouble.first_line and not span.event.name:
                heading = None
            told_at = chains.get(span.chain) or heading or (trouble.first_line if span.event.form == "request" else 0)
            if span.event.frames:
                floor = trouble.line
            if not told_at:
                others.append(trouble)
                continue
            if span.chain is not None:
                chains[span.chain] = told_at
            self.groups.setdefault(told_at, []).append(trouble)
        for told_at, group in self.groups.items():
            last = self._next_trouble(group[-1]) if ANSWERS_FIRST not in self._passage.as_written(told_at) else told_at
            near = self._within(told_at - _LINES_ABOVE, last)[: _ANSWERS_BETWEEN + 3]
            if answer := next((line for line in near if self._is_unclaimed(line)), None):
                self._owners[answer] = told_at
        return others

    def _answer_to(self, trouble: _Trouble) -> int | None:
        """The next answer, if it failed. An error may also have one right above it, or a near one below."""
        following = self._within(trouble.first_line, trouble.line + _LINES_TO_ANSWER)[: _ANSWERS_BETWEEN + 1]
        is_firm = trouble.span.event.form != "warning"
        above = self._within(trouble.first_line - 2, trouble.first_line - 1)
        if is_firm and above and self._is_unclaimed(above[-1]) and trouble.line not in self._failed:
            return above[-1]
        if following and self._failed[following[0]]:
            return following[0]
        limit = self._next_trouble(trouble)
        return next((line for line in following if is_firm and line < limit and self._is_unclaimed(line)), None)

    def _own_word(self, trouble: _Trouble) -> int | None:
        """The error's line, or the one above its traceback, may say itself that a request failed."""
        line = trouble.first_line - (trouble.first_line < trouble.line)
        text = self._passage.as_written(line)
        return line if gives_up(text) and not goes_on(text) and trouble.span.event.form != "warning" else None

    def _next_trouble(self, trouble: _Trouble) -> int:
        """Its line; past that, an answer may as well be the other's."""
        index = bisect_left(self._starts, trouble.line + 1)
        return min([trouble.line + _LINES_TO_ANSWER, *self._starts[index : index + 1]])

    def _is_unclaimed(self, answer: int) -> bool:
        return self._failed[answer] and answer not in self._owners

    def _within(self, first: int, last: int) -> list[int]:
        return self._answers[bisect_left(self._answers, first) : bisect_left(self._answers, last + 1)]
