"""A job's settings as pairs, from its command, its overrides or the lines in which it printed them."""

import re
import sys
from collections.abc import Iterable, Sequence

from gpuwhy.model.survey import Pairs

_MOST = 60
_VALUE = r"[\w.+/-]{1,60}"
_PRINTED = re.compile(rf"""(?<![\w/.])([a-z][\w.]{{0,40}})['"]?(?: ?= ?|: )['"]?({_VALUE})(?=['",)}}\s]|$)""")
_FLAGGED = re.compile(rf"(?<!\S)--([a-z][\w.-]{{0,40}})(?:[= ](?!--)({_VALUE})(?!\S)|(?= --|$))", re.MULTILINE)
# These tell jobs apart, or are private, and no sweep varies them.
_NO_SETTING = re.compile(
    r"(?:^|[_.])(?:p?id|job\w*|node|host\w*|port|addr|time|date|start\w*|user|name|dir|rank|loss|step|epoch|cuda|gpu"
    r"|key|token|secret|password|version)$"
)


def from_words(words: Sequence[str]) -> Pairs:
    return from_text(" ".join(word.lstrip("+~") for word in words))


def from_text(text: str) -> Pairs:
    flags = (
        [(name.replace("-", "_"), value or "true") for name, value in _FLAGGED.findall(text)] if "--" in text else []
    )
    return _kept([*flags, *_PRINTED.findall(re.sub(r"--\S+", "", text) if flags else text)])


def from_file_name(stem: str) -> Pairs:
    """`lr0.1_bs=64`. A bare number says nothing of what it is."""
    return _kept(re.findall(r"(?:^|[-_,])([a-z]{2,20})=?(\d+(?:\.\d+)?(?:e-?\d+)?)(?=[-_,]|$)", stem))


def _kept(pairs: Iterable[tuple[str, str]]) -> Pairs:
    first: dict[str, str] = {}
    for name, value in pairs:
        if len(first) < _MOST and name not in first and (name.endswith("model_name") or not _NO_SETTING.search(name)):
            first[sys.intern(name)] = sys.intern(value)  # thousands of jobs share them
    return tuple(first.items())
