"""What a running job and its GPUs were seen to do over a stretch of time. Shares and `busy` are from 0 to 1."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from gpuwhy.model.event_types import Frame

CallStack = tuple[Frame, ...]  # one sample of one thread, outermost first


class Slowdown(NamedTuple):
    reason: Literal["heat", "power brake", "hardware"]
    clock_mhz: int
    top_clock_mhz: int
    celsius: int | None


class NarrowLink(NamedTuple):
    lanes: int
    generation: int
    bytes_a_second: int  # in its busier direction


class Load(NamedTuple):
    """What NVML says of one GPU's last moments. Only a close look has more than `busy`."""

    gpu: int  # as nvidia-smi counts
    busy: float  # the share of the time in which some kernel ran
    is_close: bool = False
    by_pid: Mapping[int, float] | None = None
    slowdown: Slowdown | None = None
    link: NarrowLink | None = None


class Reading(NamedTuple):
    """A load, with whose it is."""

    time: float  # monotonic
    load: Load
    pids: tuple[int, ...]  # those of the watched processes that hold this GPU; empty if only other tasks do
    own: float | None = None  # the job's share of a GPU that others hold too
    neighbours: Mapping[str, float] = {}  # by name


class CpuUse(NamedTuple):
    """In cores."""

    computing: float = 0
    queued: float = 0  # its main thread was ready to run, and had no core
    has_read_or_written: bool = False  # its main thread, be it one byte

    @property
    def wanted(self) -> float:
        return self.computing + self.queued


class Profile(NamedTuple):
    """One process that drives a GPU, or should."""

    pid: int
    rank: int | None = None
    threads: tuple[tuple[CallStack, ...], ...] = ()  # the main one first; each one's samples in order of time
    unreadable: str | None = None  # why there are none
    cpu: CpuUse = CpuUse()
    workers: tuple[CpuUse, ...] = ()  # its data loaders' processes
    worker_calls: tuple[CallStack, ...] = ()  # of one of them


class Stretch(NamedTuple):
    seconds: float
    readings: tuple[Reading, ...]
    profiles: tuple[Profile, ...]
    source: Mapping[Frame, str]  # the text of the user's own lines
    cores_used: float  # by the whole job
    cores_allowed: float
    io_bytes: int = 0
    steps_printed: int = 0  # in how many looks at the output there was a new step
    kept_from_training: frozenset[Frame] = frozenset()  # own lines that run without gradients
