"""Reads what Slurm's sacct printed: its table, its --parsable forms, or those saved again by a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Iterator

from gpuwhy.jobs.account import Account
from gpuwhy.jobs.values import TIME, nodes_of, seconds_of, time_of
from gpuwhy.model.findings import Evidence
from gpuwhy.model.survey import Labels
from gpuwhy.model.symptoms import Symptom

_HEADING = re.compile(r"(?im)^(?=.*\bJob[ _]?ID)(?=.*\b(?:State|Node.?List|Exit.?Code|Elapsed))[\w\"|,;\t +%]+$")
# By their first six letters, since sacct cuts a word at its column's width.
_STOPS: dict[str, Symptom] = {
    "TIMEOU": "time_limit",
    "DEADLI": "time_limit",
    "OUT_OF": "oom_kill",
    "NODE_F": "node_lost",
    "BOOT_F": "node_lost",
    "PREEMP": "node_lost",
    "CANCEL": "cancelled",
}
_LONGEST_QUOTE = 300

Row = dict[str, str]


def is_sacct(head: str) -> bool:
    return bool(_HEADING.search(head.replace("\r", "\n")))


def read_sacct(path: str, lines: Iterable[str]) -> tuple[list[Account], list[str]]:
    """The jobs that started, and notes on what could not be read. Of a job that was requeued, its last row holds."""
    accounts: dict[str, Account] = {}
    spoilt: dict[str, int] = {}
    for number, line, row in _rows(lines):
        job, _, step = (row.get("jobid") or row.get("jobidraw", "")).partition(".")
        step = "" if step == "0" and row.get("user") else step  # a step has no user: a spreadsheet added the decimal
        if job.endswith("+"):
            spoilt["a JobID that sacct cut short"] = spoilt.get("a JobID that sacct cut short", 0) + (not step)
        elif not re.fullmatch(r"\d{1,10}(?:[_+]\d{1,7})?", job):
            continue
        elif not step and _had_started(row):
            accounts[job] = account = _account(job, row, Evidence(path, number, line[:_LONGEST_QUOTE]))
            for what, is_lost in (
                ("a NodeList that sacct cut short", row.get("nodelist", "").endswith("+")),
                ("a Start that is not year-month-day", account.labels.started is None and "/" in row.get("start", "")),
            ):
                spoilt[what] = spoilt.get(what, 0) + is_lost
        elif step and job in accounts and accounts[job].status and row.get("state", "").startswith("OUT_OF"):
            source = Evidence(path, number, line[:_LONGEST_QUOTE])
            accounts[job] = accounts[job]._replace(source=source, stopped="oom_kill", state=row["state"], status=None)
    notes = [f"{path}: {count:,} of its jobs have {what}; save it with -P" for what, count in spoilt.items() if count]
    return list(accounts.values()), notes


def _rows(lines: Iterable[str]) -> Iterator[tuple[int, str, Row]]:
    """A file may hold several tables, one after another."""
    heading, delimiter = "", ""
    names: list[str] = []
    spans: list[slice] = []
    for number, line in enumerate(lines, 1):
        line = line.rstrip("\r\n")
        if not line[:1].isdigit() and _HEADING.match(line):
            heading, spans = line, []
            delimiter = max("|,;\t", key=line.count) if re.search("[|,;\t]", line) else ""
            names = [re.sub("[ _]", "", name.lower()) for name in _cells(line, delimiter)]
        elif heading and not delimiter and re.fullmatch(r" *-[- ]*", line):
            spans = [slice(*dashes.span()) for dashes in re.finditer("-+", line)]
            names = [heading[span].strip().lower() for span in spans]
        elif heading:
            cells = [line[span].strip() for span in spans] if spans else _cells(line, delimiter)
            if len(cells) > len(names) and "jobname" in names and delimiter == "|":  # sacct quotes nothing
                place, extra = names.index("jobname"), len(cells) - len(names)
                cells[place : place + extra + 1] = ["|".join(cells[place : place + extra + 1])]
            if delimiter or len(cells) == len(names):
                yield number, " ".join(line.split()), dict(zip(names, cells, strict=False))


def _cells(line: str, delimiter: str) -> list[str]:
    if not delimiter:
        return line.split()
    is_quoted = '"' in line and (delimiter != "|" or line.startswith('"'))
    cells = next(csv.reader([line[:100_000]], delimiter=delimiter)) if is_quoted else line.split(delimiter)
    return [cell.strip() for cell in cells]


def _had_started(row: Row) -> bool:
    never_placed = row.get("nodelist", "").startswith("None") or row.get("start") == "None"
    return not (never_placed or row.get("state", "").upper().startswith("PENDING"))


def _account(job: str, row: Row, source: Evidence) -> Account:
    state = row.get("state", "").upper().partition(" ")[0].rstrip("+")
    code = re.match(r"(\d{1,3}):(\d{1,3})", row.get("exitcode", ""))
    status = (-int(code[2]) or int(code[1])) if code else 0
    started, ended = (time_of(TIME.match(row.get(name, ""))) for name in ("start", "end"))
    seconds = seconds_of(row.get("elapsedraw") or row.get("elapsed", ""))
    labels = Labels(
        job,
        "slurm",
        _user(row.get("user", "")),
        row.get("jobname") or None,
        nodes_of(row.get("nodelist", "")),
        gpus=_gpus(row),
        started=started,
        seconds=ended - started if seconds is None and started and ended else seconds,
    )
    exit_status = {"COMPLE": 0 if state != "COMPLETING" else None, "FAILED": status or 1, "": status or None}
    return Account(labels, source, exit_status.get(state[:6]), _STOPS.get(state[:6]), state, row.get("jobidraw"))


def _user(cell: str) -> str | None:
    """`sacct -c` adds the user's number. A name that was cut short is nobody's."""
    name = cell.partition("(")[0]
    return None if name.endswith("+") else name or None


def _gpus(row: Row) -> int | None:
    """A count by model repeats the plain one."""
    for column in ("alloctres", "reqtres", "allocgres", "reqgres"):
        text = row.get(column, "")
        counts = re.findall(r"gres/gpu=(\d{1,6})(?=,|$)", text) or re.findall(r"gpu(?::[\w.-]+)?[:=](\d{1,6})\b", text)
        if counts:
            return sum(map(int, counts))
        if "cpu=" in text and not text.endswith("+"):
            return 0
    return None
