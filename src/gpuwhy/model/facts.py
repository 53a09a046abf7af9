"""What was observed, with its source. `logs` and `host` make facts; `causes` judges them.

Facts from one file come in the order of that file. None always means "not known", never "none".
"""

from typing import Any, Literal, NamedTuple, NoReturn

from gpuwhy.model.collectives import Calls
from gpuwhy.model.event_types import Event, Form, Frame, Output, Process
from gpuwhy.model.findings import Action, Background, Evidence, ReportWarning, Step, Unchecked, Where
from gpuwhy.model.inspected import Inspection
from gpuwhy.model.symptoms import Symptom, traits
from gpuwhy.model.units import Version

# before: ahead of the launch. failure: as the job failed. now: measured as the report is made. pasted: not known.
Moment = Literal["before", "failure", "now", "pasted"]
Relation = Literal["job", "outside", "unknown"]
Phase = Literal["startup", "handle", "run"]
# fatal: it ends a process. error: it does, unless work goes on. warning: programs usually go on after it.
# clue: it only ever bears on another fault.
Level = Literal["fatal", "error", "warning", "clue"]
# exact: the words leave no doubt of the symptom. loose: they may mean something else.
# worded: no row knows them, but they are plain. guessed: they only suggest it.
Specificity = Literal["exact", "loose", "worded", "guessed"]
Vendor = Literal["nvidia", "amd", "apple"]
Shell = Literal["posix", "cmd", "powershell", "notebook"]
Support = Literal["shown", "supported", "hinted", "unknown", "contradicted"]


class Unknown(NamedTuple):
    """A value that could not be had."""

    reason: str  # completes "could not tell, because ..."

    def __bool__(self) -> NoReturn:  # `if not holders:` must never read as "nobody"
        raise TypeError(f"unknown used as a truth value: {self.reason}")


class Allocation(NamedTuple):
    """The figures in an out-of-memory message."""

    wanted_bytes: int | None = None
    total_bytes: int | None = None
    free_bytes: int | None = None
    tensor_bytes: int | None = None
    pool_bytes: int | None = None  # the framework's allocator, tensors included
    process_bytes: int | None = None  # all that the failing process holds
    by_pid: tuple[tuple[int, int], ...] = ()  # processes that the message lists
    cap_bytes: int | None = None  # the share of the card that the process allowed itself


class Collective(NamedTuple):
    """The call that a rank was waiting in."""

    sequence: int | None
    operation: str | None
    elements: int | None = None
    group: str | None = None


class Fault(NamedTuple):
    """What an event says went wrong. Whether it ended the job is for `diagnosis` to say."""

    symptom: Symptom
    event: Event
    source: Evidence  # the line of the event's message that says so
    level: Level = "error"
    specificity: Specificity = "exact"
    library: str | None = None  # who noticed: "cudnn", "nccl", "driver" ...
    framework: str | None = None  # whose message it is: "torch", "tensorflow", "vllm" ...
    phase: Phase | None = None
    subject: str | None = None  # what it names: a missing file, a symbol, a port
    rank: int | None = None
    local_rank: int | None = None
    host: str | None = None
    pid: int | None = None
    gpu: int | None = None
    kernel: str | None = None
    frames: tuple[Frame, ...] = ()  # outermost first
    allocation: Allocation | None = None
    collective: Collective | None = None
    blamed_rank: int | None = None  # the peer that the message itself names as late or lost
    words: str | None = None  # the clause by which the catalogue knew it
    says: str | None = None  # the message's meaning, and its cure, where the catalogue has them
    cure: str | None = None

    @property
    def is_read_by_its_words(self) -> bool:
        return self.specificity in ("worded", "guessed")

    @property
    def weight(self) -> Level:
        """The event's form decides. The catalogue may only say more of a line that has no firm form."""
        form = self.event.form
        if form == "aside":  # of all the calls that failed, only a sticky one cannot have been recovered from
            return "error" if self.event.emitter == "side log" and traits(self.symptom).sticky else "clue"
        if form in ("uncaught", "exit", "stop", "interrupt"):
            return "fatal"
        if form in ("raised", "request"):
            return "fatal" if self.level == "fatal" and form == "raised" else "error"
        if traits(self.symptom).sticky and self.level == "error":  # whatever it is called, no process recovers
            return "error"
        return "warning" if form == "warning" and self.level == "error" else self.level


def observed(symptom: Symptom, source: Evidence, form: Form, emitter: str, **details: Any) -> Fault:
    """A fault that was measured, and not read from a log."""
    return Fault(symptom, Event(form, source, emitter, message=source.text), source, **details)


class Device(NamedTuple):
    source: Evidence
    index: int | None  # type: ignore[assignment]  # as nvidia-smi counts
    name: str | None = None
    uuid: str | None = None
    capability: Version | None = None
    total_bytes: int | None = None
    used_bytes: int | None = None
    exclusive: bool | None = None  # its compute mode admits one process, or none
    mig: bool | None = None
    display: bool | None = None
    moment: Moment = "pasted"
    host: str | None = None
    is_free: bool | None = None  # sound, whole and idle: `gpuwhy run` would take it


class Holder(NamedTuple):
    """A process with memory on a GPU."""

    source: Evidence
    gpu: int  # as nvidia-smi counts
    pid: int | None  # None for memory that no listed process accounts for
    name: str
    used_bytes: int | None
    relation: Relation = "unknown"
    owner: str | None = None
    graphics: bool = False
    moment: Moment = "pasted"
    host: str | None = None
    survived: bool | None = None  # it still held the memory after the failing process had ended


class Reservation(NamedTuple):
    """A framework took a pool of memory at start."""

    source: Evidence
    framework: str
    gpu: int | None
    pool_bytes: int | None


class ChosenDevice(NamedTuple):
    """The job says which GPU it works on."""

    source: Evidence
    gpu: int  # as the job counts


class MemoryLine(NamedTuple):
    """The job noted how much room its GPU had."""

    source: Evidence
    free_bytes: int
    total_bytes: int | None
    is_own: bool  # it says that the job itself holds most


class LossPoint(NamedTuple):
    source: Evidence
    step: int | None  # as the job printed them
    counter: str | None  # in place of a step
    epoch: str | None
    process: Process


class SpoiltLoss(NamedTuple):
    """The training loss has not been finite from one line of a log to its end."""

    source: Evidence
    first: LossPoint
    last: LossPoint
    is_gradient_norm: bool  # and not the loss itself
    value: str  # "NaN", "infinite", or "non-finite" for first one and then the other
    before: float | None  # its last finite value


class SharedMemory(NamedTuple):
    source: Evidence
    total_bytes: int  # of /dev/shm


class Driver(NamedTuple):
    source: Evidence
    version: Version | None = None
    cuda: Version | None = None  # the newest that it supports


class Build(NamedTuple):
    """What a framework was built for."""

    source: Evidence
    framework: str  # "torch", "tensorflow", "paddle", "jax", "cupy", "onnxruntime" ...
    version: str | None = None
    cuda: Version | None = None  # empty for a build without CUDA
    cudnn: Version | None = None
    architectures: tuple[str, ...] = ()  # "sm_86", "compute_90"


class Package(NamedTuple):
    source: Evidence
    name: str  # lower case, with hyphens
    version: str


class Library(NamedTuple):
    """A part of CUDA that was loaded, or the toolkit that is installed."""

    source: Evidence
    name: str  # "cudnn", "cublas", "nccl", "cudart", "toolkit" ...
    version: Version | None = None
    path: str | None = None


class Platform(NamedTuple):
    source: Evidence
    system: Literal["linux", "windows", "macos", "wsl"] | None = None
    vendor: Vendor | None = None
    container: bool | None = None
    scheduler: Literal["slurm", "kubernetes"] | None = None
    python: str | None = None  # the job's interpreter


class Variable(NamedTuple):
    source: Evidence
    name: str
    value: str


class Sign(NamedTuple):
    """A line that only one program prints, or that is printed only in one sort of place."""

    source: Evidence
    name: str


class Settings(NamedTuple):
    """What a program printed of its own settings, spelt as flags."""

    source: Evidence
    words: tuple[str, ...]


class LooseFrames(NamedTuple):
    """Frames that no exception follows, as in a report that puts the message first."""

    source: Evidence
    frames: tuple[Frame, ...]


class Typed(NamedTuple):
    """A command as it stands in a log, with its quotes, `$NAME` and `~`."""

    words: tuple[str, ...]  # its variables first
    tail: str  # its redirections
    shell: Shell | None


class Command(NamedTuple):
    source: Evidence
    words: tuple[str, ...]
    variables: tuple[tuple[str, str], ...] = ()  # set for this command alone
    host: str | None = None
    typed: Typed | None = None
    is_whole: bool = True  # False if a part of it may be missing: it is then never offered


class Member(NamedTuple):
    """A rank is known to exist, or the job is known to have this many."""

    source: Evidence
    rank: int | None = None
    world_size: int | None = None
    host: str | None = None
    pid: int | None = None
    gpu: int | None = None
    is_worker: bool = False  # of a server, which unlike a rank is not given a GPU of its own
    port: int | None = None  # of a TensorFlow task on this machine


class Task(NamedTuple):
    """One launch that `gpuwhy run` recorded. Files under `folder` are its output and side logs."""

    source: Evidence
    folder: str
    words: tuple[str, ...]
    host: str | None = None
    rank: int | None = None  # among the scheduler's or launcher's tasks
    world_size: int | None = None
    pid: int | None = None
    status: int | None = None  # negative for a signal; None if the record was cut off, or the job still runs
    interrupted: bool = False  # by Ctrl-C
    gpus: tuple[int, ...] | None = None  # nvidia-smi's index of each GPU that it could see, in the job's order
    gpus_requested: int | None = None  # of `gpuwhy run`
    min_free_bytes: int | None = None


class Convolution(NamedTuple):
    """PyTorch's description of a convolution that cuDNN failed on."""

    source: Evidence
    data_type: str  # "FLOAT", "HALF", "BFLOAT16" or "DOUBLE"
    input_shape: tuple[int, ...]
    weight_shape: tuple[int, ...]
    padding: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int = 1
    channels_last: bool = False
    deterministic: bool = False
    allow_tf32: bool = True


class Assessment(NamedTuple):
    """An answer about one cause that a measurement or an experiment has settled.

    The ranker prefers it to what the logs alone say. One that is shown or supported makes the report `failed`.
    """

    cause: str
    support: Support
    summary: str  # for a contradicted cause: why it is ruled out
    evidence: tuple[Evidence, ...] = ()
    fix: tuple[Step, ...] = ()  # the cause's usual fix, if empty
    next_test: Step | None = None
    where: Where | None = None
    separate: bool = False  # a fault of its own, not a rival explanation of another
    action: Action | None = None


class Stack(NamedTuple):
    """Where a process of a silent job stood, in three samples running."""

    source: Evidence
    rank: int | None
    host: str | None
    frames: tuple[Frame, ...]  # outermost first; empty if they could not be read
    helper: bool = False  # a child of that rank
    ended_after_line: int | None = None  # of its task's output, if gpuwhy was to end the job at a stall


class Node(NamedTuple):
    """What one task of `gpuwhy check --record` found on its machine."""

    source: Evidence
    host: str
    rank: int | None
    world_size: int | None
    node_list: str | None  # of the whole check, as Slurm writes it
    checked: bool  # False if it never finished
    traits: tuple[tuple[str, str], ...] = ()  # what should be the same on every node
    interface: str | None = None  # the one that NCCL would choose
    no_interface: str | None = None  # why there is none
    contacts: tuple[tuple[str, str | None, str | None], ...] | None = None  # host, address, and the error if any
    problems: tuple[Assessment, ...] = ()
    warnings: tuple[ReportWarning, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()


class Look(NamedTuple):
    """What the hook saw inside one process of the job."""

    source: Evidence  # its file
    seen: Any  # a shape of census.py, bad_values.py, sizes.py or crashes.py


# Warnings, unchecked things and background go into the report as they are.
Fact = (
    Fault
    | Stack
    | Calls
    | Node
    | Look
    | Event
    | Output
    | Inspection
    | Device
    | Holder
    | Reservation
    | ChosenDevice
    | MemoryLine
    | SpoiltLoss
    | SharedMemory
    | Driver
    | Build
    | Package
    | Library
    | Platform
    | Variable
    | Command
    | Sign
    | Settings
    | LooseFrames
    | Member
    | Task
    | Convolution
    | Assessment
    | ReportWarning
    | Unchecked
    | Background
)
