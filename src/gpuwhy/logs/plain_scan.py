"""Finds literals with `bytes.find`. It needs nothing compiled, so it runs wherever Python does."""

import re
from collections.abc import Iterator
from itertools import chain, islice

_STEM = 4
_TO_WORDS = bytes(byte if byte in b"abcdefghijklmnopqrstuvwxyz" else 32 for byte in bytes(range(256)).lower())
# A literal may start in the middle of a log's word, so only its later words are sure to start one.
_LATER_STEM = re.compile(rb"(?:.*? ([a-z]{%d}))?.*\n" % _STEM)


class PlainScan:
    """A log repeats its words, and nearly every literal has one that the log lacks. Only the others are looked for."""

    def __init__(self, literals: list[bytes], *, first_only: bool) -> None:
        self._literals, self._most = literals, 1 if first_only else None
        self._words = [literal.translate(_TO_WORDS) for literal in literals]
        self._by_stem: dict[bytes, list[int]] = {}
        for index, stem in enumerate(_LATER_STEM.findall(b"\n".join([*self._words, b""]))):
            self._by_stem.setdefault(stem, []).append(index)

    def find(self, data: bytes) -> list[tuple[int, int]]:
        lowered = data.lower()
        found = (islice(self._places(index, data, lowered), self._most) for index in self._candidates(data))
        return sorted(chain.from_iterable(found))

    def _candidates(self, data: bytes) -> Iterator[int]:
        words = {b"", *data.translate(_TO_WORDS).split()}
        vocabulary = b" ".join(words)
        for stem in self._by_stem.keys() & {word[:_STEM] for word in words}:
            for index in self._by_stem[stem]:
                own = self._words[index].split(b" ")
                if words.issuperset(own[1:-1]) and own[0] in vocabulary and own[-1] in vocabulary:
                    yield index

    def _places(self, index: int, data: bytes, lowered: bytes) -> Iterator[tuple[int, int]]:
        literal = self._literals[index]
        text, start = lowered if literal.islower() else data, -1
        while (start := text.find(literal, start + 1)) >= 0:
            yield start + len(literal), index
