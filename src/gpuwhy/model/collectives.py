"""The collectives, sends and receives that a rank's flight recorder kept."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Literal, NamedTuple

from gpuwhy.model.event_types import Frame
from gpuwhy.model.findings import Evidence

RECORDER = "flight recorder"  # the emitter of the fault that an unfinished call stands for
DEFAULT_GROUP = "0"
# A call is only ever seen to have started where NCCL's calls are timed.
State = Literal["scheduled", "started", "done"]


class Group(NamedTuple):
    backend: str
    name: str  # the same on all its ranks, unlike its id
    first_member: int | None  # the halves of a split group may share a name


class Call(NamedTuple):
    group: Group
    sequence: int  # a group counts its collectives alike on every rank, and its messages on each rank apart
    operation: str
    state: State
    is_message: bool = False  # a send or a receive
    peer: int | None = None  # of a message, as the whole job counts
    elements: int | None = None
    data_type: str | None = None
    made_at_ns: int = 0  # by its own rank's clock
    frames: tuple[Frame, ...] = ()

    @property
    def done(self) -> bool:
        return self.state == "done"

    @property
    def queue(self) -> Hashable:
        """Calls of one queue end in the order in which they were made."""
        return (self.group, self.operation, self.peer) if self.is_message else self.group

    def show(self) -> str:
        if not self.is_message:
            return f"{self.operation} number {self.sequence}"
        peer = "" if self.peer is None else f" {'to' if self.operation == 'send' else 'from'} rank {self.peer}"
        return f"a {self.operation}{peer}"


class Count(NamedTuple):
    """The numbers of the last collective that a rank called in a group, and of the last that it finished."""

    called: int
    finished: int


class Calls(NamedTuple):
    """One dump. It may hold unfinished calls alone, and a full recorder drops its oldest."""

    source: Evidence
    rank: int
    calls: tuple[Call, ...]  # in the order in which they were made
    members: Mapping[str, Sequence[int]]  # by the group's name; Gloo may list none
    counts: Mapping[str, Count]  # by the group's name
    timed_out: bool = False
    is_fresh: bool = False  # its file was written within moments of its last call

    @property
    def waiting(self) -> bool:
        return not all(call.done for call in self.calls)

    @property
    def world_size(self) -> int:
        """0 if the dump does not say."""
        return max(map(len, self.members.values()), default=0)
