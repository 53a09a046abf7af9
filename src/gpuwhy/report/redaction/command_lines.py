"""Reduces other people's command lines to the program's name, wherever a tool lists processes."""

import re
from collections.abc import Iterator

from gpuwhy.report.redaction.rules import Private

HIDDEN = "(arguments hidden)"
_OWNER = r"^\W{0,6}(?P<user>[\w.+-]{1,40}) {1,20}"
_TIME_AND_COMMAND = r"[\d:.-]{4,14} (?P<command>.+)"
_LISTINGS = [
    re.compile(pattern)
    for pattern in (
        # ps aux: alice 4811 99.0 1.2 100 200 pts/1 Rl+ 09:00 1:02 python train.py
        _OWNER + rf"\d{{1,8}} {{1,9}}(?:[\d.]{{1,12}} {{1,12}}){{4}}(?:\S{{1,12}} {{1,12}}){{3}}{_TIME_AND_COMMAND}",
        # ps -ef: alice 4811 4800 99 09:00 pts/1 00:01:02 python train.py
        _OWNER + rf"(?:\d{{1,8}} {{1,9}}){{3}}(?:\S{{1,12}} {{1,12}}){{2}}{_TIME_AND_COMMAND}",
        # top: 4811 alice 20 0 30g 4g 1g R 100 2.0 1:00.12 python train.py
        r"^ {0,9}\d{1,8} (?P<user>[\w.+-]{1,40}) {1,20}(?:[\d.a-z-]{1,12} {1,12}){5}[RSDTZI] {1,9}"
        rf"(?:[\d.]{{1,7}} {{1,9}}){{2}}{_TIME_AND_COMMAND}",
        # nvitop: | 0  4811 C  alice  7000MiB  99  12.0  1.2  1:02  python train.py |
        r"\d {1,3}[CGX+]{1,3} {1,20}(?P<user>[\w.+-]{1,40}) {1,9}[\d.]{1,9}[MG]iB"
        r"(?: {1,9}(?:[\d:.]{1,12}|N/A|days)){3,7} {1,4}(?P<command>[^|│]{1,400}[^|│ ])",
        # nvidia-smi: | 0  N/A  N/A  4811  C  /home/alice/envs/paper/bin/python  7000MiB |
        r"\d {1,12}(?:C|G|C\+G|M\+C) {1,6}(?P<command>[^| ][^|]{0,200}?) {1,60}(?:\d{1,7}MiB|N/A) {0,3}\|",
        # nvidia-smi --query-compute-apps: 4811, /usr/bin/python, 7000 MiB
        r"\d, (?P<command>[./][^,]{1,400}), \d{1,7} MiB",
        # gpuwhy's own: pid 4811 (python train.py, user alice)
        r"\bpid \d{1,8} \((?P<command>[^(),]{1,2000})[,)]",
    )
]


def is_more_than_a_name(command: str) -> bool:
    """False too for what gpuwhy itself says of a process in brackets, such as "rank 3"."""
    return bool(re.search(r"[/\\ ]", command.strip())) and not re.match(r"(?:an?|the|this|not?|on|rank|user) ", command)


def program(command: str) -> str:
    """`python` for `/home/alice/env/bin/python train.py --lr 3`."""
    first = command.strip().partition(" ")[0]
    return re.split(r"[\\/]", first.rstrip("/\\"))[-1] or "?"


def owners(line: str) -> Iterator[Private]:
    for pattern in _LISTINGS:
        if "user" in pattern.groupindex:
            yield from (Private("user", *match.span("user")) for match in pattern.finditer(line))


def shorten(line: str) -> str:
    for pattern in _LISTINGS:
        line = pattern.sub(_shortened, line)
    return line


def _shortened(match: re.Match[str]) -> str:
    command = match["command"]
    if not is_more_than_a_name(command):
        return match[0]
    before, after = (
        match.string[match.start() : match.start("command")],
        match.string[match.end("command") : match.end()],
    )
    short = program(command) + (f" {HIDDEN}" if " " in command.strip() and "pid" not in before else "")
    return before + (short.ljust(len(command)) if after.endswith("|") else short) + after
