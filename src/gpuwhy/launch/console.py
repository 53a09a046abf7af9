"""The little that gpuwhy itself prints around a job."""

import contextlib
import sys

from gpuwhy.model.findings import ReportWarning

_MOST_FIXES = 2


def say(message: str, *, mid_line: bool = False) -> None:
    """A message may have indented lines after its first. Names in it come from other users' processes."""
    from gpuwhy.report.plain import printable

    lines = (printable(line) for line in message.split("\n  "))
    with contextlib.suppress(OSError, AttributeError, ValueError):
        sys.stderr.write("\n" * mid_line + "gpuwhy: " + "\n  ".join(lines) + "\n")
        sys.stderr.flush()


def warn(warning: ReportWarning, *, mid_line: bool = False) -> None:
    """In a report's columns, by which `explain` knows these lines for gpuwhy's own."""
    lines = [f"warning[{warning.id}]: {warning.summary}"]
    for step in warning.fix[:_MOST_FIXES]:
        lines.append(f"{'fix':>10}: {step.text}")
        if step.command and step.command.isprintable():  # `say` would change a line break in it
            lines.append(f"{'':14}{step.command}")
    say("\n  ".join(lines), mid_line=mid_line)
