"""A log of bounded size: its start, its end, and what surrounds the first errors of each kind in between."""

import contextlib
import threading
from collections import Counter, deque
from collections.abc import Callable

from gpuwhy.model.units import KIB, MIB
from gpuwhy.record.whole_writes import append_whole, replace_whole

_BLOCK = 256 * KIB
_BEFORE, _AFTER, _LINE = 8 * KIB, 4 * KIB, KIB  # kept around an error; and once the room for that is spent
_TIMES_EACH = 3
_NO_ROOM = b"\n[gpuwhy left out some bytes here, for which the disk had no room]\n"

Finder = Callable[[bytes], list[tuple[int, int]]]  # to (offset, kind) of the first error of each kind


def _find_errors(block: bytes) -> list[tuple[int, int]]:
    from gpuwhy.logs.scan import log_scanner  # only a job that prints megabytes pays for this

    return log_scanner().find(block)


class BoundedLog:
    """`add` works in memory, so a full or hung disk cannot hold up the job. `save` is for another thread."""

    def __init__(self, path: str | None, end_bytes: int = 2 * MIB, find: Finder = _find_errors) -> None:
        self._path, self._end_bytes, self._find = path, end_bytes, find
        self._lock = threading.Lock()
        self.total_bytes = 0
        self._kept = bytearray()  # of all that has left the end
        self._kept_until = 0  # offsets count from the start of the whole output
        self._blocks: deque[bytes] = deque()  # the end, but for what is in `_open`
        self._open = bytearray()
        self._end_from = 0
        self._previous = b""
        self._seen: Counter[int] = Counter()
        self._saved_until = self._file_bytes = 0

    def add(self, data: bytes) -> None:
        with self._lock:
            self.total_bytes += len(data)
            self._open += data
            if len(self._open) >= _BLOCK:
                cut = self._open.rfind(b"\n", -4 * KIB) + 1 or len(self._open)
                with memoryview(self._open) as view:
                    self._blocks.append(bytes(view[:cut]))
                del self._open[:cut]
                while len(self._blocks) > 1 and self.total_bytes - self._end_from > self._end_bytes + _BLOCK:
                    self._drop(self._blocks.popleft())

    def text(self) -> bytes:
        with self._lock:
            return self._text()

    def since(self, offset: int) -> tuple[bytes, int]:
        """What has come after so many bytes, as far as the end still holds it; and the offset to give next."""
        with self._lock:
            return self._last(self.total_bytes - max(offset, self._end_from)), self.total_bytes

    def save(self, final: bool = False) -> bool:
        """Appends what is new, or writes the file afresh if it would outgrow its bound. True if it did the latter."""
        with self._lock:
            until, new = self.total_bytes, self.total_bytes - self._saved_until
            afresh = self._saved_until < self._end_from or self._file_bytes + new > 4 * self._end_bytes
            data = self._text() if afresh else self._last(new)
        if self._path is None or not (data or final):
            return False
        (replace_whole if afresh else append_whole)(self._path, data)
        self._saved_until, self._file_bytes = until, len(data) + (0 if afresh else self._file_bytes)
        return afresh

    def save_abridged(self, most_bytes: int) -> None:
        """For a disk that would not take the rest: appends what surrounds its first error, and its end."""
        with self._lock:
            is_at_hand = self._saved_until >= self._end_from
            start = min(self._saved_until, self._end_bytes // 4)  # so far, the text is the output itself
            rest = self._last(self.total_bytes - self._saved_until) if is_at_hand else self._text()[start:]
        first = min(self._find(rest), default=(len(rest), 0))[0]
        for room in (most_bytes, most_bytes // 8, most_bytes // 64):
            with contextlib.suppress(OSError):
                return append_whole(self._path, _abridged(rest, first, room)) if self._path else None
        return None

    def _last(self, count: int) -> bytes:
        data = self._open if count <= len(self._open) else b"".join((*self._blocks, self._open))
        return bytes(data[len(data) - count :])

    def _text(self) -> bytes:
        end = self._last(self.total_bytes - max(self._end_from, self._kept_until))
        return b"".join((self._kept, self._gap(self._end_from), end))

    def _gap(self, until: int) -> bytes:
        count = until - self._kept_until
        start = b"" if self._kept.endswith(b"\n") else b"\n"
        return start + gap_line(count) if count > 0 else b""

    def _drop(self, block: bytes) -> None:
        start = self._end_from
        self._end_from += len(block)
        if start < self._end_bytes // 4:
            self._kept += block
            self._kept_until = self._end_from
        else:
            hits = sorted(hit for hit in self._find(block) if self._seen[hit[1]] < _TIMES_EACH)
            if hits:
                before = self._previous[-_BEFORE:]
                around = b"".join((before, block, self._blocks[0][:_AFTER]))
                for offset, kind in hits:
                    self._seen[kind] += 1
                    self._keep(around, start - len(before), len(before) + offset)
        self._previous = block

    def _keep(self, around: bytes, base: int, hit: int) -> None:
        before, after = (_BEFORE, _AFTER) if len(self._kept) < self._end_bytes else (_LINE // 2, _LINE // 2)
        low, high = max(0, hit - before), min(len(around), hit + after)
        low, high = around.find(b"\n", low, hit - 1) + 1 or low, around.rfind(b"\n", hit, high) + 1 or high
        low = max(low, self._kept_until - base)
        if low < high:
            self._kept += self._gap(base + low) + around[low:high]
            self._kept_until = base + high


def gap_line(count: int) -> bytes:
    return f"[gpuwhy left out {count:,} bytes here]\n".encode()


def _abridged(text: bytes, first_error: int, room: int) -> bytes:
    """In whole lines, with a mark at each gap."""
    around = max(0, first_error - room // 4)
    parts = [text[-room:]] if around >= len(text) - room else [text[around : around + room // 2], text[-room // 2 :]]
    parts[:-1] = [part.rpartition(b"\n")[0] for part in parts[:-1]]
    return b"".join(_NO_ROOM + part[part.find(b"\n") + 1 :] for part in parts)
