"""The labels that launchers, loggers and people stack in front of a line, and what they say about its origin."""

import re
from typing import NamedTuple

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_DATE = r"\d{4}[-/]\d\d[-/]\d\d"
_LEVELS = r"DEBUG|INFO|WARNING|WARN|ERROR|CRITICAL|FATAL"
_PLACE = r"[\w./\\+<>-]{1,200}:\d{1,6}"

_PREFIX = re.compile(
    rf"""(?:\ ?(?:
      \[(?:
          rank\ ?:?\ ?(?P<rank>\d{{1,6}})\]:?
        | (?:\d{{1,6}},)?(?P<mpi>\d{{1,6}})\]<std(?:out|err)>:
        | (?P<bracket>[IWEF])(?:\d{{3,4}}\ (?P<bracket_clock>{_CLOCK}))?\ (?:{_DATE}\ {_CLOCK}|{_PLACE})\]
        | (?:{_DATE}[T\ _]|\d\d-\d\d\ )?(?P<boxed_clock>{_CLOCK})(?:Z|\ TP(?P<shard>\d{{1,4}}))?\]
        | \ ?\d{{1,9}}\.\d{{6}}\]
        | [A-Z][a-z]{{2}}\ [A-Z][a-z]{{2}}\ \d\d?\ {_CLOCK}\ \d{{4}}\]
        | \ ?(?P<boxed_level>{_LEVELS})\ ?\]
        | [a-z]{{2,20}}(?P<local>\d{{1,4}})(?:\|\d{{1,4}})?\]:
        | pod/(?P<pod>[\w.-]{{1,80}})/[\w.-]{{1,80}}\]
        | {_PLACE}\]
      )
    | (?:{_DATE}[T\ _])?(?P<clock>{_CLOCK})(?:Z|[+-]\d\d:?\d\d)?
        (?::\ (?P<letter>[IWEF])\ {_PLACE}\]|\ std(?:out|err)\ [FP]|:|\ [-|](?=\ ))?
    | (?P<bare_letter>[IWEF])\ {_PLACE}\]
    | (?P<label>\d{{1,6}}):(?=\ |\[|$)
    | (?P<glog>[IWEF])\d{{4}}\ (?P<glog_clock>{_CLOCK})\ (?:\d{{1,20}}\ )?{_PLACE}\]
    | (?P<level>{_LEVELS})(?::[\w.]{{1,80}}:|:|\ \d\d-\d\d\ {_CLOCK}(?:\ {_PLACE}\])?|\ [-|](?=\ )|(?=\ ))
    | \((?P<actor>[^\s()]{{1,60}}\ (?:rank=\d{{1,6}}\ )?)?pid=(?P<pid>\d{{1,9}})(?:,\ ip=(?P<ip>[\d.]{{7,15}}))?\)
    | (?P<nccl_host>[\w.-]{{1,64}}):(?P<nccl_pid>\d{{1,9}}):\d{{1,9}}\ \[(?P<gpu>\d{{1,2}})\]
    | (?!python|pip|cuda|sm_|lib|gpu\d:)
        (?P<host>[a-z][a-z._-]{{0,40}}\d[a-z\d._-]{{0,40}}|\d{{1,3}}(?:\.\d{{1,3}}){{3}}):(?=\ )
    | [a-z][\w.-]{{1,60}}[_-]\d{{1,3}}\ \|
    | [>│]+(?=\ |$)
    )){{0,9}}\ ?""",
    re.VERBOSE,
)
# Where a new line of output starts inside another: after a progress bar, or where newlines were lost.
NEXT_LINE = re.compile(
    r"[ \]](?<!AT )(?<! at )(?=\[(?:rank\d|\d+,\d+\]<std|[IWEF](?:\d{3,4} \d\d:| \w+\.cpp))"
    r"|20\d\d-\d\d-\d\d[ T]\d\d:\d\d:\d\d[.,: ]|[IWEF]\d{4} \d\d:|(?:INFO|WARNING|ERROR)(?::\w| \d\d-\d\d )"
    r"|slurmstepd\S{0,40}: |srun: |\((?:\w+ )?pid=\d|\d{1,4}: (?:\[rank|Traceback|File))"
)
_SOURCE_TREES = (
    ("org_tensorflow/", "jax"),
    ("external/xla/", "jax"),
    ("tensorflow/", "tensorflow"),
    ("local_xla/", "tensorflow"),
)
_LEVEL_LETTERS = {"C": "F", "D": "I"}


class Origin(NamedTuple):
    rank: int | None = None
    local_rank: int | None = None
    host: str | None = None
    pid: int | None = None
    gpu: int | None = None
    level: str | None = None  # I, W, E or F
    time: float | None = None  # seconds into the day
    framework: str | None = None  # by the source file that logged the line
    stream: str = ""  # the same for all lines of one process, where the prefix tells processes apart


Prefix = re.Match[str] | None
NO_ORIGIN = Origin()
match_prefix = _PREFIX.match


def origin_of(prefix: Prefix) -> Origin:
    if prefix is None or prefix.lastindex is None:
        return NO_ORIGIN
    part = prefix.groupdict()
    worker = part["actor"] and re.search(r"(?:rank=|Worker_TP)(\d{1,6})", part["actor"])
    rank = part["rank"] or part["mpi"] or part["label"] or part["shard"] or (worker and worker[1])
    level = (
        part["glog"] or part["letter"] or part["bare_letter"] or part["bracket"] or part["level"] or part["boxed_level"]
    )
    clock = part["glog_clock"] or part["bracket_clock"] or part["clock"] or part["boxed_clock"]
    pid = part["pid"] or part["nccl_pid"]
    return Origin(
        int(rank) if rank else None,
        int(part["local"]) if part["local"] else None,
        part["nccl_host"] or (part["host"] or "").removeprefix("slurmstepd-") or part["pod"] or part["ip"],
        int(pid) if pid else None,
        int(part["gpu"]) if part["gpu"] else None,
        _LEVEL_LETTERS.get(level[0], level[0]) if level else None,
        int(clock[:2]) * 3600 + int(clock[3:5]) * 60 + float(clock[6:].replace(",", ".")) if clock else None,
        next((framework for path, framework in _SOURCE_TREES if path in prefix[0]), None),
        rank or part["pid"] or part["local"] or "",
    )
