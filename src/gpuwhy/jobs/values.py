"""Times, durations and node names, as schedulers and job scripts write them."""

import re
from datetime import datetime
from functools import lru_cache

from gpuwhy.diagnosis.node_list import expand

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = "|".join(_MONTHS)
# 2025-03-01T12:00:00, and `date`'s Sat Mar  1 12:00:00 CET 2025. A day that may be a month is never read.
TIME = re.compile(
    r"(20\d\d)[-/](\d\d)[-/](\d\d)[T _](\d?\d):(\d\d)(?::(\d\d))?"
    rf"|(?:({_MONTH}) +(\d\d?)|(\d\d?) ({_MONTH})) (?:(20\d\d) )?(\d\d):(\d\d):(\d\d)( [AP]M)?"
    r"(?: [A-Z+\d-]{2,5}(?= ))?(?: (20\d\d))?"
)
_NO_NODES = frozenset({"localhost", "none", "null", "unknown", "true", "false", "cpu", "gpu", "cuda", "node", "host"})


def time_of(found: re.Match[str] | None) -> float | None:
    """In this machine's zone, which is how it is shown again."""
    if found is None:
        return None
    try:
        if found[1]:
            return datetime(*(int(part or 0) for part in found.groups()[:6])).timestamp()  # type: ignore[arg-type]
        month, day, day_first, month_last, early_year, hour, minute, second, half, year = found.groups()[6:]
        hours = int(hour) % 12 + 12 * (half == " PM") if half else int(hour)
        date = int(year or early_year or 0), _MONTHS.index(month or month_last) + 1, int(day or day_first)
        return datetime(*date, hours, int(minute), int(second)).timestamp()
    except (ValueError, OverflowError):
        return None


def seconds_of(text: str) -> float | None:
    """Of `[DD-][HH:]MM:SS`, or of a bare number of seconds."""
    found = re.fullmatch(r"(?:(?:(\d{1,4})-)?(?:(\d{1,5}):)?(\d{1,2}):)?(\d{1,9})(?:\.\d+)?", text)
    if found is None:
        return None
    return sum(int(part or 0) * unit for part, unit in zip(found.groups(), (86400, 3600, 60, 1), strict=True))


@lru_cache(maxsize=4096)
def nodes_of(node_list: str) -> tuple[str, ...]:
    """Without their domains, as sacct has them. A name is safe in a command: it is a word that starts no option."""
    names = (name if re.fullmatch(r"[\d.]+", name) else name.partition(".")[0] for name in expand(node_list))
    return tuple(dict.fromkeys(name for name in names if name.lower() not in _NO_NODES and name.isascii()))
