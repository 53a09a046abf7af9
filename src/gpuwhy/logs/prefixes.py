"""The labels that launchers, loggers and people stack in front of a line, and what they say about its origin."""

import re
from typing import NamedTuple

from gpuwhy.model.event_types import Process

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_DATE = r"\d{4}[-/]\d\d[-/]\d\d"
_LEVELS = r"DEBUG|INFO|WARNING|WARN|ERROR|CRITICAL|FATAL"
_PLACE = r"(?:[A-Z]:)?[\w./\\+<>-]{1,200}:\d{1,6}"

_PREFIX = re.compile(
    rf"""(?:\ ?(?:
      \[(?:
          rank\ ?:?\ ?(?P<rank>\d{{1,6}})\]:?
        | (?:\d{{1,6}},)?(?P<mpi>\d{{1,6}})\]<std(?:out|err)>:
        | (?P<bracket>[IWEF])(?:\d{{3,4}}\ {_CLOCK})?\ (?:{_DATE}\ {_CLOCK}|{_PLACE})\]
        | (?:{_DATE}[T\ _]|\d\d-\d\d\ )?{_CLOCK}(?:Z|\ TP(?P<shard>\d{{1,4}}))?\]
        | \ ?\d{{1,9}}\.\d{{6}}\]
        | [A-Z][a-z]{{2}}\ [A-Z][a-z]{{2}}\ \d\d?\ {_CLOCK}\ \d{{4}}\]
        | \ ?(?P<boxed_level>{_LEVELS})\ ?\]
        | [a-z]{{2,20}}(?P<local>\d{{1,4}})(?:\|\d{{1,4}})?\]:
        | pod/(?P<pod>[\w.-]{{1,80}})/[\w.-]{{1,80}}\]
        | {_PLACE}\]
      )
    | (?:{_DATE}[T\ _])?{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?
        (?::\ (?P<letter>[IWEF])\ {_PLACE}\]|\ std(?:out|err)\ [FP]|:|\ [-|](?=\ ))?
    | (?P<bare_letter>[IWEF])\ {_PLACE}\]
    | (?P<label>\d{{1,6}}):(?=\ |\[|$)
    | (?P<glog>[IWEF])\d{{4}}\ {_CLOCK}\ (?:\d{{1,20}}\ )?{_PLACE}\]
    | (?P<level>{_LEVELS})(?::[\w.]{{1,80}}:|:|\ \d\d-\d\d\ {_CLOCK}(?:\ {_PLACE}\])?|\ [-|](?=\ )|(?=\ ))
    | \((?P<actor>[^\s()]{{1,60}}\ (?:rank=\d{{1,6}}\ )?)?pid=(?P<pid>\d{{1,9}})(?:,\ ip=(?P<ip>[\d.]{{7,15}}))?\)
    | (?P<nccl_host>[\w.-]{{1,64}}):(?P<nccl_pid>\d{{1,9}}):\d{{1,9}}\ \[(?P<gpu>\d{{1,2}})\]
    | (?!python|pip|cuda|cv2\.|sm_|lib|gpu\d:)
        (?P<host>[a-z][a-z._-]{{0,40}}\d[a-z\d._-]{{0,40}}|\d{{1,3}}(?:\.\d{{1,3}}){{3}}):(?=\ )
    | [a-z][\w.-]{{1,60}}[_-]\d{{1,3}}\ \|
    | W-\d{{4,5}}-\S{{1,100}}-std(?:out|err)\ (?:MODEL_LOG|org\.pytorch\.serve\.wlm\.WorkerLifeCycle)\ -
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
# Where a paste has lost all its newlines, the grammar's own words must do.
LOST_NEWLINE = (
    NEXT_LINE.pattern
    + r"|(?<!Original)(?<!C\+\+)(?<!Error)(?<!Caught)(?<!raise)(?<!Error:)(?<!\]:) (?=Traceback \(most|File \""
    r"|(?:\w+\.)*[A-Z]\w*(?:Error|Exception): |KeyboardInterrupt|\S+:\d+: \w*Warning: |\S+\.cuh?:\d+: |terminate called"
    r"|(?<!at )(?<!in )(?:[Ss]tep|[Ee]poch|iter|frame) \d|\d+ epochs|\d+/\d+ \d|\w+:\d+:\d+ \[\d|Exception ignored"
    r"|[IWEF] tensorflow/|GPU memory|(?:\w+\.)*BdbQuit|Root Cause|nohup: |Killed$|[Dd]one\b|(?:Training|Epoch) \w+"
    r"|Reason: |Retrying)"
)
_SOURCE_TREES = (
    ("org_tensorflow/", "jax"),
    ("external/xla/", "jax"),
    ("tensorflow/", "tensorflow"),
    ("local_xla/", "tensorflow"),
)
_LEVEL_LETTERS = {"C": "E", "D": "I"}


class Origin(NamedTuple):
    process: Process = Process()
    level: str | None = None  # I, W, E or F
    framework: str | None = None  # by the source file that logged the line


Prefix = re.Match[str] | None
NO_ORIGIN = Origin()
match_prefix = _PREFIX.match


def level_in(prefix: Prefix) -> str | None:
    if prefix is None or prefix.lastindex is None:
        return None
    level = next(filter(None, prefix.group("glog", "letter", "bare_letter", "bracket", "level", "boxed_level")), None)
    return _LEVEL_LETTERS.get(level[0], level[0]) if level else None


def stream_of(prefix: Prefix) -> str:
    if prefix is None or prefix.lastindex is None:
        return ""
    return _rank_in(prefix) or prefix["pid"] or prefix["local"] or ""


def _rank_in(prefix: re.Match[str]) -> str | None:
    worker = prefix["actor"] and re.search(r"(?:rank=|Worker_TP)(\d{1,6})", prefix["actor"])
    return prefix["rank"] or prefix["mpi"] or prefix["label"] or prefix["shard"] or (worker[1] if worker else None)


def origin_of(prefix: Prefix) -> Origin:
    if prefix is None or not prefix[0]:
        return NO_ORIGIN
    numbers = _rank_in(prefix), prefix["local"], prefix["pid"] or prefix["nccl_pid"], prefix["gpu"]
    rank, local_rank, pid, gpu = (int(number) if number else None for number in numbers)
    host = prefix["nccl_host"] or (prefix["host"] or "").removeprefix("slurmstepd-") or prefix["pod"] or prefix["ip"]
    framework = next((framework for path, framework in _SOURCE_TREES if path in prefix[0]), None)
    return Origin(Process(stream_of(prefix), rank, local_rank, host, pid, gpu), level_in(prefix), framework)
