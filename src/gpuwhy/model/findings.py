"""The report that every command gives. Its JSON shape and ids are public, and only ever grow."""

from typing import Any, Literal, NamedTuple

SCHEMA = 1
CUT_RECORD = "part of the record"  # as what is unchecked, when the disk would not take it

Confidence = Literal["certain", "likely", "possible"]
State = Literal["failed", "finished", "interrupted", "unknown"]
Action = Literal["fix", "retry", "exclude_node"]
MemoryKind = Literal[
    "activations", "weights", "optimizer", "cache", "growth", "kept_graph", "one_tensor", "fragmentation"
]
ShareKind = Literal[
    "weights", "gradients", "optimizer", "activations", "cache", "growth", "kept_graph", "kept", "other"
]


class Evidence(NamedTuple):
    """A quotation from the input, or a measurement."""

    source: str  # the path as given, or what was measured ("NVML")
    line: int | None  # as `grep -n` counts; None for a measurement or a binary file
    text: str


class Step(NamedTuple):
    """Something to do. The command is safe to paste."""

    text: str
    command: str | None = None


class Where(NamedTuple):
    host: str | None = None
    rank: int | None = None  # the one that failed first, or was missing
    gpu: int | None = None  # as the job counts
    gpu_uuid: str | None = None
    kernel: str | None = None
    file: str | None = None  # the innermost frame of the user's own code
    line: int | None = None
    gpu_index: int | None = None  # the same GPU, as nvidia-smi counts
    module: str | None = None  # its name in the model
    step: int | None = None

    def updated(self, other: "Where | None") -> "Where":
        """With the fields that `other` knows."""
        return Where(*(mine if its is None else its for mine, its in zip(self, other or self, strict=True)))  # type: ignore[arg-type]


class Share(NamedTuple):
    """A part of the memory that the failing process had allocated."""

    kind: ShareKind
    bytes: int
    name: str | None = None  # a variable, or for activations a module
    file: str | None = None
    line: int | None = None


class Finding(NamedTuple):
    cause: str
    confidence: Confidence
    summary: str
    where: Where
    evidence: tuple[Evidence, ...]
    fix: tuple[Step, ...]
    next_test: Step | None
    action: Action = "fix"  # what a scheduler should do with the job
    kind: MemoryKind | None = None  # for memory.exhausted, what filled the card


class ReportWarning(NamedTuple):
    """A mistake, a waste of the GPU or an alarming message, that did not cause this failure."""

    id: str
    summary: str
    evidence: tuple[Evidence, ...] = ()
    where: Where = Where()
    fix: tuple[Step, ...] = ()


class RuledOut(NamedTuple):
    cause: str
    why: str


class Unchecked(NamedTuple):
    what: str
    why: str


class Experiment(NamedTuple):
    """One change that `prove` tried."""

    change: str
    runs: int
    outcome: str
    showed: str


class Table(NamedTuple):
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


class MemorySeries(NamedTuple):
    """What one process held on one GPU over time."""

    gpu: int
    total_bytes: int | None
    pid: int | None  # None for memory that no listed process accounts for
    name: str
    relation: Literal["job", "outside", "unknown"]
    points: tuple[tuple[float, int], ...]  # seconds since launch, bytes
    owner: str | None = None
    host: str | None = None


class ActivitySeries(NamedTuple):
    """How busy one GPU was over time, with anyone's work."""

    gpu: int
    points: tuple[tuple[float, float], ...]  # seconds since launch, and those in which it had been busy by then
    host: str | None = None


class RankState(NamedTuple):
    rank: int
    host: str | None
    state: Literal["first", "failed", "victim", "missing", "quiet"]


class Source(NamedTuple):
    """An input, from which a shared report learns the names to hide."""

    name: str
    kept: bytes | None = None  # its text, if it is no file that can be read again

    def __repr__(self) -> str:
        return f"Source({self.name!r})"


class Background(NamedTuple):
    """What a page for people shows beside the verdict. It is not part of the JSON."""

    command: str | None = None
    environment: tuple[tuple[str, str], ...] = ()  # label, value
    tables: tuple[Table, ...] = ()
    notes: tuple[str, ...] = ()  # one line each: "511 ranks then lost their peer"
    memory: tuple[MemorySeries, ...] = ()
    failed_after_seconds: float | None = None
    ranks: tuple[RankState, ...] = ()
    error: Evidence | None = None  # the line of the fault that ended the job
    needs_restart: bool = False  # the error is sticky: the process cannot use the GPU again
    activity: tuple[ActivitySeries, ...] = ()
    sources: tuple[Source, ...] = ()


class Report(NamedTuple):
    """Read its fields by name: later releases add more."""

    failed: bool
    findings: tuple[Finding, ...] = ()
    warnings: tuple[ReportWarning, ...] = ()
    ruled_out: tuple[RuledOut, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    experiments: tuple[Experiment, ...] | None = None  # only from `prove`
    working_command: str | None = None  # only from `prove`
    background: Background = Background()
    ending: State = "unknown"  # of a job that did not fail; read `outcome`
    memory: tuple[Share, ...] | None = None  # largest first; only if it was measured inside the job

    @property
    def schema(self) -> int:
        return SCHEMA

    @property
    def outcome(self) -> State:
        """`unknown` is a log that was cut off, or a job that still runs."""
        return "failed" if self.failed else self.ending

    @property
    def error(self) -> Evidence | None:
        """The line that ended the job."""
        return self.background.error

    def to_dict(self) -> dict[str, Any]:
        """The report as `--format json` prints it."""
        fields = ["schema", "failed", "outcome", "error", "findings", "warnings", "ruled_out", "unchecked"]
        if self.memory is not None:
            fields.append("memory")
        if self.experiments is not None:
            fields += ["experiments", "working_command"]
        return {name: _plain(getattr(self, name)) for name in fields}


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return {name: _plain(item) for name, item in value._asdict().items()}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value
