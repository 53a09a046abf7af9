"""Finds the literals of the grammar, the catalogue and the extractors in a log, with the best back end at hand."""

from collections.abc import Callable
from functools import cache, cached_property

from gpuwhy.knowledge.catalogue import catalogue
from gpuwhy.logs import events
from gpuwhy.logs.extractors import SIGNATURES
from gpuwhy.logs.plain_scan import PlainScan
from gpuwhy.logs.signature import Signature

_WORTH_COMPILING = 128 << 10  # a short log is done before hyperscan would be ready

Find = Callable[[bytes], list[tuple[int, int]]]


@cache
def signatures() -> dict[str, list[Signature]]:
    by_anchor: dict[str, list[Signature]] = {}
    for signature in SIGNATURES:
        by_anchor.setdefault(signature.anchor, []).append(signature)
    return by_anchor


@cache
def literals() -> list[str]:
    """All that a passage is searched for."""
    return list(dict.fromkeys([*events.literals(leading=False), *catalogue().literals, *signatures()]))


def anchors() -> list[bytes]:
    """Those that the scan of a long log looks for."""
    leading = [
        *events.literals(leading=True),
        *catalogue().literals,
        *(each.anchor for each in SIGNATURES if each.leads),
    ]
    return [anchor.encode() for anchor in dict.fromkeys(leading)]


class Scanner:
    """A literal in lower case matches any case. With `first_only`, each is found once, where it first stands."""

    def __init__(self, literals: list[bytes], *, first_only: bool) -> None:
        self.literals = literals
        self._first_only = first_only
        self._searched_bytes = 0

    def find(self, data: bytes) -> list[tuple[int, int]]:
        """(end offset, index of the literal) of each match, in order. Both back ends give the same."""
        self._searched_bytes += len(data) + 2000
        is_short = self._searched_bytes < _WORTH_COMPILING and not self._first_only
        return self._plain(data) if is_short else self._fastest(data)

    @cached_property
    def _plain(self) -> Find:
        return PlainScan(self.literals, first_only=self._first_only).find

    @cached_property
    def _fastest(self) -> Find:
        try:
            from gpuwhy.logs.fast_scan import FastScan
        except ImportError:  # hyperscan has no wheel for this platform
            return self._plain
        return FastScan(self.literals, first_only=self._first_only).find


def compile_now() -> None:
    """For a process that is about to fork readers, so that they need not each do it."""
    passage_scanner().find(bytes(_WORTH_COMPILING))
    log_scanner().find(b" ")


def found_in(text: str) -> events.Found:
    found, listed = passage_scanner().find(text.encode("ascii", "replace")), literals()  # a byte for each character
    return [(end, listed[index]) for end, index in found]


@cache
def passage_scanner() -> Scanner:
    return Scanner("\n".join(literals()).encode().split(b"\n"), first_only=False)


@cache
def log_scanner() -> Scanner:
    return Scanner(anchors(), first_only=True)
