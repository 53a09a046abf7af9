"""Reads many files on several cores."""

import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from gpuwhy.logs.scan import compile_now

Entry = TypeVar("Entry")
Result = TypeVar("Result")

_FILES_PER_WORKER = 100
_MOST_WORKERS = 4  # each has its own memory, and login nodes are shared


def map_files(
    read: Callable[[Entry], Result], entries: Sequence[Entry], progress: Callable[[int, int], None] | None
) -> Iterator[Result]:
    """In the order of `entries`."""
    for done, result in enumerate(_results(read, entries), 1):
        if progress:
            progress(done, len(entries))
        yield result


def _results(read: Callable[[Entry], Result], entries: Sequence[Entry]) -> Iterator[Result]:
    workers = min(len(entries) // _FILES_PER_WORKER, _MOST_WORKERS)
    if workers > 1:
        import threading

        can_fork = sys.platform == "linux" and threading.active_count() == 1
        workers = min(workers, len(os.sched_getaffinity(0))) if can_fork else 1
    if workers < 2:
        yield from map(read, entries)
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    compile_now()
    yield read(entries[0])  # compiles the patterns that the rest will need
    # A collection in a worker would touch, and so copy, every page that it inherited.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), initializer=gc.freeze) as pool:
        yield from pool.map(read, entries[1:], chunksize=64)
