"""Dumps of PyTorch's flight recorder: the collectives that one rank last called."""

import contextlib
import functools
import math
import os
import pickletools
import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from gpuwhy.logs.names import rank_of_file
from gpuwhy.model.collectives import DEFAULT_GROUP, RECORDER, Call, Calls, Count, Group, State
from gpuwhy.model.event_types import Frame
from gpuwhy.model.facts import Fact, observed
from gpuwhy.model.findings import Evidence
from gpuwhy.model.units import MIB
from gpuwhy.record.file_names import FLIGHT_BACKENDS, FLIGHT_FOLDER

LARGEST_BYTES = 64 * MIB
_FINISHED_KEPT = 32  # of each queue
_WITH_FRAMES = 3  # on either side of where a queue stands
_RETIRE_WHAT_TIMES_OUT = ("nccl", "xccl")
_MESSAGE = re.compile(r"(send|recv)(?: \d{1,6}(?:->|<-)(\d{1,6})?|$)")
_FRESH_SECONDS = 2
_MOST_FRAMES = 60
_VALUES = re.compile(r"BININT[12]?|LONG1|BINFLOAT|(?:SHORT_)?BIN(?:UNICODE|BYTES)")
_IN_A_RECORD = rf"(?:^|[/\\]){FLIGHT_FOLDER}[/\\](?:{'|'.join(FLIGHT_BACKENDS)})_rank_\d+$"
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}


class Refused(ValueError):
    """Its message completes "it is ..."."""


def is_dump(head: bytes) -> bool:
    return bool(re.match(rb"\x80[\x02-\x05]", head)) and bool(re.search(rb"pg_config|pg_status|seq_id", head))


def read_dump(name: str, read: Callable[[int], bytes]) -> list[Fact]:
    data = read(LARGEST_BYTES + 1)
    if len(data) > LARGEST_BYTES:
        raise Refused("a flight recorder's dump of over 64 MiB")
    numbered = re.search(r"(?<!\d)(\d{1,6})(?:\.\w+)?$", name)
    rank = int(numbered[1]) if (rank_named := rank_of_file(name)) is None and numbered else rank_named
    if rank is None:
        raise Refused("a flight recorder's dump whose name does not end in its rank")
    history = history_in(name, rank, data)
    with contextlib.suppress(OSError):  # a copy of the file is only ever later
        age = os.path.getmtime(name) - max((call.made_at_ns for call in history.calls), default=0) / 1e9
        history = history._replace(is_fresh=abs(age) < _FRESH_SECONDS)
    # A dump may have been asked for while all was well. A record says for itself whether its job stalled.
    if history.waiting and not re.search(_IN_A_RECORD, name):
        return [history, observed("collective_timeout", history.source, "complaint", RECORDER, rank=rank)]
    return [history]


def history_in(name: str, rank: int, data: bytes) -> Calls:
    try:
        return _history(name, rank, unpickle(data))
    except Refused:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        raise Refused("a flight recorder's dump that is cut off or damaged") from None


def unpickle(data: bytes) -> Any:
    """Plain data, with tuples as lists. It has no way to name a class or call a function.

    pickle's own Unpickler, even with every class refused, can be made to take all memory or overflow the C stack.
    """
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def take(count: int | None) -> list[Any]:
        start = marks.pop() if count is None else len(stack) - count
        taken, stack[start:] = stack[start:], []
        return taken

    values = {opcode.name for opcode in pickletools.opcodes if _VALUES.fullmatch(opcode.name)}
    argument: Any
    for opcode, argument, _ in pickletools.genops(data):
        name = opcode.name
        if name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif name in values:
            stack.append(argument)
        elif name == "MARK":
            marks.append(len(stack))
        elif name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name in ("EMPTY_LIST", "EMPTY_TUPLE", "EMPTY_DICT"):
            stack.append({} if name == "EMPTY_DICT" else [])
        elif name in ("APPEND", "APPENDS"):
            items = take(1 if name == "APPEND" else None)
            stack[-1].extend(items)
        elif name in ("SETITEM", "SETITEMS"):
            items = take(2 if name == "SETITEM" else None)
            stack[-1].update(zip(items[::2], items[1::2], strict=True))
        elif name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name.startswith("TUPLE"):
            stack.append(take(int(name[5:]) if name[5:] else None))
        elif name not in ("PROTO", "FRAME", "STOP"):
            raise Refused(f"a pickle that holds more than plain data ({name}), so it was not loaded")
    return stack.pop()


def _history(name: str, rank: int, dump: dict[str, Any]) -> Calls:
    groups = {_text(name): _members(config.get("ranks", "")) for name, config in dump.get("pg_config", {}).items()}
    entries = dump.get("entries", [])
    calls = [_call(entry, groups) for entry in entries]
    counts = _counts(dump, list(groups), calls)
    kept = _settled(calls, entries, counts)
    waiting = next((call for call in kept if not call.done), None)
    if call := waiting or next(reversed(kept), None):
        state = f"{'was in' if waiting else 'had finished'} {call.show()} of group {call.group.name}"
    else:
        state = "was in no collective"
    timed_out = any(entry.get("retired") and not call.done for entry, call in zip(entries, calls, strict=True))
    return Calls(Evidence(name, None, f"rank {rank} {state}"), rank, kept, groups, counts, timed_out)


def _members(listed: object) -> Sequence[int]:
    if isinstance(listed, list):
        return tuple(map(_number, listed))
    if not isinstance(listed, str):
        raise TypeError("not a list of ranks")
    return _parse_members(listed)


@functools.lru_cache(maxsize=64)  # every dump lists the whole job
def _parse_members(listed: str) -> Sequence[int]:
    """As a range where it is one, or memory would grow with the square of the number of ranks."""
    ranks = tuple(map(int, re.findall(r"\d{1,6}", listed)))
    evenly = range(ranks[0], ranks[-1] + 1, max(ranks[1] - ranks[0], 1)) if len(ranks) > 1 else ranks
    return evenly if len(evenly) == len(ranks) and tuple(evenly) == ranks else ranks


def _call(entry: dict[str, Any], groups: Mapping[str, Sequence[int]]) -> Call:
    backend, _, operation = _text(entry["profiling_name"]).partition(":")
    name = _text(entry["process_group"][0]) if "process_group" in entry else str(_number(entry["pg_id"]))
    members, peer = groups.get(name, ()), None
    if message := _MESSAGE.match(operation):
        operation, place = message[1], None if message[2] is None else int(message[2])  # counted within the group
        if place is not None and (place < len(members) or name == DEFAULT_GROUP):
            peer = members[place] if place < len(members) else place
    is_message = bool(message or entry.get("is_p2p"))
    sequence = entry.get("collective_seq_id", entry.get("seq_id"))
    shapes = entry.get("input_sizes", [])[:1]
    return Call(
        Group(backend, name, members[0] if members else None),
        _number(entry.get("p2p_seq_id", sequence) if is_message else sequence),
        operation,
        _state(backend, entry),
        is_message,
        peer,
        math.prod(map(_number, shapes[0][:16])) if shapes else None,
        _text(entry["input_dtypes"][0]) if entry.get("input_dtypes") else None,
        _number(entry.get("time_created_ns", 0)),
    )


def _state(backend: str, entry: dict[str, Any]) -> State:
    """The legacy NCCL backend retires an entry that has timed out. The others may never update its state."""
    if entry.get("state") == "completed" or (backend not in _RETIRE_WHAT_TIMES_OUT and entry.get("retired")):
        return "done"
    return "started" if entry.get("state") == "started" else "scheduled"


def _counts(dump: dict[str, Any], names: list[str], calls: list[Call]) -> dict[str, Count]:
    """All that is left of the calls that a dump omits. They are filed under each process's own id for a group."""
    statuses, entries = dump.get("pg_status", {}), dump.get("entries", [])
    named = {str(entry.get("pg_id")): call.group.name for entry, call in zip(entries, calls, strict=True)}
    if len(names) == len(statuses) and all(map(str.isdecimal, [*names, *statuses])):
        # Both the ids and the names count up as groups are made.
        in_order = dict(zip(sorted(statuses, key=int), sorted(names, key=int), strict=True))
        named = in_order if named.items() <= in_order.items() else named
    counts = {
        name: Count(int(statuses[own]["last_enqueued_collective"]), int(statuses[own]["last_completed_collective"]))
        for own, name in named.items()
        if own in statuses
    }
    # A group that also sends counts whichever came last, and nccl2 counts in another way altogether.
    latest = {call.group.name: (call, entry) for entry, call in zip(entries, calls, strict=True)}
    for name, (call, entry) in latest.items():
        if name in counts and (entry.get("p2p_seq_id") or call.is_message or counts[name].called != call.sequence):
            del counts[name]
    return counts


def _settled(calls: list[Call], entries: list[dict[str, Any]], counts: Mapping[str, Count]) -> tuple[Call, ...]:
    """Every unfinished call, and the latest finished ones, each with its true state.

    The parts of a coalesced call are never marked as finished: only the entry that closes it is. A dump of
    unfinished calls alone therefore keeps the parts, and drops that entry.
    """
    parts = Counter((call.group, call.sequence) for call in calls if call.is_message)
    batching = {group for (group, _), count in parts.items() if count > 1 and group.backend == "nccl"}
    closed: dict[tuple[Group, bool, int], State] = {}
    finished: Counter[Hashable] = Counter()
    kept = []
    for call, entry in zip(reversed(calls), reversed(entries), strict=True):
        whole = call.group, call.is_message, call.sequence
        if call.is_message and call.operation == "coalesced":
            closed[whole] = call.state
            continue
        if call.is_message:
            state = closed.get(whole, "done" if call.group in batching and not entry.get("retired") else call.state)
        elif whole in closed:
            continue
        else:
            count = counts.get(call.group.name) if call.group.backend == "nccl" and not entry.get("retired") else None
            state = closed[whole] = "done" if count and call.sequence <= count.finished else call.state
        state = "done" if finished[call.queue] else state  # each queue ends its calls in order
        finished[call.queue] += state == "done"
        if finished[call.queue] <= _FINISHED_KEPT:
            kept.append((call._replace(state=state), entry, finished[call.queue]))
    waiting: Counter[Hashable] = Counter()
    settled = []
    for call, entry, finished_since in reversed(kept):
        waiting[call.queue] += not call.done
        is_near_the_wait = max(finished_since, waiting[call.queue]) <= _WITH_FRAMES
        settled.append(call._replace(frames=_frames(entry)) if is_near_the_wait else call)
    return tuple(settled)


def _frames(entry: dict[str, Any]) -> tuple[Frame, ...]:
    frames = entry.get("frames", [])[:_MOST_FRAMES]
    return tuple(Frame(_text(each["filename"]), _number(each["line"]), _text(each["name"])) for each in frames[::-1])


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("not text")
    return value[:1000]


def _number(value: object) -> int:
    if not isinstance(value, int) or abs(value) >= 1 << 63:
        raise TypeError("not a number")
    return value
