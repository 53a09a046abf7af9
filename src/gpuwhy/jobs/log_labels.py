"""The labels that job scripts, schedulers and libraries print at the start and the end of a log.

They are read alike from jobs that failed and jobs that did not, so that the two can be compared.
"""

import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from gpuwhy.jobs import settings
from gpuwhy.jobs.values import TIME, nodes_of, seconds_of, time_of
from gpuwhy.logs.grammar.work import shows_work
from gpuwhy.logs.opening import Stream
from gpuwhy.logs.passage import printable
from gpuwhy.logs.scan import Scanner
from gpuwhy.model.survey import Labels

_HEAD, _TAIL, _LINE = 6 << 10, 3 << 10, 400
_LINES_A_RULE, _OPENING_LINES = 4, 60
_LONGEST_JOB = 60 * 86400
_NODE = r"[A-Za-z0-9][\w.-]{0,120}"
_NODES = r"(?P<node>[A-Za-z](?:[\w.,-]|\[[\d,-]+\]){0,300})(?![\w:/=(])"
_NO_NODE = re.compile(r"(?i)(?:cuda|cpu|rank|python)[\d.]*$|gpu\d$|(?:[abhlv]|rtx|gh)\d{1,2}0s?$|t4$|l4$")
_ENDS_IN_A_LABEL = re.compile(r"(?i)(?:(?:host|node)(?:s|\(s\)|[ _]?name|[ _]?list)?|\bon) *[:=]?$")
_LONE_NODES = re.compile(r"\s{0,20}((?=\S*\d)[A-Za-z](?:[\w.,-]|\[[\d,-]+\]){0,300}) *\r?$", re.MULTILINE)
_PACKAGES = (
    "torch", "tensorflow", "jax", "transformers", "deepspeed", "vllm", "triton", "flash", "xformers", "bitsandbytes",
    "accelerate", "lightning", "peft", "numpy", "nccl", "cudnn", "cuda", "driver",
)  # fmt: skip
_VERSION = (
    rf"(?<![\w/-])(?:py(?=torch))?(?P<package>(?:{'|'.join(_PACKAGES)})(?:[-_]attn)?)(?:\.__version__|[ ._]version)?"
    r"""(?:[ :='"]+v?|/)(?P<version>\d{1,4}\.\d{1,3}(?:\.\d{1,3})?)(?! ?[GM%|]|\d)"""
)
# Each is tried on the lines that hold one of its words, in any case.
_RULES: tuple[tuple[tuple[str, ...], str], ...] = (
    (
        ("host", "nodelist", "nodename", "node_name", "node:", "node :", "node=", "nodes:", "node(s)", "node list"),
        r"(?<![\w-])(?<!submit )(?<!submission )(?<!master )(?<!login )(?<!head )"
        r"(?:slurm(?:d|_job)?_|exec(?:ution)?_)?(?:host|node)(?:[ _]?(?:name|list)|s|\(s\))? *[:=] *<?" + _NODES,
    ),
    (
        ("running on", "started on", "job on", "on node", "on host"),
        r"(?:(?:running|started|(?<!submitted )job) on(?: (?:host|node|machine)s?)?|(?<!submitted )on (?:host|node)s?)"
        r":? +(?=\S*\d)" + _NODES,
    ),
    (("linux ",), rf"^linux (?P<node>{_NODE}) \d+\.\d"),  # uname -a
    ((" nccl ",), rf"(?<![\w.-])(?P<node>{_NODE}):\d+:\d+ \[\d+\] nccl "),
    (("slurmstepd",), rf"slurmstepd-(?P<node>{_NODE}):|\d on (?P<also>{_NODE}) (?:cancelled|failed)"),
    (("srun: error",), rf"srun: error: (?:node failure on )?(?P<node>{_NODE})(?:: tasks? \d|$)"),
    (("executed on host",), rf"host\(s\) <(?:\d+\*)?(?P<node>{_NODE})>.* as user <(?P<user>[\w.-]+)> in (?P<lsf>c)"),
    (("exec_host",), rf"exec_host *= *(?P<node>{_NODE})(?P<pbs>/)"),
    (
        ("user",),
        r"(?:^\W*|[,|] *|\d +)(?:slurm_job_)?user(?: ?name|/group|id)? *[:=] *(?P<user>[a-z][\w.-]{0,40})(?![\w:=])"
        r"(?:[/(]|\s*$| *[,|]| +\w+[:=])",
    ),
    (("subject: job",), r"subject: job \d{1,10}(?:\[\d+\])?: <(?P<name>[^<>\[]{1,80})"),
    (("gpu-",), r"\b(?P<uuid>GPU-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"),
    (("slurm_job_gpus", "slurm_step_gpus"), r"_gpus *[:=] *(?P<cards>\d{1,2}(?:,\d{1,2}){0,15})\b"),
    (("cuda_visible_devices",), r"cuda_visible_devices *[:=] *\[?(?P<visible>\d{1,2}(?:,\d{1,2}){0,15})\b"),
    (
        ("gpus", "gres/gpu", " nranks "),
        r"(?:gres/gpu=|\bn_?gpus[=:] ?|(?:^|[ ,])gpus: +|nranks )(?P<gpus>[1-9]\d{0,4})\b(?!,\d)",
    ),
    (
        ("wall", "run time"),
        r"(?:job wall-clock time: |walltime used: |used.*walltime ?= ?|^ +run time : +)(?P<seconds>\d[\d:-]*)",
    ),
    (("started at ",), r"^started at (?P<started>.+)"),
    *(((package,), _VERSION) for package in _PACKAGES if package != "nccl"),
    (("nccl v", "nccl_v", "nccl:", "nccl=", "nccl/"), _VERSION),  # the bare word is on every line of its log
)  # fmt: skip


class Printed(NamedTuple):
    labels: Labels
    visible: tuple[str, ...] = ()  # CUDA_VISIBLE_DEVICES, which some clusters number afresh for each job
    lone_word: str | None = None  # on one of its first lines, as `hostname` prints
    home: str | None = None  # whose home folder its paths are in


def read_labels(paths: list[str], known: Labels) -> Printed:
    """What is `known` from elsewhere may be left out."""
    ends = [_ends(path) for path in paths]
    heads = [_text(head) for head, _ in ends]
    text = b"\n".join(part for pair in ends for part in pair)
    found: dict[str, list[str]] = {}
    for match in _matches(text, known):
        for name, value in match.groupdict().items():
            if value:
                found.setdefault(name, []).append(value)

    def first(name: str) -> str | None:
        return found[name][0] if name in found else None

    named = (
        node for listed in (*found.get("node", ()), *found.get("also", ())) for node in nodes_of(listed.rstrip(".,"))
    )
    visible = tuple((first("visible") or "").split(",")) if "visible" in found else ()
    uuids = tuple(dict.fromkeys(found.get("uuid", ())))
    cards = tuple(found["cards"][0].split(",")) if "cards" in found else uuids
    versions = zip(found.get("package", ()), found.get("version", ()), strict=True)
    started, seconds = known.started, known.seconds
    if started is None or seconds is None:
        started, seconds = _times(heads, [tail or head[-_TAIL:] for head, tail in ends], first("started"))
    labels = Labels(
        None,  # an id that it prints may be of a job that it submitted
        "lsf" if "lsf" in found else "pbs" if "pbs" in found else "slurm" if b"slurm" in text.lower() else None,
        first("user"),
        first("name"),
        tuple(dict.fromkeys(node for node in named if not _NO_NODE.match(node))),
        cards,
        max(map(int, found["gpus"])) if "gpus" in found else len(visible or cards) or None,
        started,
        seconds_of(found["seconds"][-1]) if "seconds" in found else seconds,
        versions=tuple({sys.intern(name.lower().replace("_", "-")): each for name, each in [*versions][::-1]}.items()),
        settings=settings.from_text(_opening(heads[0])) if heads else (),
    )
    lone = re.search(r"(?m)^([a-z][a-z\d-]*\d[a-z]?)(?:\.[a-z][a-z\d.-]+)?\r?$", heads[0][:300]) if heads else None
    home = re.search(rb"/home/([a-z][\w.-]{1,31})/", text)
    return Printed(labels, visible, lone and lone[1], home and home[1].decode())


def _ends(path: str) -> tuple[bytes, bytes]:
    """Of a packed or UTF-16 log, only the start."""
    try:
        with open(path, "rb") as file:
            head = file.read(_HEAD)
            if head.startswith((b"\x1f\x8b", b"\xff\xfe", b"\xfe\xff")):
                file.seek(0)
                return Stream(file).read(_HEAD), b""
            size = os.fstat(file.fileno()).st_size
            if size <= _HEAD + _TAIL:
                return head + file.read(_TAIL), b""
            file.seek(size - _TAIL)
            return head.rpartition(b"\n")[0] or head, file.read(_TAIL).partition(b"\n")[2]
    except OSError:
        return b"", b""


def _text(data: bytes) -> str:
    text = data.decode("utf-8", "replace").removeprefix("\ufeff")
    return printable(text) if "\x1b" in text else text


@cache
def _rules() -> tuple[Scanner, list[int], list[re.Pattern[str]]]:
    words = [(word.encode(), place) for place, (own, _) in enumerate(_RULES) for word in own]
    patterns = [re.compile(pattern, re.IGNORECASE) for _, pattern in _RULES]
    return Scanner([word for word, _ in words], first_only=False), [place for _, place in words], patterns


def _matches(text: bytes, known: Labels) -> Iterator[re.Match[str]]:
    scanner, rule_of, patterns = _rules()
    tried: dict[int, list[int]] = {}
    for end, word in scanner.find(text):
        if known.nodes and "node" in patterns[rule_of[word]].groupindex:
            continue
        starts = tried.setdefault(rule_of[word], [])
        is_tail = end > len(text) - _TAIL // 2
        if len(starts) < _LINES_A_RULE * (1 + is_tail):
            start = max(text.rfind(b"\n", 0, end) + 1, end - _LINE)
            if start not in starts:
                starts.append(start)
                yield from patterns[rule_of[word]].finditer(_line_at(text[start : end + _LINE]))


def _line_at(text: bytes) -> str:
    """With the next, if that is a lone name below its label: `echo Running on:; hostname`."""
    first, _, rest = text.partition(b"\n")
    line = _text(first).rstrip()
    below = _LONE_NODES.match(_text(rest)) if _ENDS_IN_A_LABEL.search(line[-20:]) else None
    return f"{line.rstrip(' :=')}: {below[1]}" if below else line


def _times(heads: list[str], tails: list[bytes], stated: str | None) -> tuple[float | None, float | None]:
    """The start, and the seconds from there to the last time that it printed."""
    firsts = [time_of(TIME.search(stated))] if stated else map(_first_time, heads)
    started = min(filter(None, firsts), default=None)
    if started is None:
        return None, None
    ended = max(filter(None, map(_last_time, tails)), default=started)
    return started, ended - started if 0 < ended - started < _LONGEST_JOB else None


def _first_time(head: str) -> float | None:
    clock = re.search(r"\d:\d\d", head[:1500])
    return time_of(TIME.search(head, max(clock.start() - 18, 0), 1500)) if clock else None


def _last_time(tail: bytes) -> float | None:
    clock = re.search(rb"\d\d:\d\d:\d\d", tail[::-1])
    end = len(tail) - clock.start() if clock else 0
    return time_of(TIME.search(_text(tail[max(end - 24, 0) : end + 14])))


def _opening(head: str) -> str:
    """The lines before any work or traceback. What comes later is results, and not settings."""
    lines = head.split("\n", _OPENING_LINES)[:_OPENING_LINES]
    for place, line in enumerate(lines):
        if line.startswith("Traceback") or (
            not re.search(r"--\w|Namespace\(|^\W*\w+ ?[:=]", line) and shows_work(line)
        ):
            return "\n".join(lines[:place])
    return "\n".join(lines)
