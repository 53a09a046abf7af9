"""The verdict as a container's termination message, which `kubectl describe pod` shows.

The kubelet makes the file, open to every user. It reads the last 4096 bytes, and of those keeps only the first
12 KiB / N in a pod of N containers.
"""

import contextlib
import fcntl
import os
import stat
from collections.abc import Iterator

from gpuwhy.model.findings import Report
from gpuwhy.report import wording
from gpuwhy.report.plain import CUT
from gpuwhy.report.shared import Limits, prepare

PATH = "/dev/termination-log"
MOST_BYTES = 4096
_LONGEST_LINE_BYTES, _LONGEST_TEXT = 1000, 500
_MOST_FIXES, _MOST_QUOTATIONS = 3, 3
_OURS = "gpuwhy: "


def leave_verdict(report: Report, *, replace: bool) -> None:
    """What the job wrote there stays, since a program may parse it. An earlier verdict stays unless `replace`."""
    data = message(report)
    with contextlib.suppress(OSError), open(os.open(PATH, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK), "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # else another task of this container is writing its own
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            there = file.read(len(_OURS))
            if not there or (replace and there == _OURS.encode()):
                file.seek(0)
                file.write(data)
                file.truncate()


def message(report: Report) -> bytes:
    """Redacted, since more people may read a pod than its log. A line that does not fit is left out."""
    (page,) = prepare([("", report)], Limits(characters=_LONGEST_TEXT, context=0), redact=True)
    kept = b""
    for line in _lines(page.report):
        data = line.encode(errors="backslashreplace") + b"\n"
        kept += data if len(kept) + len(data) <= MOST_BYTES else b""
    return kept


def _lines(report: Report) -> Iterator[str]:
    """The most needed first."""
    finding = report.findings[0] if report.findings else None
    yield _clipped(_OURS + (f"error[{finding.cause}]: " if finding else "") + wording.verdict(report))
    if finding:
        yield _clipped(f"{finding.confidence}: {finding.summary}")
    for label, step in wording.first_steps(report, None, _MOST_FIXES):
        yield _clipped(f"{label}: {step.text}")
        if step.command:
            yield f"    {step.command}"  # whole or not at all
    if finding and (place := wording.place(finding.where)):
        yield _clipped(f"where: {place}")
    for evidence in wording.quotations(report, finding)[:_MOST_QUOTATIONS]:
        yield _clipped(f"seen: {evidence.text.strip()}")
    if others := [each.cause for each in report.findings[1:]]:
        yield f"or else: {', '.join(others)}"


def _clipped(line: str) -> str:
    data = line.encode(errors="backslashreplace")
    return line if len(data) <= _LONGEST_LINE_BYTES else data[:_LONGEST_LINE_BYTES].decode(errors="ignore") + CUT
