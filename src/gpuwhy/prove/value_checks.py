"""The experiment in which the hook checks each operation's indices and numbers, to find the value that was bad."""

import linecache
import re
from collections.abc import Iterator

from gpuwhy import inside
from gpuwhy.causes.registry import CAUSES
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.diagnosis.seen_values import OF_NUMBERS, can_be_checked, seen_number
from gpuwhy.inside.values import INDICES, NUMBERS
from gpuwhy.model.bad_values import ChecksMade
from gpuwhy.model.facts import Assessment, Look
from gpuwhy.prove.case import Case, Reading
from gpuwhy.prove.experiment import Experiment
from gpuwhy.prove.failure import ASSERTIONS
from gpuwhy.prove.trial import Change, Trial

_CAUSES = {INDICES: "code.index", NUMBERS: "code.numeric"}
_LABELS = {INDICES: "indices", NUMBERS: "numbers"}
_SLOWDOWN = {INDICES: 5, NUMBERS: 15}
_FIRST = 100  # a promise that puts it before any other experiment
_LAST_LINES = 12
# As gather, scatter and subscripts put it, often of indices that were kept on the CPU for a tensor on the GPU.
_REFUSED_ON_THE_CPU = r"index -?\d+ is out of bounds for dimension|tried to access index|out of DATA bounds"
_OWN_ERRORS = ("ordinary_error", "unclear_error", "child_failed")


def value_checks(case: Case) -> Iterator[Experiment]:
    if not can_be_checked(case.incident):
        return
    if _stopped_for_a_number(case):
        yield _experiment([NUMBERS], (), _FIRST)
    elif case.incident.symptom in _OWN_ERRORS and re.search(_REFUSED_ON_THE_CPU, case.incident.errors):
        yield _experiment([INDICES], (), _FIRST)
    elif kinds := [kind for kind, cause in _CAUSES.items() if case.weight(cause)]:
        causes = tuple(_CAUSES[kind] for kind in kinds)
        if any(case.points_at(cause, "supported") for cause in causes) or case.incident.symptom in ASSERTIONS:
            yield _experiment(kinds, causes, _FIRST)
        elif not case.control.is_plain_bug:
            yield _experiment(kinds, causes, 1)


def _stopped_for_a_number(case: Case) -> bool:
    """A job's own check ends in an ordinary exception or an exit, and only its last words or its source say why."""
    if case.incident.symptom not in _OWN_ERRORS:
        return False
    lines, source = case.control.output.splitlines(), case.failure.source
    end = source.line if source.line and source.line <= len(lines) else len(lines)
    frame = case.incident.user_frame
    code = _lines_before(frame.file, frame.line) if frame and frame.line else []
    return any(re.search(OF_NUMBERS, line) for line in (*lines[max(end - _LAST_LINES, 0) : end], *code))


def _lines_before(file: str, line: int) -> list[str]:
    return [linecache.getline(file, number) for number in range(line - 3, line + 1)]


def _experiment(kinds: list[str], causes: tuple[str, ...], promise: float) -> Experiment:
    change = Change(f"checks on {' and '.join(_LABELS[kind] for kind in kinds)}", {inside.CHECK: ",".join(kinds)})
    slowdown = max(_SLOWDOWN[kind] for kind in kinds)
    return Experiment(change, causes, read=_read, cures=False, slowdown=slowdown, promise=promise)


def _read(case: Case, trial: Trial) -> Reading | None:
    made = tuple(fact for fact in trial.facts if isinstance(fact, Look) and isinstance(fact.seen, ChecksMade))
    if not made:
        return Reading("nothing: the checks reached no process with PyTorch 2.0 or later")
    if trial.incident is None or trial.failure is None:
        return None
    if weight := _spoilt_from_the_start(case, trial.incident):
        resumed = "if it resumes from a checkpoint that the failed run wrote, move that away, and prove again"
        return Reading(
            f"another failure: {weight} held NaN as it began, unlike in the failed run; {resumed}", looks=made
        )
    for cause in _CAUSES.values():
        found = CAUSES[cause].assess(trial.incident)
        if found.where is None:
            continue
        if not _is_the_controls(case, trial, cause):
            return Reading(f"another failure: {found.summary}", looks=made)
        if found.support == "shown":
            return Reading(found.summary, measured=True)
        if cause == _CAUSES[NUMBERS] and trial.incident.symptom == "not_finite":  # only the operation is in doubt
            return Reading(f"perhaps this: {found.summary}", measured=True)
        return Reading(f"perhaps this: {found.summary}", (Assessment(cause, *found[:3]),), clearer=True)
    is_same = trial.failure.is_same(case.failure)
    return Reading("no bad value in PyTorch's own operations explains the failure", looks=made) if is_same else None


def _spoilt_from_the_start(case: Case, incident: Incident) -> str | None:
    """The weight that was, in a rerun of a job whose loss had been finite at first."""
    seen = seen_number(incident) if case.sought.began_finite and not case.failure.began_finite else None
    if seen is None or seen.bad.reason != "weights":
        return None
    return f"`{seen.bad.weight}`" if seen.bad.weight else "a weight"


def _is_the_controls(case: Case, trial: Trial, cause: str) -> bool:
    """The checks wait for the GPU, and run compiled code eagerly, so the fault may surface in another way."""
    assert trial.failure
    if trial.failure.is_same(case.failure):
        return True
    is_asynchronous = trial.failure.root in ASSERTIONS and case.is_suspect(cause) and not case.is_open
    return (
        is_asynchronous or case.points_at(cause, "supported") or trial.failure.place == case.failure.place is not None
    )


DEFINITIONS = (value_checks,)
