"""What a launch is asked to do, and what an observer may see of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from gpuwhy.record.write import Recorder


class RunningJob(NamedTuple):
    recorder: Recorder  # its folder, record, last_output; and write, note and update
    pids: Callable[[], list[int]]  # the job's living processes, the first one first
    say: Callable[[str], None]  # one message on standard error
    end: Callable[[float], None]  # SIGTERM to all of them, and SIGKILL after so many seconds


class Observer(Protocol):
    """Something that looks at the job now and then, in a thread of its own. Its faults never reach the job."""

    interval_seconds: float

    def variables(self, folder: str, given: Mapping[str, str]) -> Mapping[str, str]:
        """Variables to set for the job. It must leave the user's own settings in `given` alone."""

    def observe(self, job: RunningJob) -> None: ...


class Plan(NamedTuple):
    words: Sequence[str]
    variables: Mapping[str, str]
    gpus: int | None = None  # None leaves the choice of devices alone
    min_free_bytes: int | None = None
    wait_seconds: float = 0
    dump: bool = False
    record_parent: str | None = None
    observers: Sequence[Observer] = ()
    rerun: bool = False  # an experiment: not explained, not in the history, and its children end with it
    hook: bool = True
