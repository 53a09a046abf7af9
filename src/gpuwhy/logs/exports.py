"""A collector's export, as the log that the job printed: a table's message column, and the oldest entry first."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from gpuwhy.logs.opening import Read, Stream

MOST_REVERSED = 64 << 20
_LOOKED_AHEAD = 1 << 20
_MESSAGE_COLUMNS = ("log", "message", "msg", "textpayload", "body", "_raw", "content")
_TIME = r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?)"

Entries = Iterator[tuple[int, bytes]]  # whole lines, after the number of the first


class Printed(NamedTuple):
    read: Read
    numbers: Sequence[int] = ()  # of its lines in the file, where the order differs


def as_printed(stream: Stream) -> Printed:
    head = stream.peek().decode("utf-8-sig", "replace")
    if read := with_cr_as_newline(stream):
        return Printed(read)
    if table := _table(head):
        entries, times = _rows(stream, *table), re.findall(f"(?m)^.*?{_TIME}", head)
    elif re.match(r'\s*\[?\s*\{\s*"', head):
        entries, times = enumerate(stream.lines(), 1), re.findall(f'"@?(?:timestamp|time|date)": ?"{_TIME}', head)
    else:
        return Printed(stream.read)
    if times and times[0] > times[-1] and all(first >= second for first, second in pairwise(times)):
        return _reversed(entries, stream)
    return Printed(_reader(entries) if table else stream.read)


def with_cr_as_newline(stream: Stream) -> Read | None:
    """If its lines end in CR alone. A progress bar starts with one, and some line of its log ends as usual."""
    if b"\n" in stream.peek().rstrip() or b"\r" not in stream.peek():
        return None
    stream.unread(start := stream.read(_LOOKED_AHEAD))
    if b"\n" in start.rstrip() or b"\r" not in start.rstrip() or start.startswith(b"\r"):
        return None
    return lambda size: stream.read(size).replace(b"\r", b"\n")


def _table(head: str) -> tuple[str, int, int] | None:
    """The delimiter, the message's column, and the number of columns."""
    heading = head.partition("\n")[0].strip().lower()
    delimiter = max(",;\t", key=heading.count)
    columns = [name.strip('"@ ') for name in heading.split(delimiter)]
    named = [name for name in _MESSAGE_COLUMNS if name in columns]
    if not named or len(columns) < 2 or any(len(name) > 60 or name.count(" ") > 2 or "{" in name for name in columns):
        return None
    return delimiter, columns.index(named[0]), len(columns)


def _rows(stream: Stream, delimiter: str, column: int, width: int) -> Entries:
    import codecs
    import csv

    csv.field_size_limit(1 << 30)
    lines = codecs.iterdecode(stream.lines(), "utf-8", "replace")
    table, before = csv.reader((line.replace("\0", "").replace("\r", "") for line in lines), delimiter=delimiter), 0
    for row in table:
        message = row[column] if len(row) == width else delimiter.join(row[column:])
        yield before + 1, (message + "\n" * (table.line_num - before - message.count("\n"))).encode()
        before = table.line_num


def _reversed(entries: Entries, stream: Stream) -> Printed:
    kept = []
    for number, text in entries:
        kept.append((number, text if text.endswith(b"\n") else text + b"\n"))
        if stream.bytes_read > MOST_REVERSED:
            stream.cut = "it lists the newest entries first, and only the newest 64 MiB were read"
            break
    kept.reverse()
    return Printed(_reader(iter(kept)), [first + within for first, text in kept for within in range(text.count(b"\n"))])


def _reader(entries: Entries) -> Read:
    def read(size: int) -> bytes:
        data = bytearray()
        while len(data) < size and (entry := next(entries, None)):
            data += entry[1]
        return bytes(data)

    return read
