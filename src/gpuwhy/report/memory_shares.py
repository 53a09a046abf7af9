"""The shares of the memory that was measured inside the job, in the words that every format uses."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuwhy.model.findings import Share, ShareKind, Table
from gpuwhy.model.units import show_size

TITLE = "What held the memory"
_KIND_MEANS: dict[ShareKind, str] = {
    "weights": "weights",
    "gradients": "gradients",
    "optimizer": "optimizer state",
    "activations": "activations",
    "cache": "cache",
    "growth": "growing",
    "kept_graph": "kept graph",
    "kept": "kept",
    "other": "other",
}


class Part(NamedTuple):
    kind: ShareKind
    what: str
    name: str
    place: str  # file:line
    size: str
    percent: str
    fraction: float  # of all the shares


def total(shares: Sequence[Share]) -> str:
    return show_size(sum(share.bytes for share in shares))


def parts(shares: Sequence[Share], most: int | None = None) -> list[Part]:
    """Beyond `most`, the last stands for all the rest, so the sizes still add up."""
    whole = sum(share.bytes for share in shares)
    if most is None or len(shares) <= most:
        return [_part(share, whole) for share in shares]
    shown, rest = shares[: most - 1], shares[most - 1 :]
    together = _part(Share("other", sum(share.bytes for share in rest)), whole)
    return [*parts(shares)[: len(shown)], together._replace(what=f"{len(rest)} smaller shares")]


def table(shares: Sequence[Share]) -> Table:
    rows = tuple((part.what, part.name, part.place, part.size, part.percent) for part in parts(shares))
    return Table(TITLE, ("what", "name", "where", "size", f"of {total(shares)}"), rows)


def _part(share: Share, whole: int) -> Part:
    fraction = min(max(share.bytes / whole, 0), 1) if whole > 0 else 0
    place = f"{share.file}:{share.line}" if share.file and share.line is not None else share.file or ""
    percent = "<1%" if 0 < fraction < 0.01 else f"{fraction:.0%}"
    return Part(share.kind, _KIND_MEANS[share.kind], share.name or "", place, show_size(share.bytes), percent, fraction)
