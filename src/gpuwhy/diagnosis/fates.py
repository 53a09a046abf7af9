"""What one log shows of each of its faults: that it ended a process, or that the process went on."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from gpuwhy.diagnosis.unserved import failing_symptoms
from gpuwhy.model.event_types import Event, Output
from gpuwhy.model.facts import Fault
from gpuwhy.model.symptoms import traits

# ended: it shows that its process failed. standing: nothing shows that the process went on, nor that it stopped here.
# outlived: the process went on. noise: the job was already over.
Fate = Literal["ended", "standing", "outlived", "noise"]
Item = Fault | Event | Output

# In points of work, of which a line of progress has two.
_WORK_AFTER_ERROR = 5
_WORK_AFTER_DEATH = 20  # bars redraw, and other processes print a little, after one has died
_WORK_AFTER_STOP, _LINES_AFTER_STOP = 200, 300  # a job that catches SIGTERM works on until it is killed
# In lines of any kind. A message, with its advice, can be long.
_LINES_AFTER_KNOWN, _LINES_AFTER_EXCEPTION, LINES_AFTER_LINE, _QUIET_LINES = 60, 12, 3, 25
SAY_NOTHING = ("ordinary_error", "unclear_error", "child_failed")
_PLAIN_STARTS = ("shell", "htcondor", "kubernetes")  # only a new launch prints these


class Seen(NamedTuple):
    fault: Fault
    order: int  # among all the facts
    fate: Fate
    lines_after: int = 0
    work_after: int = 0
    fails_requests: bool = False  # so many that the server has failed, however it goes on or stops

    @property
    def survived(self) -> bool:
        return self.fate in ("outlived", "noise")

    @property
    def could_be_fatal(self) -> bool:
        weight = self.fault.weight
        if self.fate != "standing":
            return self.fate == "ended"
        return weight == "error" or (weight == "warning" and not self.work_after and self.lines_after < _QUIET_LINES)


class _Later:
    """What a log holds after some point, for as far as the next death."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = defaultdict(int)
        self.work: dict[str, int] = defaultdict(int)
        self.closing = self.relaunched = self.fell_back = False

    def add(self, item: Event | Output) -> None:
        if isinstance(item, Output):
            for stream in {item.stream, "all"}:
                self.lines[stream] += item.lines
                self.work[stream] += item.work
            self.closing |= item.closing
        elif item.form == "launch":
            shown = self.work["all"] + self.lines["all"] * (item.emitter == "opening")
            self.relaunched |= item.emitter in _PLAIN_STARTS or shown >= _WORK_AFTER_ERROR
        elif item.form == "warning":
            self.fell_back |= bool(item.frames)
        elif item.form == "shutdown" or item.status == 0:
            self.closing |= item.emitter not in ("wandb", "server")  # which print their footers after a crash too

    def of(self, fault: Fault) -> tuple[int, int]:
        """The lines and the work that may be its own process's. Many label only their errors."""
        stream = fault.event.process.stream
        if not stream:
            return self.lines["all"], self.work["all"]
        return self.lines[stream] + self.lines[""], self.work[stream] + self.work[""]


def fates_in(items: list[tuple[int, Item]]) -> Iterator[Seen]:
    """What came before a fault changes its meaning too: Ctrl-C, the scheduler's kill, or the job's own end."""
    if not any(isinstance(item, Fault) for _, item in items):
        return
    weighed = weigh(items)
    fates = {seen.order: seen for seen in weighed}
    failing = failing_symptoms(item for _, item in items)
    stopped = any(not seen.survived and _was_running(seen.fault) for seen in weighed)
    shrugged_off: set[object] = set()
    over = closed = False
    for order, item in items:
        if not isinstance(item, Fault):
            over = over and not goes_on(item)
            closed = ends_well([(order, item)]) or (closed and not isinstance(item, Output))
            continue
        seen, event, says_nothing = fates[order], item.event, item.symptom in SAY_NOTHING
        kind = (
            item.symptom,
            event.form,
            event.name,
            re.sub(r"\S*[\d/]\S*", "", event.message[:40]) if says_nothing else "",
        )
        if item.symptom in failing and event.form in ("request", "uncaught"):  # a worker may die of it
            seen = seen._replace(fate="ended", fails_requests=True)
        elif over and event.form != "stop" and item.symptom not in ("interrupted", "oom_kill", "time_limit"):
            seen = seen._replace(fate="noise")
        elif item.weight != "fatal" and not is_sticky(item):
            if closed and (traits(item.symptom).echo or (says_nothing and event.form != "raised")):
                seen = seen._replace(fate="noise")  # ranks hang up on each other as a finished job exits
            elif kind in shrugged_off or (stopped and says_nothing and event.form != "request"):
                seen = seen._replace(fate="outlived")
        if seen.fate == "outlived" and item.weight == "error":
            shrugged_off.add(kind)
        over |= not seen.survived and _was_running(item)
        yield seen


def weigh(items: list[tuple[int, Item]]) -> list[Seen]:
    """The fate of each fault of one log, by what that log holds after it."""
    later, seen = _Later(), []
    first_work = next((order for order, item in items if isinstance(item, Output) and item.work > 1), items[-1][0])
    summed_up: set[str] = set()
    for order, item in reversed(items):
        event = item.event if isinstance(item, Fault) else item
        if isinstance(item, Fault):
            lines, work = later.of(item)
            outlived = item.event.emitter in summed_up or _is_outlived(item, later, lines, work)
            seen.append(
                Seen(item, order, "outlived" if outlived else _fate(item, lines, work, first_work < order), lines, work)
            )
            later.relaunched |= item.event.emitter in summed_up and item.event.form == "exit"
            if item.weight == "fatal" and not outlived:  # a footer after a crash clears nothing that came before it
                later = _Later()
        else:
            later.add(item)
            if isinstance(event, Event) and event.emitter in ("lsf", "htcondor") and event.status == 0:
                summed_up.add(event.emitter)
    return seen[::-1]


def _is_outlived(fault: Fault, later: _Later, lines: int, work: int) -> bool:
    event = fault.event
    if event.emitter in ("lsf", "record"):  # LSF may put its summary above the output
        return False
    is_a_childs = event.form == "exit" and event.emitter == "shell" and (event.status or 0) > 0
    if later.relaunched:
        return True
    if event.form == "stop":
        return work >= _WORK_AFTER_STOP or (work >= _WORK_AFTER_DEATH and (lines >= _LINES_AFTER_STOP or later.closing))
    if (fault.weight == "fatal" and not is_a_childs) or is_sticky(fault):
        return work >= _WORK_AFTER_DEATH
    if work >= _WORK_AFTER_ERROR or lines >= _LINES_AFTER_KNOWN:
        return True
    if event.form in ("raised", "request") or is_a_childs:
        return False
    if _is_known(fault):
        return later.closing and (event.emitter == "logger" or fault.weight == "warning" or later.fell_back)
    return bool(work) or later.closing or lines >= _LINES_AFTER_EXCEPTION


def _fate(fault: Fault, lines: int, work: int, had_worked: bool) -> Fate:
    """Of a fault that was not outlived. The less its form says, the nearer the end it must be."""
    weight, event = fault.weight, fault.event
    if weight == "clue" or fault.symptom == "interrupted":
        return "standing"
    if weight == "fatal":
        return "ended"
    if weight == "warning":  # the log breaks off at it. Python's warnings quote errors that were got over.
        is_startup = fault.phase == "startup" and not event.name
        is_news = event.emitter != "fallback" and (event.emitter != "python" or is_startup)
        is_misnamed = fault.level == "error" and not traits(fault.symptom).echo  # the catalogue has it as an error
        return (
            "ended"
            if is_news and lines < LINES_AFTER_LINE and not work and (is_misnamed or not had_worked)
            else "standing"
        )
    if _is_known(fault) and (event.form != "complaint" or not fault.is_read_by_its_words):
        return "ended"
    if event.form in ("raised", "request"):
        return "ended" if lines < _LINES_AFTER_EXCEPTION or (fault.frames and not work) else "standing"
    most = LINES_AFTER_LINE if had_worked else 2 * LINES_AFTER_LINE
    if event.form == "complaint" and not _is_known(fault):
        most = 0 if had_worked else 1
    return "ended" if lines < most else "standing"


def goes_on(item: Event | Output) -> bool:
    return item.work >= _WORK_AFTER_ERROR if isinstance(item, Output) else item.form == "launch"


def ends_well(items: list[tuple[int, Item]]) -> bool:
    for _, item in reversed(items):
        if isinstance(item, Event) and (item.form == "shutdown" or item.status == 0):
            return True
        if isinstance(item, Output) and (item.closing or item.work):
            return item.closing
    return False


def is_sticky(fault: Fault) -> bool:
    return bool(traits(fault.symptom).sticky) and not fault.is_read_by_its_words


def _is_known(fault: Fault) -> bool:
    return fault.symptom not in SAY_NOTHING or (fault.specificity == "exact" and not fault.event.name)


def _was_running(fault: Fault) -> bool:
    """Something outside ended a job that had outlived all its errors so far."""
    return fault.weight == "fatal" and fault.symptom in ("time_limit", "cancelled", "hangup", "interrupted")
