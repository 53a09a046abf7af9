"""Of the bad values that the hook saw, the one that ended the job. A job catches some, and ignores others."""

import os
import re
from typing import TYPE_CHECKING, NamedTuple

from gpuwhy.diagnosis.incident import Incident
from gpuwhy.model.facts import Build, Look
from gpuwhy.model.symptoms import traits

if TYPE_CHECKING:  # kept out of `explain`'s start-up
    from gpuwhy.model.bad_values import Arrival, BadIndex, BadNumber
else:
    Arrival = BadIndex = BadNumber = object

__all__ = [
    "OF_NUMBERS",
    "BadIndex",
    "BadNumber",
    "can_be_checked",
    "ran_on",
    "seen_index",
    "seen_number",
    "were_checked",
]

OF_NUMBERS = r"(?i)(?<![a-z])(?:(?:is_?)?(?:nans?|inf)|(?:is|non|in)?_?finite|infinity|diverge[ds]?)(?![a-z])"
_OF_INDICES = r"(?i)index|indices|idx|out of (?:bounds|range)|class values"
_WITHOUT_A_REASON = ("child_failed", "unclear_error", "ordinary_error")


class SeenIndex(NamedTuple):
    path: str
    bad: BadIndex


class SeenNumber(NamedTuple):
    path: str
    bad: BadNumber
    is_sure: bool  # that this is the value of which the job complained, and that this operation made it


def can_be_checked(incident: Incident) -> bool:
    """The checks see only PyTorch's operations."""
    if incident.framework in ("jax", "tensorflow", "paddle"):
        return False
    is_installed = incident.package("torch") or any(build.framework == "torch" for build in incident.all(Build))
    return incident.framework == "torch" or bool(is_installed) or incident.called(r"[/\\]torch[/\\]")


def ran_on(incident: Incident) -> bool:
    """The job only printed its NaN. `prove` takes that for its failure."""
    return incident.symptom == "not_finite" and incident.fault.event.form == "stop"


def were_checked(incident: Incident) -> bool:
    if not incident.all(Look):
        return False
    from gpuwhy.model import bad_values

    return bool(incident.looks(bad_values.ChecksMade))


def seen_index(incident: Incident) -> SeenIndex | None:
    if not incident.all(Look):
        return None
    from gpuwhy.model import bad_values

    seen = (SeenIndex(*each) for each in incident.looks(bad_values.BadIndex))
    fatal = [each for each in seen if _index_was_fatal(incident, each.bad)]
    return min(fatal, key=lambda each: (each.bad.step or 0, each.bad.rank != incident.fault.rank), default=None)


def seen_number(incident: Incident) -> SeenNumber | None:
    if not incident.all(Look) or seen_index(incident):
        return None
    from gpuwhy.model import bad_values

    looks = [(path, bad, bad.arrival) for path, bad in incident.looks(bad_values.BadNumber) if bad.arrival]
    judged = [(path, bad, _number_was_fatal(incident, arrival, bad.weight)) for path, bad, arrival in looks]
    fatal = [SeenNumber(path, bad, is_sure) for path, bad, is_sure in judged if is_sure is not None]
    if ran_on(incident):  # of the values that it printed, only one in the weights is sure to be the loss's
        fatal = [each._replace(is_sure=bool(each.bad.weight)) for each in fatal]
    fatal = [each._replace(is_sure=each.is_sure and each.bad.rival is None) for each in fatal]
    if fatal and all(each.bad.reason == "peer" for each in fatal):  # the rank that made it may not have lived to fail
        fatal += [SeenNumber(path, bad, fatal[0].is_sure) for path, bad, _ in looks if bad.weight]
    return min(fatal, key=lambda each: (each.bad.reason == "peer", not each.is_sure, each.bad.step or 0), default=None)


def _index_was_fatal(incident: Incident, bad: BadIndex) -> bool:
    if bad.on_gpu and _may_be_an_assertion(incident):
        return True
    is_its_error = incident.symptom == "index_error" or bool(re.search(_OF_INDICES, incident.errors))
    return is_its_error and _failed_in(incident, bad.file, bad.line)


def _number_was_fatal(incident: Incident, arrival: Arrival, spoilt_weight: str | None) -> bool | None:
    """True if it was, False if it only may have been, and None if the job failed for another reason."""
    is_its_error = incident.symptom in ("not_finite", "numeric_assert") or re.search(OF_NUMBERS, incident.errors)
    is_there = _failed_in(incident, arrival.file, arrival.line)
    if arrival.how == "refused" and (_may_be_an_assertion(incident) if arrival.on_gpu else is_there):
        return True if arrival.on_gpu or is_its_error or "code.numeric" in incident.priors else None
    if arrival.stop_line and _stopped_itself(incident, arrival.file, arrival.stop_line):
        return True
    is_news = arrival.how == "weights" or (arrival.how == "scalar" and bool(spoilt_weight or not arrival.was_outlived))
    return (is_there or is_news) if is_its_error else None


def _may_be_an_assertion(incident: Incident) -> bool:
    """Whichever call comes next reports one, under any name."""
    its = traits(incident.symptom)
    return bool(its.sticky or its.vague) or not incident.priors.keys().isdisjoint(("code.index", "code.numeric"))


def _failed_in(incident: Incident, file: str | None, line: int | None) -> bool:
    if file is None:  # a program with no code of the user's
        return incident.user_frame is None and bool(incident.fault.frames)
    frames = (*incident.fault.frames, *incident.reported.frames)
    return any(_is_at(each.file, file) and each.line == line for each in frames)


def _stopped_itself(incident: Incident, file: str | None, line: int) -> bool:
    frame = incident.user_frame
    if frame is None:  # as by sys.exit
        return incident.symptom in _WITHOUT_A_REASON
    return file is not None and _is_at(frame.file, file) and frame.line == line


def _is_at(printed: str, file: str) -> bool:
    return os.path.basename(printed) == os.path.basename(file)
