"""A job that exits 0 with a loss of NaN. To `prove`, that loss is its failure."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from gpuwhy.diagnosis.incident import Incident
from gpuwhy.engine.waste import nan_warning
from gpuwhy.knowledge.waste import NAN
from gpuwhy.launch.monitor.loss_from_hook import TAIL, loss_warnings
from gpuwhy.logs.loss_course import LossCourse
from gpuwhy.model.facts import Fact, Fault, SpoiltLoss, Task, observed
from gpuwhy.model.findings import ReportWarning
from gpuwhy.model.symptoms import symptom_of_exit
from gpuwhy.record.file_names import OUTPUT_FILE
from gpuwhy.record.run_facts import NOT_ENDED
from gpuwhy.record.schema import Record

EMITTER = "loss"
_PAUSE_SECONDS = 1.0
_ENDED_FROM_OUTSIDE = ("sigterm", "cancelled", "hangup", "time_limit")  # as by someone who saw the warning


def as_the_failure(
    facts: Sequence[Fact], incident: Incident | None, hooked: Sequence[ReportWarning] = ()
) -> list[Fact] | None:
    """The facts as if the job had stopped for its loss. None if that was sound, or the job failed by itself."""
    warnings = [nan_warning(fact) for fact in facts if isinstance(fact, SpoiltLoss)]
    warnings += [fact for fact in facts if isinstance(fact, ReportWarning) and fact.id == NAN and fact.evidence]
    warnings += hooked  # a rerun has no watch that would put them in its record
    if not warnings or (incident and incident.symptom not in _ENDED_FROM_OUTSIDE):
        return None
    first = warnings[0]
    kept = (fact for fact in facts if not isinstance(fact, Fault) and fact != NOT_ENDED)
    return [
        *(fact._replace(status=0, interrupted=False) if isinstance(fact, Task) else fact for fact in kept),
        observed("not_finite", first.evidence[0], "stop", EMITTER, says=first.summary, rank=first.where.rank),
    ]


def is_why_it_is_rerun(record: Record) -> bool:
    """The same, as far as a record tells without its logs."""
    was_ended = not record.failed or symptom_of_exit(record.status or 0) in _ENDED_FROM_OUTSIDE
    return was_ended and any(warning.id == NAN for warning in record.warnings)


class UntilSpoilt:
    """Ends a run once its loss has stayed non-finite: the rest of it would tell no more."""

    def __init__(self) -> None:
        self._next_look = 0.0

    def __call__(self, folder: Path, seconds: float) -> Literal["measured"] | None:
        if seconds < self._next_look:
            return None
        self._next_look, losses, output = seconds + _PAUSE_SECONDS, LossCourse(OUTPUT_FILE), b""
        with contextlib.suppress(OSError):
            output = (folder / OUTPUT_FILE).read_bytes()
        losses.add(1, output)
        is_spoilt = losses.spoilt() or loss_warnings(str(folder), output[-TAIL:].decode(errors="replace"))
        return "measured" if is_spoilt else None
