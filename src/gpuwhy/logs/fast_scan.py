"""Finds all literals in one pass, with hyperscan. Importing this fails where that is not installed."""

from _thread import allocate_lock

import hyperscan

_SCRATCH_SPACE = allocate_lock()  # a database scans for one thread at a time


class FastScan:
    def __init__(self, literals: list[bytes], *, first_only: bool) -> None:
        once = hyperscan.HS_FLAG_SINGLEMATCH if first_only else 0
        flags = [once | (hyperscan.HS_FLAG_CASELESS if literal.islower() else 0) for literal in literals]
        self._database = hyperscan.Database(mode=hyperscan.HS_MODE_BLOCK)
        self._database.compile(expressions=literals, ids=list(range(len(flags))), flags=flags, literal=True)

    def find(self, data: bytes) -> list[tuple[int, int]]:
        found: list[tuple[int, int]] = []
        with _SCRATCH_SPACE:
            self._database.scan(data, lambda index, _start, end, _flags, _context: found.append((end, index)))
        return sorted(found)
