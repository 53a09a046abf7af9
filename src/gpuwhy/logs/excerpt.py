"""The lines around a piece of evidence, for a page that shows them."""

import os

from gpuwhy.logs.exports import with_cr_as_newline
from gpuwhy.logs.notebook_file import notebook_text
from gpuwhy.logs.opening import Stream
from gpuwhy.logs.passage import printable
from gpuwhy.logs.skim import CHUNK
from gpuwhy.model.errors import InputError
from gpuwhy.model.findings import Evidence

_WIDTH = 600


def around(evidence: Evidence, lines: int = 4) -> list[tuple[int, str]]:
    """Numbered lines on either side of a quotation; none if its source cannot be read again."""
    if evidence.line is None or not os.path.isfile(evidence.source):
        return []
    first, last = max(evidence.line - lines, 1), evidence.line + lines
    found: dict[int, bytes] = {}
    number = 1
    try:
        with open(evidence.source, "rb") as file:
            stream = Stream(file)
            read = with_cr_as_newline(stream) or stream.read
            is_notebook = evidence.source.endswith(".ipynb")
            chunks = [notebook_text(evidence.source, stream)] if is_notebook else iter(lambda: read(CHUNK), b"")
            for chunk in chunks:
                breaks = chunk.count(b"\n")
                if number + breaks >= first:
                    for each, part in enumerate(chunk.split(b"\n"), number):
                        if first <= each <= last:
                            found[each] = (found.get(each, b"") + part)[-8 * _WIDTH :]
                number += breaks
                if number > last:
                    break
    except (OSError, InputError):
        return []
    shown = [(each, _shown(data, evidence, each)) for each, data in found.items()]
    return [(each, text) for each, text in shown if text or each < number]


def _shown(data: bytes, evidence: Evidence, number: int) -> str:
    """As a terminal would have left the line: a progress bar's last state only."""
    text = printable(data.decode("utf-8", "replace")).rstrip("\r ").rpartition("\r")[2]
    if number == evidence.line and evidence.text.strip("…")[:30] not in " ".join(text[:_WIDTH].split()):
        return evidence.text
    return text if len(text) <= _WIDTH else text[:_WIDTH] + "…"
