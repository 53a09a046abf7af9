"""What happened in a log, as its grammar shows it. An event holds no opinion of what its words mean."""

from typing import Literal, NamedTuple

from gpuwhy.model.findings import Evidence
from gpuwhy.model.symptoms import Symptom

Form = Literal[
    "launch",  # a program starts
    "post",  # another person's part of a thread starts
    "uncaught",  # an error that ends its process: an exception that reached the top, a panic, a failed check
    "raised",  # an exception that something may have caught
    "request",  # a server failed one request
    "unserved",  # a count of requests that failed on the GPU; its source is the first line that tells of them
    "error",  # a line that calls itself an error
    "complaint",  # a line that only sounds like one
    "warning",
    "aside",  # an error that ends no process: in a finaliser, a logger, or a library's own log of failed calls
    "interrupt",  # Ctrl-C, or a debugger's quit
    "shutdown",  # a program says that it is closing in good order
    "exit",  # a process's status or fatal signal
    "stop",  # a scheduler ended the job
]
SCHEDULERS = ("slurm", "lsf", "pbs", "htcondor", "kubernetes")  # as emitters


class Frame(NamedTuple):
    file: str
    line: int | None
    function: str


class Process(NamedTuple):
    """Whom an event is about."""

    stream: str = ""  # the same for all lines of one process, where a label tells processes apart
    rank: int | None = None
    local_rank: int | None = None
    host: str | None = None
    pid: int | None = None
    gpu: int | None = None


class Unserved(NamedTuple):
    """How often a server failed requests with one symptom. Times are as the log writes them."""

    symptom: Symptom
    times: int
    first: Evidence
    last: Evidence
    first_time: str | None
    last_time: str | None
    is_exact: bool  # or else there may have been more
    is_total: bool = False  # of a long log, those that are counted one by one included


class Event(NamedTuple):
    form: Form
    source: Evidence
    emitter: str  # what wrote it: "python", "rust", "log", "shell", "launcher", "slurm", "wandb", "record" ...
    process: Process = Process()
    name: str = ""  # an exception's class
    message: str = ""
    frames: tuple[Frame, ...] = ()  # outermost first
    status: int | None = None  # negative for a signal
    chained: bool = False  # raised while the exception before it was handled
    unserved: Unserved | None = None


class Output(NamedTuple):
    """A process's ordinary lines between two events. Backtraces, tables and wrappers' footers are not counted."""

    source: Evidence  # the last of them
    stream: str
    lines: int
    work: int  # points for the lines that show a job at work
    measured: bool = False  # a loss was computed, where "Epoch 1/10" is printed before any work
    closing: bool = False  # it ends by saying that it is done
