"""What `explain --jobs` finds: many jobs, what their failures have in common, and what each cause has cost."""

from typing import Literal, NamedTuple

from gpuwhy.model.findings import Report, Step

FEWEST_FAILURES = 3  # of which anything is said to be common

Pairs = tuple[tuple[str, str], ...]
About = Literal["node", "gpu", "time", "version", "setting"]
Scheduler = Literal["slurm", "pbs", "lsf", "htcondor"]


class Labels(NamedTuple):
    """Who ran a job, where, when and with what. None and empty mean not known."""

    id: str | None = None  # the scheduler's; an array's task is `123_4`, and HTCondor's `123.4`
    scheduler: Scheduler | None = None
    user: str | None = None
    name: str | None = None
    nodes: tuple[str, ...] = ()
    cards: tuple[str, ...] = ()  # UUIDs, or else indices on its one node
    gpus: int | None = None
    started: float | None = None  # seconds since the epoch
    seconds: float | None = None
    sweep: str | None = None  # the same for jobs that differ only in their settings
    versions: Pairs = ()
    settings: Pairs = ()

    @property
    def array(self) -> str | None:
        """The id that it shares with the other tasks of its array."""
        whole, *task = (self.id or "").replace(".", "_").split("_")
        return whole if task else None

    def filled_from(self, other: "Labels") -> "Labels":
        known = Labels._make(its if mine is None or mine == () else mine for mine, its in zip(self, other, strict=True))
        if not (self.versions or self.settings):
            return known
        versions, settings = dict(other.versions + self.versions), dict(other.settings + self.settings)
        return known._replace(versions=tuple(versions.items()), settings=tuple(settings.items()))


class Job(NamedTuple):
    name: str  # its id, or else what its files are called
    input: str  # its first log or folder; for a job with neither, the accounting that lists it
    labels: Labels
    report: Report
    error_kind: str = ""  # its error without the figures and names that differ from job to job
    machine_cause: str | None = None  # the fault of a GPU or a driver that can fail a job in this way

    @property
    def cause(self) -> str | None:
        return self.report.findings[0].cause if self.report.findings else None

    @property
    def gpu_hours(self) -> float | None:
        """A job that does not say how many GPUs it had counts as having one."""
        seconds, gpus = self.labels.seconds, self.labels.gpus
        return None if seconds is None else seconds * (1 if gpus is None else gpus) / 3600


class Pattern(NamedTuple):
    """Something that failed jobs share more often than chance would have it."""

    about: About
    subject: str  # "gpu017", "torch 2.5.1", "batch_size=256"
    summary: str  # with the counts
    basis: str  # whose jobs they were, and the chance of it
    step: Step
    node: str | None
    jobs: tuple[int, ...]  # the failed ones, by their place in the survey


class Loss(NamedTuple):
    """The jobs that failed of one cause, or of one ordinary error."""

    cause: str | None
    title: str
    jobs: tuple[int, ...]
    gpu_hours: float | None


class Survey(NamedTuple):
    jobs: list[Job]
    patterns: list[Pattern]
    losses: list[Loss]  # the costliest first
    notes: list[str]
    next_step: Step | None = None  # to get what the folders lack
