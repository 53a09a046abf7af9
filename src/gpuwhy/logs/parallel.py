"""Reads many files on several cores."""

import gc
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from gpuwhy.logs.scan import compile_now

Entry = TypeVar("Entry")
Result = TypeVar("Result")
Progress = Callable[[int, int], None]

_inherited: list[Callable[[Any], Iterable[Any]]] = []
_FILES_PER_WORKER, _BATCH = 100, 64
_MOST_WORKERS = 4  # each has its own memory, and login nodes are shared


def map_files(read: Callable[[Entry], Result], entries: Sequence[Entry], progress: Progress | None) -> Iterator[Result]:
    """In the order of `entries`."""
    return map_batches(partial(map, read), entries, progress, before_forking=1)


def map_batches(
    read: Callable[[Sequence[Entry]], Iterable[Result]],
    entries: Sequence[Entry],
    progress: Progress | None,
    *,
    before_forking: int,
) -> Iterator[Result]:
    """`read` gives a result for each entry of a batch. The first few compile the patterns that the rest will need."""
    for done, result in enumerate(_results(read, entries, before_forking), 1):
        if progress:
            progress(done, len(entries))
        yield result


def _results(
    read: Callable[[Sequence[Entry]], Iterable[Result]], entries: Sequence[Entry], before_forking: int
) -> Iterator[Result]:
    workers = min(len(entries) // _FILES_PER_WORKER, _MOST_WORKERS)
    if workers > 1:
        import threading

        can_fork = sys.platform == "linux" and threading.active_count() == 1
        workers = min(workers, len(os.sched_getaffinity(0))) if can_fork else 1
    if workers < 2:
        yield from chain.from_iterable(map(read, _batches(entries)))
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    compile_now()
    yield from read(entries[:before_forking])
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _become_worker, (read,)) as pool:
        yield from chain.from_iterable(pool.map(_read_in_worker, _batches(entries[before_forking:])))


def _batches(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    return (entries[start : start + _BATCH] for start in range(0, len(entries), _BATCH))


def _become_worker(read: Callable[[Any], Iterable[Any]]) -> None:
    """It inherits the reader, which so keeps what it has learnt from one batch to the next."""
    _inherited.append(read)
    gc.freeze()  # a collection would touch, and so copy, every page that it inherited


def _read_in_worker(batch: object) -> list[Any]:
    return list(_inherited[0](batch))
