"""How random a run of characters looks.

It is cut into words and numbers. Each piece is weighed in bits, by how much likelier it is as random characters than as
part of an identifier.
"""

import json
import math
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple

from gpuwhy.report.redaction.vocabulary import is_ordinary

EDGE = "-"  # of a word, among the letters of `letter_pairs.json`
WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"
_ENOUGH_BITS = 14.0
# Identifiers put a separator between their pieces, and random text runs them together.
_OF_A_JOINT, _OF_A_SEPARATOR, _OF_NOTATION, _OF_A_DIGIT = 2, -3, -4, 4.3
# As kernels, wheels and builds spell a type, a shape or a platform.
_NOTATION = (
    r"(?<![A-Z])(?:(?:b?fp?|tf|u?int|sm|cu|cp|py|gfx)\d{1,4}|[fsu](?:8|16|32|64)|e[45]m[23]|\d{1,4}(?:x\d{1,4})+"
    r"|\d{8}T\d{6}Z?)(?![A-Z\d])"
)
_PIECE = re.compile(rf"(?P<notation>{_NOTATION})|{WORD}|\d+")
SEGMENT = re.compile(r"[A-Za-z0-9]+")


class Piece(NamedTuple):
    start: int
    end: int
    bits: float  # negative for a word


def random_parts(text: str, shortest: int) -> Iterator[Piece]:
    """Each stretch whose pieces add up to enough, from its first piece to the one where the sum peaks."""
    start = end = length = length_at_peak = 0
    total = peak = 0.0
    for piece in [*_pieces(text), Piece(0, 0, -math.inf)]:
        if total <= 0:
            start, length, total, peak = piece.start, 0, 0.0, 0.0
        total, length = total + piece.bits, length + piece.end - piece.start
        if total > peak:
            peak, end, length_at_peak = total, piece.end, length
        if total <= max(peak - 2 * _ENOUGH_BITS, 0):
            if peak >= _ENOUGH_BITS and length_at_peak >= shortest:
                yield Piece(start, end, peak)
            total = peak = 0.0


def _pieces(text: str) -> list[Piece]:
    pieces = []
    for segment in SEGMENT.finditer(text):
        word = segment[0]
        if len(word) > 2 and word.islower() and is_ordinary(word):
            pieces.append(Piece(*segment.span(), -_ENOUGH_BITS))
            continue
        choices = 26 * (word != word.upper()) + 26 * (word != word.lower()) + 10 * (not word.isalpha())
        bits_a_character = math.log2(max(choices, 26))
        for piece in _PIECE.finditer(text, *segment.span()):
            bits = (
                _bits_as_a_name(piece[0]) - bits_a_character * len(piece[0]) if not piece["notation"] else _OF_NOTATION
            )
            pieces.append(
                Piece(*piece.span(), bits + (_OF_A_JOINT if piece.start() > segment.start() else _OF_A_SEPARATOR))
            )
    return pieces


def _bits_as_a_name(piece: str) -> float:
    if piece.isdigit():
        return _OF_A_JOINT + len(piece) * _OF_A_DIGIT
    costs = _letter_pairs()
    return sum(costs[first][second] for first, second in pairwise(f"{EDGE}{piece.lower()}{EDGE}"))


@cache
def _letter_pairs() -> dict[str, dict[str, float]]:
    """In bits, how unexpected each letter is after each other. `tools/letter_pairs.py` writes it."""
    rows = json.loads(files(__package__).joinpath("letter_pairs.json").read_text("utf-8"))
    return {first: dict(zip(rows, row, strict=True)) for first, row in rows.items()}
