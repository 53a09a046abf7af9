"""The shapes in a record's structured files. Field names are the JSON's, and are kept for ever."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gpuwhy.model.facts import Relation
from gpuwhy.model.findings import ReportWarning, Unchecked

FORMAT = 1


class Holding(NamedTuple):
    pid: int | None = None  # None for memory that no listed process accounts for
    name: str = ""
    used_bytes: int | None = None
    relation: Relation = "unknown"
    owner: str | None = None
    graphics: bool = False
    descendant: bool = False  # started by this launch; a sibling task is the job's, but no descendant
    role: str | None = None  # "ps" for a parameter server


class GpuUse(NamedTuple):
    gpu: int  # as nvidia-smi counts
    used_bytes: int | None = None
    holders: tuple[Holding, ...] = ()


class Card(NamedTuple):
    gpu: int
    uuid: str | None = None
    name: str | None = None
    pci_address: str | None = None
    capability: tuple[int, ...] | None = None
    total_bytes: int | None = None
    compute_mode: str | None = None
    mig: bool | None = None
    display: bool | None = None
    defect: str | None = None  # why it was unfit for a job before the launch
    lost: str | None = None  # why it stopped answering while the job ran


class Busy(NamedTuple):
    gpu: int
    seconds: float  # in all so far, so that a timeline that has lost lines still gives true means


class Sample(NamedTuple):
    """One line of the timeline. It holds until the next."""

    seconds: float  # since the launch
    gpus: tuple[GpuUse, ...] = ()
    ram_available_bytes: int | None = None
    cgroup_used_bytes: int | None = None
    shm_free_bytes: int | None = None
    busy: tuple[Busy, ...] = ()  # of the GPUs that the job has held


class Place(NamedTuple):
    """Where a task stands in a job of several."""

    launcher: str | None = None  # "slurm", "torchrun", "mpirun" or "kubernetes"
    launch: str | None = None  # the same for all tasks of one job, step and restart
    rank: int | None = None
    world_size: int | None = None
    restart: int = 0


class Host(NamedTuple):
    name: str | None = None
    wsl: bool = False
    container: bool = False
    ram_bytes: int | None = None
    cgroup_limit_bytes: int | None = None
    shm_bytes: int | None = None


class Record(NamedTuple):
    format: int = FORMAT
    gpuwhy: str | None = None  # the version that wrote it
    command: tuple[str, ...] = ()
    cwd: str | None = None
    uid: int | None = None
    pid: int | None = None  # of the job's first process
    gpuwhy_pid: int | None = None
    started: float | None = None  # seconds since the epoch
    seconds: float | None = None
    status: int | None = None  # negative for a signal; None while it runs, or if the record was cut off
    failed: bool = False  # also after a fatal GPU fault with status 0
    interrupted: bool = False  # by Ctrl-C, or because its reader went away
    host: Host = Host()
    task: Place = Place()
    variables: Mapping[str, str] = {}  # as the caller set them, allow-listed
    set_variables: Mapping[str, str] = {}  # set by gpuwhy to choose GPUs
    gpus_requested: int | None = None
    min_free_bytes: int | None = None
    driver: str | None = None
    driver_cuda: tuple[int, ...] | None = None
    nvml_error: int | None = None
    cards: tuple[Card, ...] = ()
    visible: tuple[int, ...] | None = None  # nvidia-smi's index of each GPU that the job saw, in the job's order
    before: tuple[GpuUse, ...] = ()
    after: tuple[GpuUse, ...] | None = None
    python: str | None = None
    python_version: str | None = None
    packages: Mapping[str, str] = {}
    libraries: tuple[str, ...] = ()  # the paths of the CUDA and framework libraries that the job loaded
    oom_kills: int | None = None  # in the job's control group, while it ran
    changed_files: tuple[str, ...] = ()  # under cwd, during a run that failed
    changes: tuple[str, ...] | None = None  # since this command last succeeded; None if it never has
    last_success: str | None = None  # that run's record
    warnings: tuple[ReportWarning, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    cut: str | None = None  # why part of the record could not be written


def to_json(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return {name: to_json(item) for name, item in value._asdict().items()}
    return [to_json(item) for item in value] if isinstance(value, tuple) else value
