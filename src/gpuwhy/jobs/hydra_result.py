"""The error of a Hydra job under submitit, which is in its result alone: its log says that it succeeded.

The result is a pickle. Its opcodes are read, and it is never loaded.
"""

import os
import pickletools
import re
from contextlib import suppress

from gpuwhy.logs.inputs import read_text
from gpuwhy.logs.stretches import with_sources
from gpuwhy.model.facts import Fact, Fault
from gpuwhy.record.file_ends import last_bytes

_FAILED = re.compile(rb"JobStatus.{1,4}K\x02.{1,60}?(?=\x8c\r_return_value)", re.DOTALL)
_END, _LONGEST = 64 << 10, 2000


def caught_error(log: str) -> list[Fact]:
    """For the job whose task wrote this log. Empty unless it failed."""
    path = log.removesuffix("_log.out") + "_result.pkl"
    texts: list[str] = []
    with suppress(OSError, ValueError):
        if log.endswith("_log.out") and os.path.isfile(path):
            end = last_bytes(path, _END)
            for _, value, _ in pickletools.genops(end[failed.end() :]) if (failed := _FAILED.search(end)) else ():
                texts += [value] if isinstance(value, str) else []
    if not texts:
        return []
    # The exception's module and class, unless the pickle has named them before, and then its arguments.
    place = next((place for place, text in enumerate(texts[:3]) if re.fullmatch(r"[A-Z]\w+", text)), 0)
    error = ": ".join([texts[place] if place else "Exception", *texts[place + 1 : place + 3]])[:_LONGEST]
    faults = [
        fact for fact in read_text(f"Traceback (most recent call last):\n{error}\n", path) if isinstance(fact, Fault)
    ]
    uncaught = (fault._replace(event=fault.event._replace(form="uncaught")) for fault in faults)
    return [with_sources(fault, lambda source: source._replace(line=None)) for fault in uncaught]
