"""The shape of a rule that finds something private in a line.

Keep the repeats in a rule's pattern bounded, so that the time stays linear in the line's length.
"""

import re
from functools import cache, lru_cache
from typing import Literal, NamedTuple

Kind = Literal["user", "host", "address", "email", "token"]

QUOTE = r"""(?:\\{0,7}["'`]|&quot;)"""  # JSON inside JSON escapes its quotes
ASSIGNED = rf"""(?:{QUOTE})?\]?\s{{0,40}}(?:=>|:=|[=:])\s{{0,40}}(?:[bfru]?{QUOTE})?"""
ALONE = r"(?<![\w.-])"
ALL_ZEROS = str.maketrans("123456789", "0" * 9)
_NOT_A_VALUE = re.compile(r"(?i)(?:none|null|nil|true|false|unknown|n/a|\*+|\.+|x{3,})[.,)}]*")


class Private(NamedTuple):
    kind: Kind
    start: int
    end: int
    is_a_guess: bool = False  # it is then hidden only where it stands


class Rule(NamedTuple):
    cues: tuple[str, ...]  # in lower case, with 0 for any digit; the pattern is tried only on a line that holds one
    pattern: str  # its group `it` is what is private


_compiled = cache(re.compile)


class Rules:
    def __init__(self, *rules: Rule) -> None:
        self._by_cue: dict[str, list[str]] = {}
        for cues, pattern in rules:
            for cue in cues:
                self._by_cue.setdefault(cue.translate(ALL_ZEROS), []).append(pattern)

    def matches(self, line: str) -> list[re.Match[str]]:
        cues = filter(_folded(line).__contains__, self._by_cue)
        patterns = dict.fromkeys([pattern for cue in cues for pattern in self._by_cue[cue]])
        found = [match for pattern in patterns for match in _compiled(pattern).finditer(line)]
        return [match for match in found if not _NOT_A_VALUE.fullmatch(match["it"])]


@lru_cache(maxsize=1)  # each set of rules asks in turn
def _folded(line: str) -> str:
    return line.lower().translate(ALL_ZEROS)


def found(kind: Kind, match: re.Match[str]) -> Private:
    return Private(kind, *match.span("it"))
