"""Counts the failed requests of a long log, of which the skim parses only the first few."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpuwhy.logs.bursts import Burst, bursts_in
from gpuwhy.logs.classify import classified
from gpuwhy.logs.events import Events
from gpuwhy.logs.passage import readings
from gpuwhy.logs.scan import found_in
from gpuwhy.model.event_types import Unserved

MOST_KINDS, MOST_BURSTS = 1500, 200_000  # past either, the count is a lower bound
_SHOWN_OF_A_SYMPTOM = 3

_Text = tuple[int, bytes]  # after the number of its first line


@dataclass
class _Count:
    first: _Text
    last: _Text
    times: int = 0


class RequestTally:
    def __init__(self, *, is_exact: bool) -> None:
        self._symptoms: dict[int, list[str]] = {}  # of the requests that each kind of burst fails
        self._counts: dict[str, _Count] = {}
        self._bursts = 0
        self._is_exact = is_exact

    def add(self, line: int, buffer: bytes, literals: Sequence[bytes], start: int, end: int) -> tuple[list[Burst], int]:
        """Counts the bursts that begin from `start` to `end`; `line` is that of the buffer's start.

        Returns those that the diagnosis must see whole, and where the last one ended.
        """
        shown, counted = [], 0
        if self._bursts >= MOST_BURSTS:
            self._is_exact = False
            return [], end
        for burst in bursts_in(buffer, literals, start):
            if burst.start >= end:
                break
            self._bursts, start = self._bursts + 1, burst.end
            for symptom in self._symptoms_of(burst, buffer):
                line, counted = line + buffer.count(b"\n", counted, burst.start), burst.start
                text = line, buffer[burst.start : burst.end]
                count = self._counts.setdefault(symptom, _Count(text, text))
                count.last, count.times = text, count.times + 1
                if count.times <= _SHOWN_OF_A_SYMPTOM:
                    shown.append(burst)
        return shown, start

    def totals(self, name: str) -> Iterator[Unserved]:
        for symptom, count in self._counts.items():
            ends = [each for text in (count.first, count.last) for each in _parsed(name, *text)]
            if own := [each for each in ends if each.symptom == symptom]:
                last = {"last": own[-1].last, "last_time": own[-1].last_time}
                yield own[0]._replace(times=count.times, is_exact=self._is_exact, is_total=True, **last)  # type: ignore[arg-type]

    def _symptoms_of(self, burst: Burst, buffer: bytes) -> list[str]:
        if burst.kind not in self._symptoms:
            if len(self._symptoms) >= MOST_KINDS:
                self._is_exact = False
                return []
            self._symptoms[burst.kind] = [each.symptom for each in _parsed("", 2, buffer[burst.start : burst.end])]
        return self._symptoms[burst.kind]


def _parsed(name: str, line: int, data: bytes) -> list[Unserved]:
    (passage,) = readings(name, line, data, may_be_wrapped=False)
    if not passage.texts:
        return []
    found = found_in(passage.flat)
    facts = sorted(classified(passage, found, Events(passage, found)), key=lambda each: each[0])
    return [unserved for _, fact in facts if (unserved := getattr(fact, "unserved", None))]
