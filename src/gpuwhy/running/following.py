"""`gpuwhy explain --follow`: reads logs as they grow, until they end or it is told to stop."""

import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence

from gpuwhy.logs.growing import MOST_AT_ONCE, GrowingFile, OpenPipe, open_growing
from gpuwhy.logs.scan import compile_now
from gpuwhy.running.folds import Fold, News
from gpuwhy.running.log_watch import LogWatch

_TICK_SECONDS = 0.2


class Following:
    """Yields each report as it is due, a sentence when something becomes of a file, and None whenever it is idle."""

    def __init__(self, paths: Sequence[str], is_stopped: Callable[[], bool]) -> None:
        self._is_stopped = is_stopped
        self._is_filling = threading.Event()
        logs = [open_growing(path, self._is_filling) for path in dict.fromkeys(paths)]
        self._watches = {log: LogWatch(log.name) for log in logs}
        self.names = [log.name for log in logs]

    @property
    def folds(self) -> list[Fold]:
        return [fold for watch in self._watches.values() for fold in watch.desk.folds]

    @property
    def lines_read(self) -> int:
        return sum(watch.lines_read for watch in self._watches.values())

    def __iter__(self) -> Iterator[News | str | None]:
        compile_now()  # and not as the first fault waits
        for log, watch in self._watches.items():
            if isinstance(log, GrowingFile):
                watch.catch_up(log, self._is_stopped)
                yield from _news_of(watch)
        while open_logs := [log for log in self._watches if not log.has_ended]:
            is_last_round, has_grown = self._is_stopped(), False
            for log in open_logs:
                has_grown |= yield from self._read(log, is_last_round)
            if is_last_round:
                return
            if not has_grown and not all(log.has_ended for log in open_logs):
                yield None
                self._is_filling.wait(_TICK_SECONDS)
                self._is_filling.clear()

    def _read(self, log: GrowingFile | OpenPipe, is_last_round: bool) -> Generator[News | str, None, bool]:
        """Returns whether more may be waiting."""
        watch, growth = self._watches[log], log.poll()
        if growth.starts_over:
            watch.rotate()
            yield from _news_of(watch)
        if growth.news:
            yield f"{log.name} {growth.news}"
        if growth.data:
            watch.add(growth.data, time.monotonic())
        if log.has_ended or is_last_round:
            watch.flush(has_ended=log.has_ended)
        else:
            watch.judge(time.monotonic())
        yield from _news_of(watch)
        return growth.starts_over or len(growth.data) >= MOST_AT_ONCE


def _news_of(watch: LogWatch) -> Iterator[News]:
    news, watch.desk.news, now = watch.desk.news, [], time.monotonic()
    for each in news:
        if each.what == "new":
            each.fold.told_times, each.fold.told_at = 1, now
        yield each
    for fold in watch.desk.folds:
        if fold.is_due(now):
            fold.told(now)
            yield News("again", fold)
