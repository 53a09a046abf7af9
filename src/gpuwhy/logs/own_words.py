"""`gpuwhy run` prints its report into the job's log. Read back, its words and quotations would pass for evidence."""

import re

OWN_HEADING = r"error\[[a-z_.]{3,40}\]: |error: the job failed|gpuwhy: "
_ENDED_A_HANG = "; ending the job"  # nothing else in the log says why it got SIGTERM
_BODY = r"\s*$|[a-z ]{12}: | {14}|[ \d]{11} \|| {10}-->"


def without_own_report(lines: list[str]) -> list[str]:
    """Blanks the report's lines. They may stand behind a task's label, among other tasks' lines."""
    kept = []
    label: str | None = None
    for line in lines:
        head = re.search(OWN_HEADING, line[:120])
        if head:
            label = line[: head.start()]
        elif label is not None and not re.match(_BODY, line[len(label) :]):
            label = None if line.startswith(label) else label
            kept.append(line)
            continue
        is_news = head is not None and _ENDED_A_HANG in line
        kept.append(line if is_news or label is None or not (head or _same_shape(line, label)) else "")
    return kept


def _same_shape(line: str, label: str) -> bool:
    """A task's label repeats exactly; a time stamp, but for its digits."""
    return line.startswith(label) or (
        len(label) > 12 and re.sub(r"\d", "", line[: len(label)]) == re.sub(r"\d", "", label)
    )
