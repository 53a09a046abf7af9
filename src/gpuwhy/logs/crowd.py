"""Thousands of ranks end with the same words and other numbers. Only a few of them need to be parsed.

A stretch is like another if they differ only in numbers that have been seen to differ with no effect on the facts.
"""

from collections.abc import Callable
from typing import NamedTuple

from gpuwhy.logs.names import rank_of_file
from gpuwhy.logs.passage import QUOTE_LENGTH, printable
from gpuwhy.logs.prefixes import match_prefix, origin_of
from gpuwhy.model.event_types import Event, Output
from gpuwhy.model.facts import Fact, Fault, Library, Package
from gpuwhy.model.findings import Evidence

_MOST_SHAPES, _MOST_VARIANTS, _LONGEST = 200, 32, 64 << 10
_DIGITS = b"0123456789"
_ONLY_DIGITS = bytes(byte if byte in _DIGITS else 32 for byte in range(256))
_NOWHERE = Evidence("", None, "")


class _Parsed(NamedTuple):
    numbers: list[bytes]
    first_line: int
    facts: list[Fact]
    gist: list[object]


class _Shape:
    def __init__(self, count: int) -> None:
        self._telling = list(range(count))  # the places of the numbers that may matter
        self._parsed: dict[tuple[bytes, ...], _Parsed] = {}

    def like(self, numbers: list[bytes]) -> _Parsed | None:
        return self._parsed.get(tuple(map(numbers.__getitem__, self._telling)))

    def learn(self, new: _Parsed) -> None:
        parsed = list(self._parsed.values())
        if twin := next((known for known in parsed if known.gist == new.gist), None):
            self._telling = [place for place in self._telling if new.numbers[place] == twin.numbers[place]]
        elif len(parsed) < _MOST_VARIANTS:
            parsed.append(new)
        self._parsed = {tuple(map(each.numbers.__getitem__, self._telling)): each for each in parsed}


class Crowd:
    def __init__(self) -> None:
        self._shapes: dict[object, _Shape] = {}
        self._software: set[object] = set()

    def without_repeats(self, facts: list[Fact]) -> list[Fact]:
        """Every task's record lists the same packages."""
        kept = [fact for fact in facts if not isinstance(fact, Package | Library) or fact[1:] not in self._software]
        self._software.update(fact[1:] for fact in kept if isinstance(fact, Package | Library))
        return kept

    def facts_of(
        self, name: str, first_line: int, data: bytes, context: object, parse: Callable[[], list[Fact]]
    ) -> list[Fact]:
        """`context` is whatever else `parse` depends on."""
        numbers = data.translate(_ONLY_DIGITS).split() if len(data) < _LONGEST else []
        key = data.translate(None, _DIGITS), len(numbers), context
        shape = self._shapes.get(key)
        if shape is None:
            if not numbers or len(self._shapes) >= _MOST_SHAPES:
                return parse()
            shape = self._shapes[key] = _Shape(len(numbers))
        if known := shape.like(numbers):
            return _copied(known, name, first_line, data.split(b"\n"))
        facts = parse()
        if any(isinstance(fact, Event) and fact.unserved for fact in facts):  # a copy would lack its times
            return facts
        shape.learn(
            _Parsed(numbers, first_line, facts, [_gist(fact, first_line, rank_of_file(name)) for fact in facts])
        )
        return facts


def _gist(fact: Fact, first_line: int, file_rank: int | None) -> object:
    """All of a fact but what a copy reads afresh, and the figures of an allocation, which a copy goes without."""
    if isinstance(fact, Fault):
        event, process = fact.event, fact.event.process
        labelled = {
            name: None
            for name in ("rank", "local_rank", "host", "pid")
            if getattr(fact, name) == getattr(process, name)
        }
        labelled |= {"rank": None} if fact.rank == file_rank else {}
        rest = fact._replace(event=event[:1], source=_NOWHERE, allocation=None, words=None, **labelled)  # type: ignore[arg-type]
        named = process if event.status is not None else None  # an exit names its process itself
        return rest, event.name, event.status, named, (fact.source.line or 0) - first_line
    if isinstance(fact, Output):
        return fact[2:]
    return fact._replace(source=_NOWHERE) if hasattr(fact, "source") else fact[:2]  # type: ignore[call-arg]


def _copied(known: _Parsed, name: str, first_line: int, lines: list[bytes]) -> list[Fact]:
    """The events alone: what it says of the machine and the software is known already."""
    facts: list[Fact] = []
    for fact in known.facts:
        if isinstance(fact, Fault | Event | Output):
            index = (fact.source.line or 0) - known.first_line
            if isinstance(fact, Output) and not fact.stream:
                facts.append(Output(Evidence(name, first_line + index, ""), *fact[1:]))
                continue
            line = lines[index].decode("utf-8", "replace").rstrip("\r").rpartition("\r")[2]
            text = " ".join((line if line.isprintable() else printable(line)).split())
            prefix = match_prefix(text)
            source = Evidence(name, first_line + index, text[prefix.end() if prefix else 0 :][:QUOTE_LENGTH])
            process = origin_of(prefix).process
            if isinstance(fact, Output):
                facts.append(Output(source, process.stream, *fact[2:]))
                continue
            old = fact.event if isinstance(fact, Fault) else fact
            process = process if old.status is None else old.process
            event = Event(old.form, source, old.emitter, process, old.name, source.text, *old[6:])
            if isinstance(fact, Fault):
                pid, host = process.pid or fact.pid, process.host or fact.host
                rank = process.rank if fact.rank == old.process.rank else None
                facts.append(
                    fact._replace(
                        event=event,
                        source=source,
                        rank=rank,
                        local_rank=process.local_rank,
                        host=host,
                        pid=pid,
                        allocation=None,
                    )
                )
            else:
                facts.append(event)
    return facts
