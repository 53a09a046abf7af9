"""The shape of a rule that finds something private in a line.

Every repeat in a rule's pattern is bounded, so the time is linear in the line's length.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal, NamedTuple

Kind = Literal["user", "host", "address", "email", "token"]

QUOTE = r"""(?:\\{0,7}["'`]|&quot;)"""  # JSON inside JSON escapes its quotes
ASSIGNED = rf"""(?:{QUOTE})?\]?\s{{0,40}}(?:=>|:=|[=:])\s{{0,40}}(?:[bfru]?{QUOTE})?"""
ALONE = r"(?<![\w.-])"
_NOT_A_VALUE = re.compile(r"(?i)(?:none|null|nil|true|false|unknown|n/a|\*+|\.+|x{3,})[.,)}]*")


class Private(NamedTuple):
    kind: Kind
    start: int
    end: int
    is_a_guess: bool = False  # it is then hidden only where it stands


class Rule(NamedTuple):
    cues: tuple[str, ...]  # in lower case; the pattern is tried only on a line that holds one
    pattern: str  # its group `it` is what is private


_compiled = cache(re.compile)


def matches(rules: Iterable[Rule], line: str) -> Iterator[re.Match[str]]:
    holds = line.lower().__contains__
    for cues, pattern in rules:
        if any(map(holds, cues)):
            yield from (each for each in _compiled(pattern).finditer(line) if not _NOT_A_VALUE.fullmatch(each["it"]))


def found(kind: Kind, match: re.Match[str]) -> Private:
    return Private(kind, *match.span("it"))
