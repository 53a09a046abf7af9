"""What the name of a file says: whether it is a job's log, and of which job."""

import re
from collections.abc import Container
from typing import NamedTuple

from gpuwhy.model.survey import Scheduler

_STREAMS = r"(?:std)?(?:out(?:puts?)?|err(?:ors?)?)|logs?"
_STREAM_WORD = re.compile(rf"(?i)(?:^|[-_.])(?:{_STREAMS})(?=[-_.]|$)")
_LOG = re.compile(r"(?i)\.(?:(?:std)?(?:out|err)|output|error|log|[oe])$|^std(?:out|err)|\.(?:out|err|log)[-_.]\d{3}")
_RANK = re.compile(r"(?i)(?<![a-z])(?:rank|workerlog|proc)[._-]?\d{1,6}(?!\d)")
_ID, _TASK = r"(?P<id>\d{1,10})", r"(?P<task>\d{1,7})"
# The names that schedulers give by default. In these, a number is sure to be the id.
_SCHEDULERS: tuple[tuple[Scheduler, re.Pattern[str]], ...] = (
    ("slurm", re.compile(rf"{_ID}(?:_{_TASK})?_\d{{1,6}}_log\.(?:out|err)")),  # submitit's, for each task
    ("slurm", re.compile(rf"slurm[-_.]{_ID}(?:_{_TASK})?(?:[-_.][A-Za-z].*)?\.(?:out|err|log)")),
    ("lsf", re.compile(rf"lsf\.[oe]{_ID}(?:\.{_TASK})?")),
    ("pbs", re.compile(rf"(?P<name>.+)\.p?[oe]{_ID}(?:[-.]{_TASK})?")),
    ("pbs", re.compile(rf"{_ID}(?:[-\[]{_TASK}\]?)?\.[\w.-]+\.(?:OU|ER)")),
)
_DATE = re.compile(r"(?<!\d)20[12]\d[-_]?[01]\d[-_]?[0-3]\d(?:[-_T ]?[0-2]\d[-_:]?[0-5]\d(?:[-_:]?[0-5]\d)?)?(?!\d)")
_NUMBER = re.compile(
    r"(?:(?<![A-Za-z0-9=])|(?<=job)|(?<=id))(?<!seed[-_])(?<!step[-_])"
    r"(?=(\d{1,9})(?:([-_.\[])(\d{1,7}))?(?![A-Za-z0-9]))"
)
_JOB_FOLDER = re.compile(r"(?:(?:job|slurm)[-_]?)?(\d{4,9}(?:_\d{1,7})?)")
_SHORTEST_ID = 4
_UNSET_TASK = "4294967294"  # Slurm's %a for a job that is no array


class LogName(NamedTuple):
    stem: str  # the same for a job's output and its errors, and for its ranks' logs
    id: str | None = None
    scheduler: Scheduler | None = None  # only if the name is one of its own
    name: str | None = None


def log_name(name: str) -> LogName | None:
    """None for a file that is not named as a log is."""
    name = name.removesuffix(".gz")
    for scheduler, pattern in _SCHEDULERS:
        if found := pattern.fullmatch(name):
            job = found["id"] + (f"_{found['task']}" if found["task"] not in (None, _UNSET_TASK) else "")
            return LogName(job, job, scheduler, found.groupdict().get("name"))
    bare = name.removesuffix(".txt")
    is_named_text = bare != name and (_STREAM_WORD.search(bare) or re.search(r"^slurm|\d{5}", _DATE.sub("", bare)))
    if not (_LOG.search(name) or is_named_text or re.fullmatch(r"workerlog\.\d+", name)):
        return None
    stem = without_stream(_RANK.sub("", re.sub(r"\.[oe]$", "", bare)))
    return LogName(stem, name=re.sub(r"[\d\W_]+", " ", stem).strip() or None)


def without_stream(name: str) -> str:
    return _STREAM_WORD.sub("", name).strip("-_.")


def id_in(stem: str, known: Container[str]) -> tuple[str | None, bool]:
    """The job's id in a name of the user's own making, and whether that is sure. `known` holds keys of ids."""
    numbers = _NUMBER.findall(_DATE.sub("", stem))
    longest_first = sorted(numbers, key=lambda number: len(number[0]))[::-1]  # and of those, the last
    for number, mark, task in longest_first[:2]:
        for job in (_with_task(number, mark, task), number):
            if key_of(job) in known and (len(number) >= _SHORTEST_ID or len(numbers) == 1 + (job != number)):
                return job, True
    if longest_first and len(longest_first[0][0]) >= _SHORTEST_ID:
        return _with_task(*longest_first[0]), False
    return None, False


def id_of_folder(name: str) -> str | None:
    found = _JOB_FOLDER.fullmatch(name)
    return found[1] if found and not re.fullmatch(r"20[12]\d(?:[01]\d){0,1}(?:[0-3]\d)?", found[1]) else None


def key_of(job: str) -> str:
    """Files write an array's task after an underscore or a dot, whatever their scheduler does."""
    return job.replace(".", "_")


def _with_task(number: str, mark: str, task: str) -> str:
    return number if task in ("", _UNSET_TASK) else f"{number}{'.' if mark == '.' else '_'}{int(task)}"
