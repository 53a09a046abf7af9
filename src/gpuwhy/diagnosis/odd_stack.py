"""Groups the ranks' equal stacks, and picks the rank that stands elsewhere."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence

from gpuwhy.diagnosis.incident import user_frame
from gpuwhy.diagnosis.odd_call import Odd, show_ranks, split, were
from gpuwhy.knowledge.stack_activities import BACKWARD, COLLECTIVES
from gpuwhy.model.event_types import Frame
from gpuwhy.model.facts import Stack, Support
from gpuwhy.model.findings import Table

_MEETING = ("init_process_group", "_create_c10d_store", "_store_based_barrier")
_MOST_ROWS = 12
_MOST_PLACES = 4


def of_ranks(stacks: Iterable[Stack]) -> dict[int, Stack]:
    return {stack.rank: stack for stack in stacks if stack.rank is not None and stack.frames and not stack.helper}


def in_collective(stack: Stack) -> bool:
    return any(re.search(COLLECTIVES, frame.file) for frame in stack.frames[-4:])


def _may_wait_for_others(stack: Stack) -> bool:
    """DDP waits for its all-reduce inside the backward pass."""
    return in_collective(stack) or bool(re.search(BACKWARD, f"{stack.frames[-1].file}:{stack.frames[-1].function}"))


def is_meeting(frames: Sequence[Frame]) -> bool:
    return any(frame.function in _MEETING for frame in frames)


def odd_stack(stacks: Mapping[int, Stack]) -> Odd | None:
    groups = split({rank: _position(stack) for rank, stack in stacks.items()})
    if len(groups) < 2:
        return None
    outside = [group for group in groups if not _may_wait_for_others(stacks[group[0]])]
    # NCCL's calls return at once, so its ranks wait at any line that needs a result: then only the numbers tell.
    telling = 0 < 2 * sum(map(len, outside)) <= len(stacks)
    odd = outside[-1] if telling else groups[-1]
    usual = next(group for group in groups if group is not odd and not (telling and group in outside))
    alone = len(outside) == 1 if telling else len(groups[-2]) > len(odd)
    theirs, others = stacks[odd[0]], stacks[usual[0]]
    apart = outside[::-1][:_MOST_PLACES] if telling else [odd]
    places = " and ".join(f"{were(group)} {show_place(stacks[group[0]].frames)}" for group in apart)
    summary = f"{places}, while {were(usual)} {show_place(others.frames)}"
    evidence = (theirs.source, others.source)
    if not alone and not telling:
        return Odd((), "supported", summary, evidence)
    support: Support = "shown" if alone and in_collective(others) else "supported"
    return Odd(tuple(rank for group in apart for rank in group), support, summary, evidence, theirs.frames)


def _position(stack: Stack) -> tuple[tuple[str, int | None], ...]:
    """Machines may install the same code in different folders."""
    return tuple((os.path.basename(frame.file), frame.line) for frame in stack.frames)


def show_place(frames: Sequence[Frame]) -> str:
    """`in all_reduce at train.py:12`: the user's own line, and the library's call that it is in."""
    own = user_frame(frames) or frames[-1]
    inner = frames[-1].function
    return f"{'' if inner.startswith('<') else f'in {inner} '}at {os.path.basename(own.file)}:{own.line}"


def stack_table(stacks: Sequence[Stack]) -> Table:
    """The rarest stack first. Children are shown for that one's ranks alone: the others' are idle."""
    ranks = of_ranks(stacks)
    groups = split({rank: _position(stack) for rank, stack in ranks.items()})[::-1]
    rows = [(show_ranks(group), show_calls(ranks[group[0]].frames)) for group in groups[:_MOST_ROWS]]
    rows += [
        ("the job", show_calls(stack.frames))
        for stack in stacks
        if stack.rank is None and stack.frames and not stack.helper
    ]
    children = [each for each in stacks if each.helper and each.frames and (not groups or each.rank in groups[0])]
    for group in split(dict(enumerate(map(_position, children))))[::-1][:3]:
        first = children[group[0]]
        parent = "the job" if first.rank is None else f"rank {first.rank}"
        rows.append(
            (f"{len(group)} {'child' if len(group) == 1 else 'children'} of {parent}", show_calls(first.frames))
        )
    return Table("stacks", ("", ""), tuple(rows))


def show_calls(stack: Sequence[Frame]) -> str:
    """The innermost call, and the user's own calls around it."""
    own = [frame for frame in stack[:-1] if user_frame([frame])]
    frames = [stack[-1], *own[:-4:-1]]
    return " < ".join(f"{frame.function} ({os.path.basename(frame.file)}:{frame.line})" for frame in frames)
