"""One file or pipe as a stream of UTF-8 log text, whatever it was saved as."""

import codecs
import io
import re
from collections.abc import Callable
from typing import IO

from gpuwhy.errors import InputError

HEAD = 4096
LARGEST_NOTEBOOK = 256 << 20
INFLATED_FLOOR, INFLATED_RATIO = 256 << 20, 200  # a .gz may grow to the larger of the two
_TEXT_BYTES = bytes(range(0x20, 0x100)) + b"\t\n\r\x08\x0c\x1b"

Read = Callable[[int], bytes]


class Stream:
    """Reads a log. `cut` then says why it was not read to its end, if it was not."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self.cut: str | None = None
        self._name, self._read, self._pending = name, file.read, b""
        self._packed_bytes = self._inflated_bytes = 0
        head = self.peek()
        if head.startswith(b"\x1f\x8b"):
            self._inflate()
            head = self.peek()
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self._recode()
        elif head.startswith(codecs.BOM_UTF8):
            self._pending = head[3:]

    def peek(self) -> bytes:
        self._pending = self._pending or self._read(HEAD)
        return self._pending

    def read(self, size: int) -> bytes:
        if not self._pending:
            return self._read(size)
        taken, self._pending = self._pending[:size], self._pending[size:]
        return taken + self._read(size - len(taken)) if size > len(taken) else taken

    def unread(self, data: bytes) -> None:
        self._pending = data + self._pending

    def _detach(self) -> "Stream":
        """The stream so far, to be wrapped in another layer."""
        inner = object.__new__(Stream)
        inner._read, inner._pending, self._pending = self._read, self._pending, b""
        return inner

    def _recode(self) -> None:
        inner, decoder = self._detach(), codecs.getincrementaldecoder("utf-16")("replace")
        self._read = lambda size: decoder.decode(inner.read(max(size, 4))).encode()

    def _inflate(self) -> None:
        import gzip
        import zlib

        inner = self._detach()

        class Counted(io.RawIOBase):
            def read(_, size: int = -1) -> bytes:
                data = inner.read(size)
                self._packed_bytes += len(data)
                return data

        archive = gzip.GzipFile(fileobj=Counted())

        def read(size: int) -> bytes:
            data = bytearray()
            try:
                while not self.cut and len(data) < size and (more := archive.read1(size - len(data))):
                    data += more
            except (EOFError, zlib.error, gzip.BadGzipFile):
                self.cut = "the gzip file is cut short or damaged"
            self._inflated_bytes += len(data)
            if self._inflated_bytes > max(INFLATED_FLOOR, INFLATED_RATIO * self._packed_bytes):
                self.cut = f"it inflates past 256 MiB and {INFLATED_RATIO} times its size; unpack it to have it all read"
            return bytes(data)

        self._read = read


def is_binary(head: bytes) -> bool:
    """A few stray bytes do not make a log binary, and nor does the run of zeros that a rotated log starts with."""
    text = re.sub(rb"\0{64,}", b"", head) if b"\0" in head else head
    return not text or len(text.translate(None, _TEXT_BYTES)) > max(len(text) // 20, 8) or b"\0\0\0\0{" in text[:12]


def notebook_outputs(name: str, stream: Stream) -> bytes:
    """A notebook's outputs, each on the line of the file that holds it, so that evidence cites what grep finds."""
    import json

    raw = stream.read(LARGEST_NOTEBOOK + 1).decode("utf-8", "replace")
    if len(raw) > LARGEST_NOTEBOOK:
        raise InputError(f"{name} is a notebook of over 256 MiB; clear its images, or paste the failing cell's output")
    try:
        texts = [text for cell in json.loads(raw)["cells"] for out in cell.get("outputs", ()) for text in _texts(out)]
        needles = [json.dumps(text[:30], ensure_ascii=False)[:-1] for text in texts]
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        raise InputError(f"{name} is not a whole Jupyter notebook; paste the failing cell's output instead") from None
    parts, cursor, misses = [], 0, 0
    for text, needle in zip(texts, needles, strict=True):
        found = raw.find(needle, cursor) if misses < 50 else -1  # each miss searches the rest of the file
        misses += found < 0
        parts += ["\n" * raw.count("\n", cursor, max(found, cursor)), text.replace("\n", "\r"), "\r "]
        cursor = max(found + 1, cursor)
    return "".join(parts).encode("utf-8", "replace")


def _texts(output: dict[str, object]) -> list[str]:
    if output.get("output_type") == "error":
        return [*map(str, output.get("traceback") or [f"{output['ename']}: {output['evalue']}"])]  # type: ignore[call-overload]
    text = output.get("text") or output.get("data", {}).get("text/plain", [])  # type: ignore[attr-defined]
    return [text] if isinstance(text, str) else [*map(str, text)]  # type: ignore[call-overload]
