"""Reads HTCondor's event log, which may tell of one job or of thousands."""

import re
from collections.abc import Iterable

from gpuwhy.jobs.account import Account
from gpuwhy.jobs.values import TIME, nodes_of, time_of
from gpuwhy.model.findings import Evidence
from gpuwhy.model.survey import Labels

_EVENT = re.compile(r"(0\d\d) \((\d{1,10})\.(\d{1,7})\.\d+\) ")
_EXECUTING, _EVICTED, _TERMINATED, _ABORTED, _HELD = "001", "004", "005", "009", "012"
_STOPS = {_EVICTED: "evicted", _ABORTED: "aborted", _HELD: "held"}


def is_condor_log(head: str) -> bool:
    return bool(_EVENT.match(head))


def read_condor_log(path: str, lines: Iterable[str]) -> list[Account]:
    """Each job that started, as it stood after its last start."""
    accounts: dict[str, Account] = {}
    job = code = ""
    for number, line in enumerate(lines, 1):
        source = Evidence(path, number, " ".join(line.split())[:300])
        if event := _EVENT.match(line):
            code, job = event[1], f"{int(event[2])}.{int(event[3])}"
            at = time_of(TIME.match(line, event.end()))
            if code == _EXECUTING:
                host = re.search(r"alias=([\w.-]+)", line) or re.search(r"<([\d.]+):", line)
                accounts[job] = Account(Labels(job, "htcondor", None, None, nodes_of(host[1] if host else "")), source)
                accounts[job] = _labelled(accounts[job], started=at)
            elif job in accounts and code in (_TERMINATED, *_STOPS) and not accounts[job].state:
                account = accounts[job]._replace(source=source, state=_STOPS.get(code, "terminated"))
                account = account._replace(stopped="cancelled" if code in _STOPS else None)
                accounts[job] = _labelled(
                    account, seconds=at and account.labels.started and at - account.labels.started
                )
        elif job in accounts:
            accounts[job] = _with_detail(accounts[job], code, source)
    return list(accounts.values())


def _with_detail(account: Account, code: str, source: Evidence) -> Account:
    text = source.text
    if code == _EXECUTING and (slot := re.match(r"SlotName: .*@([\w.-]+)", text)):
        return _labelled(account, nodes=nodes_of(slot[1]))
    if count := re.match(r'(?i)GPUs (?:= (\d{1,4})$|:.* (\d{1,4})(?: ".*)?$)', text):
        return _labelled(account, gpus=int(count[1] or count[2]))
    if code == _TERMINATED and (end := re.search(r"ormal termination \((return value|signal) (\d{1,3})\)", text)):
        return account._replace(source=source, status=int(end[2]) * (-1 if end[1] == "signal" else 1))
    if code == _HELD and re.search(r"(?i)memory (?:limit|usage exceeded)|out of memory", text):
        return account._replace(source=source, stopped="oom_kill")
    if code == _HELD and re.search(r"(?i)exceeded .*(?:duration|time)", text):
        return account._replace(source=source, stopped="time_limit")
    return account


def _labelled(account: Account, **labels: object) -> Account:
    return account._replace(labels=account.labels._replace(**labels))  # type: ignore[arg-type]
