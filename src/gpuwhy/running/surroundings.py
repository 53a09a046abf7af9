"""What a live log has said of its machine, software and command, kept within a bound for the cures of later faults."""

from collections import defaultdict
from collections.abc import Iterable

from gpuwhy.diagnosis.fates import Item
from gpuwhy.model.facts import Fact, LooseFrames, SpoiltLoss
from gpuwhy.model.findings import Evidence, ReportWarning

_FIRST, _LATEST = 150, 50  # of each type of fact


class Surroundings:
    def __init__(self) -> None:
        self._by_type: dict[type, dict[str, Fact]] = defaultdict(dict)

    def add(self, facts: Iterable[Fact]) -> None:
        for fact in facts:
            if not isinstance(fact, Item | LooseFrames | SpoiltLoss | ReportWarning):
                known = self._by_type[type(fact)]
                known.setdefault(repr(fact[1:]), fact)
                if len(known) > _FIRST + _LATEST:
                    del known[list(known)[_FIRST]]

    def facts(self) -> list[Fact]:
        return sorted((fact for known in self._by_type.values() for fact in known.values()), key=_line)

    def forget(self, through_line: int) -> None:
        """What an earlier launch said of itself."""
        kept = [fact for fact in self.facts() if _line(fact) > through_line]
        self._by_type.clear()
        self.add(kept)

    def rename(self, name: str) -> None:
        """The lines that it cites are no longer those of the file that has the log's name."""
        for known in self._by_type.values():
            for key, fact in known.items():
                if isinstance(source := getattr(fact, "source", None), Evidence):
                    known[key] = fact._replace(source=Evidence(name, None, source.text))  # type: ignore[call-arg]


def _line(fact: Fact) -> int:
    return getattr(getattr(fact, "source", None), "line", None) or 0
