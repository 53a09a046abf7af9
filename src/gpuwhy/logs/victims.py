"""Among thousands of logs, nearly all end with a lost peer. Where each of those ranks stood is never shown."""

import re

from gpuwhy.logs.scan import log_scanner

_LOST_PEER = re.compile(rb"Connection (?:closed|reset) by (?:remote )?peer|remote process exited|Read error \[")


def abridged(data: bytes) -> bytes:
    """Blanks what precedes a lost peer's traceback, and its inner frames, unless a signature could match there."""
    heading = data.rfind(b"Traceback (most recent call last)")
    lost = _LOST_PEER.search(data, heading) if heading >= 0 else None
    if lost is None:
        return data
    start, end = data.rfind(b"\n", 0, heading) + 1, data.rfind(b"\n", 0, lost.start()) + 1
    # The outermost frame stays, since it shows that nothing caught the error.
    inner = data.find(b"\n", data.find(b"\n", heading) + 1) + 1
    if not start < inner < end or log_scanner().find(data[:start] + data[inner:end]):
        return data
    return b"\n" * data.count(b"\n", 0, start) + data[start:inner] + b"\n" * data.count(b"\n", inner, end) + data[end:]
