"""The lines of an input that may teach a name, also those that a report does not quote."""

import io
import os
import re
from collections.abc import Iterable, Iterator

from gpuwhy.logs.opening import Stream, why_no_text
from gpuwhy.logs.skim import CHUNK
from gpuwhy.model.findings import Source
from gpuwhy.report.plain import printable

MOST_CHARACTERS = 16 << 20  # of distinct lines
_PART, _OVERLAP = 16 << 10, 300  # of a long line
_AN_IMAGE = re.compile(rb"[A-Za-z0-9+/]{500,}")  # in a notebook
_DIGITS = b"0123456789"


class DistinctLines:
    """A line that differs from an earlier one only in its digits teaches nothing new."""

    def __init__(self) -> None:
        self._shapes: set[int] = set()
        self._room = MOST_CHARACTERS

    @property
    def is_full(self) -> bool:
        return self._room < 0

    def texts(self, sources: Iterable[Source]) -> Iterator[str]:
        for block in (block for source in sources for block in _blocks(source)):
            shapes = list(map(hash, block.translate(None, _DIGITS).splitlines()))
            if self._shapes.issuperset(shapes):
                continue
            lines = dict(zip(shapes, block.splitlines(), strict=False))
            new = b"\n".join(_in_parts(line) for shape, line in lines.items() if shape not in self._shapes)
            self._shapes.update(shapes)
            self._room -= len(new)
            yield "\n".join(map(printable, new.decode("utf-8", "replace").split("\n")))
            if self.is_full:
                return


def _in_parts(line: bytes) -> bytes:
    if len(line) <= _PART:
        return line
    line = _AN_IMAGE.sub(b"", line)
    return b"\n".join(line[start : start + _PART + _OVERLAP] for start in range(0, len(line), _PART))


def _blocks(source: Source) -> Iterator[bytes]:
    """Of whole lines, unless one is very long. None, if the source is no text or cannot be read again."""
    if source.kept is None and not os.path.isfile(source.name):
        return
    try:
        with open(source.name, "rb") if source.kept is None else io.BytesIO(source.kept) as file:
            stream, rest = Stream(file), b""
            if why_no_text(stream.peek()):
                return
            while data := stream.read(CHUNK):
                block, _, rest = (rest + data).replace(b"\r", b"\n").rpartition(b"\n")
                yield block
                if len(rest) > CHUNK:
                    yield rest
                    rest = rest[-_OVERLAP:]
            yield rest
    except OSError:
        return
