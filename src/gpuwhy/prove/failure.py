"""What makes two failures the same: the same error, at the same place."""

import os
import re
from typing import NamedTuple

from gpuwhy.diagnosis.incident import Incident
from gpuwhy.model.facts import Fault, SpoiltLoss
from gpuwhy.model.findings import Evidence
from gpuwhy.model.symptoms import Symptom
from gpuwhy.prove.spoilt_loss import EMITTER
from gpuwhy.report.plain import cut_around

ASSERTIONS: frozenset[Symptom] = frozenset({"index_assert", "numeric_assert", "device_assert"})
BAD_ACCESSES: frozenset[Symptom] = frozenset({"illegal_address", "bad_access_seen", "illegal_instruction"})
KERNEL_FAULTS: frozenset[Symptom] = ASSERTIONS | BAD_ACCESSES | {"launch_failed"}
_INCIDENTAL = r"\S*/\S*|\w*\d\w*"  # paths, addresses, pids, sizes and times differ between any two runs


class Failure(NamedTuple):
    error: tuple[str | None, ...]
    place: tuple[str, int | None] | None  # the innermost frame of the user's own code
    root: Symptom  # what lies behind the error, where a side log tells
    source: Evidence
    began_finite: bool = False  # of a loss that has stayed non-finite

    def is_same(self, other: "Failure") -> bool:
        if (self.error, self.place) == (other.error, other.place):
            return True
        # A kernel's fault has no place of its own: whichever call comes next reports it, under its own status.
        roots = {self.root, other.root}
        return roots <= ASSERTIONS | {"launch_failed"} or roots <= BAD_ACCESSES | {"launch_failed"}

    @property
    def is_a_spoilt_loss(self) -> bool:
        return self.error == (EMITTER,)

    def __str__(self) -> str:
        return cut_around(self.source.text, 70) + (f" at {self.place[0]}:{self.place[1]}" if self.place else "")


def failure_of(incident: Incident) -> Failure:
    frame, reported = incident.user_frame, incident.reported
    place = (os.path.basename(frame.file), frame.line) if frame else None
    printed = any(each.before is not None for each in incident.all(SpoiltLoss))
    return Failure(_error(reported), place, incident.symptom, reported.source, printed)


def _error(fault: Fault) -> tuple[str | None, ...]:
    if fault.event.emitter == EMITTER:
        return (EMITTER,)
    if fault.event.emitter == "record":
        return (fault.source.text,)  # nothing is known but the exit status
    if fault.symptom in ("ordinary_error", "unclear_error", "unknown_gpu_error"):
        return fault.symptom, fault.event.name, re.sub(_INCIDENTAL, "", fault.source.text)
    return fault.symptom, fault.library, re.sub(_INCIDENTAL, "", fault.subject or "")
