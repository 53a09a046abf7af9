"""How a job ended, from the form and order of its events. docs/architecture.md gives the rules.

`explain`, `run` and `prove` all ask this module.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from gpuwhy.diagnosis.fates import LINES_AFTER_LINE, SAY_NOTHING, Item, Seen, ends_well, fates_in, is_sticky
from gpuwhy.diagnosis.launches import between, cuts, without_earlier_attempts
from gpuwhy.diagnosis.recorded_tasks import Owners, with_tasks
from gpuwhy.model.event_types import SCHEDULERS, Event, Output
from gpuwhy.model.facts import Fact, Fault, Stack, Task
from gpuwhy.model.findings import State
from gpuwhy.model.symptoms import traits


class Outcome(NamedTuple):
    """Of one launch, or of one reporter's part of a thread, with what every other input says."""

    state: State
    facts: list[Fact]
    faults: list[Seen]
    is_post: bool = False


def outcomes(facts: Sequence[Fact]) -> list[Outcome]:
    """The one to explain comes first: a thread's first failure, or a log's last launch."""
    owners = Owners(facts)
    facts = list(with_tasks(without_earlier_attempts(facts), owners))
    logs = _logs(facts)
    starts_of = {name: at for name, items in logs.items() if len(items) > 1 and (at := cuts(items))}
    if not starts_of:
        return [_outcome(facts, owners, logs)]
    if len(starts_of) > 1:  # the files of a folder cannot be matched up launch by launch
        return [_outcome(between(facts, {name: (at[-1][0], len(facts)) for name, at in starts_of.items()}), owners)]
    ((name, starts),) = starts_of.items()
    bounds = [0, *(order for order, _ in starts[-50:]), len(facts)]
    is_thread = any(is_post for _, is_post in starts)
    found = [
        _outcome(between(facts, {name: span}, alone=span[1] < len(facts) and not is_thread), owners)
        for span in pairwise(bounds)
    ]
    if is_thread:
        return sorted((each._replace(is_post=True) for each in found), key=lambda each: each.state != "failed")
    return found[::-1]


def _logs(facts: Sequence[Fact]) -> dict[str, list[tuple[int, Item]]]:
    logs: dict[str, list[tuple[int, Item]]] = defaultdict(list)
    for order, fact in enumerate(facts):
        if isinstance(fact, Item):
            logs[fact.source.source].append((order, fact))
    return logs


def _outcome(facts: list[Fact], owners: Owners, logs: dict[str, list[tuple[int, Item]]] | None = None) -> Outcome:
    logs = _logs(facts) if logs is None else logs
    faults = [seen for items in logs.values() for seen in fates_in(items)]
    faults = sorted(_in_their_job(faults, logs, owners, facts), key=lambda seen: seen.order)
    state: State = "unknown"
    if any(seen.fate == "ended" for seen in faults):
        state = "failed"
    elif any(seen.fault.symptom == "interrupted" and not seen.survived for seen in faults):
        state = "interrupted"
    elif any(ends_well(items) for items in logs.values()) and all(task.status == 0 for task in owners.tasks.values()):
        state = "finished"
    return Outcome(state, facts, faults)


def _in_their_job(
    faults: list[Seen], logs: dict[str, list[tuple[int, Item]]], owners: Owners, facts: list[Fact]
) -> Iterator[Seen]:
    """An exit status outranks what the logs say, and one file's work can show that another's error was outlived."""
    successes = [item for items in logs.values() for _, item in items if isinstance(item, Event) and item.status == 0]
    tracked = {os.path.dirname(os.path.dirname(each.source.source)) for each in successes if each.emitter == "wandb"}
    script_succeeded = any(each.emitter in SCHEDULERS for each in successes) and not any(
        seen.fate == "ended" and seen.fault.event.emitter in SCHEDULERS for seen in faults
    )
    working = {name for name, items in logs.items() if any(isinstance(it, Output) and it.work for _, it in items)}
    interrupted = any(seen.fault.symptom == "interrupted" and not seen.survived for seen in faults)
    lost_a_child = {
        owners.of(seen.fault.source.source)
        for seen in faults
        if seen.fate == "ended" and seen.fault.symptom == "child_failed"
    }
    killed_at = {
        os.path.dirname(each.source.source): each.ended_after_line for each in facts if isinstance(each, Stack)
    }
    for seen in faults:
        fault, name = seen.fault, seen.fault.source.source
        task, elsewhere = owners.of(name), len(working) > (name in working)
        if seen.survived or seen.fails_requests or fault.symptom in ("stalled", "interrupted"):
            pass  # people end a hang with Ctrl-C, and a server too
        elif (
            (task and task.interrupted)
            or (interrupted and _follows_an_interrupt(fault))
            or _follows_our_kill(fault, killed_at)
        ):
            seen = seen._replace(fate="noise")
        elif tracked and os.path.dirname(os.path.dirname(name)) in tracked:
            seen = seen._replace(fate="outlived")
        elif (task.status == 0 if task else script_succeeded) and not _outweighs_success(
            seen, task, task in lost_a_child
        ):
            seen = seen._replace(fate="outlived" if seen.fate == "ended" else seen.fate, work_after=1)
        elif elsewhere and fault.weight != "fatal" and (fault.weight == "warning" or fault.symptom in SAY_NOTHING):
            # Errors go to standard error, and the work that followed them often to another file.
            seen = seen if fault.frames else seen._replace(fate="standing", work_after=1)
        yield seen


def _follows_an_interrupt(fault: Fault) -> bool:
    return traits(fault.symptom).echo and fault.symptom != "collective_timeout" and fault.event.emitter != "wandb"


def _follows_our_kill(fault: Fault, killed_at: dict[str, int | None]) -> bool:
    """What a job raises as gpuwhy ends it, from a signal handler or for a dead worker, is not why it hung."""
    if not killed_at or fault.symptom == "collective_timeout":
        return False
    folder, name = os.path.split(fault.source.source)
    last_line = killed_at.get(folder) if name == "output.log" else None
    return last_line is not None and (fault.source.line or 0) > last_line


def _outweighs_success(seen: Seen, task: Task | None, lost_a_child: bool) -> bool:
    """A script's status 0 does not clear a child that died, nor a server's its engine. A program's own clears what it
    may have caught and printed."""
    fault = seen.fault
    if is_sticky(fault):
        return True
    if task is None or not re.match(r"python|pypy", os.path.basename(task.words[0] if task.words else "")):
        at_the_end = seen.lines_after < LINES_AFTER_LINE and not seen.work_after
        return fault.weight == "fatal" or (at_the_end and (bool(fault.frames) or fault.symptom not in SAY_NOTHING))
    if traits(fault.symptom).echo or fault.symptom in SAY_NOTHING or fault.weight == "warning":
        return False
    if fault.frames and fault.frames[0].function == "_bootstrap":  # a child of multiprocessing died of it
        return True
    return lost_a_child or (fault.weight == "fatal" and fault.symptom not in ("gpu_oom", "unknown_gpu_error"))
