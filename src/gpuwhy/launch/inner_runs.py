"""A `gpuwhy run` inside another's job. One that fails leaves word in the outer's record, so as not to be repeated."""

import contextlib
import json
import os
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, groupby
from typing import NamedTuple

from gpuwhy.model.errors import InputError
from gpuwhy.model.findings import ReportWarning
from gpuwhy.record.bounded_log import gap_line
from gpuwhy.record.file_names import INNER_PREFIX, OUTPUT_FILE
from gpuwhy.record.load import MOST_BYTES, load_file, load_record
from gpuwhy.record.schema import to_json
from gpuwhy.record.side_logs import RECORD_VARIABLE
from gpuwhy.record.whole_writes import replace_whole

_MOST_RUNS, _OPENING_LINES = 1000, 8


class InnerRun(NamedTuple):
    """One that failed."""

    folder: str  # its record
    status: int
    launch: str | None  # which it shares with the other tasks of its job, of which only one reports
    ended: float
    page: tuple[str, ...]  # the lines of its report, the first of which name its record; none if it printed none
    verdict: str
    sent_to: str  # its standard error, as `identity_of` gives it


def lines_of(page: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, page.splitlines())))


def has_warned(variables: Mapping[str, str], warning: ReportWarning) -> bool:
    """Whether an outer run has given this very warning."""
    with contextlib.suppress(InputError):
        given = load_record(variables[RECORD_VARIABLE], only=["warnings"]).warnings
        return any((each.id, each.summary) == (warning.id, warning.summary) for each in given)
    return False


def leave_word(variables: Mapping[str, str], run: InnerRun) -> None:
    if outer := variables.get(RECORD_VARIABLE):
        name = f"{INNER_PREFIX}{time.time_ns()}-{os.urandom(4).hex()}.json"
        with contextlib.suppress(OSError):
            replace_whole(os.path.join(outer, name), json.dumps(to_json(run)).encode())


def take_words(folder: str) -> list[InnerRun]:
    """Oldest first."""
    runs = []
    for name in sorted(name for name in os.listdir(folder) if name.startswith(INNER_PREFIX) and name.endswith(".json")):
        with contextlib.suppress(InputError, OSError):
            runs.append(load_file(InnerRun, os.path.join(folder, name)))
            os.unlink(os.path.join(folder, name))
    return runs[-_MOST_RUNS:]


def reported_in(
    output: bytes, runs: Sequence[InnerRun], own_launch: str | None, channels: Collection[str]
) -> list[InnerRun]:
    """Those whose report has passed through to the outer's reader, or was left to another task of its launch."""

    def is_in_output(run: InnerRun) -> bool:
        return all(_bytes(line) in output for line in run.page[:_OPENING_LINES])

    shown = [run for run in runs if run.page and (run.sent_to in channels or is_in_output(run))]
    folders = {run.folder for run in shown}
    launches = {own_launch, *(run.launch for run in shown)} - {None}
    return [run for run in runs if run.folder in folders or (not run.page and run.launch in launches)]


def without_output_of(output: bytes, runs: Sequence[InnerRun], unseen: Sequence[InnerRun]) -> bytes:
    """The outer job's own. A line is taken out as often as `runs` printed it, nearest their last report first.

    So are scraps of the reports that went `unseen`, as through `tail`, which without their heading pass for evidence.
    """
    lines, headings = output.split(b"\n"), {_bytes(line) for run in runs for line in run.page[:1]}
    mentions = (number for number, line in enumerate(lines) if b"error" in line)
    starts = {number: lines[number].find(each) for number in mentions for each in headings if each in lines[number]}
    last, labels = max(starts, default=0), {0, *starts.values()}  # as `srun --label` puts before each line
    here = {line[width:].strip() for line in lines for width in labels} - {b""}
    theirs = Counter(line for run in runs for line in _printed_by(run) if line in here)
    theirs.update(_bytes(line) for run in unseen for line in run.page)
    taken = set()
    for number in chain(range(last - 1, -1, -1), range(last, len(lines))):
        if text := next(filter(theirs.get, (lines[number][width:].strip() for width in labels)), None):
            theirs[text] -= 1
            taken.add(number)
    parts = [
        (gone, b"".join(lines[n] + b"\n" for n in run)) for gone, run in groupby(range(len(lines)), taken.__contains__)
    ]
    return b"".join(gap_line(len(text)) if gone else text for gone, text in parts)[:-1]


def _printed_by(run: InnerRun) -> list[bytes]:
    with contextlib.suppress(OSError), open(os.path.join(run.folder, OUTPUT_FILE), "rb") as file:
        return [line.strip() for line in file.read(MOST_BYTES).split(b"\n")]
    return []


def _bytes(line: str) -> bytes:
    return line.encode(errors="backslashreplace")
