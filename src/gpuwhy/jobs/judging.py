"""Reads each job of many, and has the engine judge it."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpuwhy.diagnosis.incident import Incident
from gpuwhy.engine.verdict import diagnosed
from gpuwhy.jobs.hydra_result import caught_error
from gpuwhy.jobs.log_labels import Printed, read_labels
from gpuwhy.jobs.pairing import Found
from gpuwhy.jobs.run_labels import requirements_in
from gpuwhy.logs.haste import Haste
from gpuwhy.logs.inputs import read_inputs
from gpuwhy.model.errors import InputError
from gpuwhy.model.facts import Driver, Fact, Package, Platform
from gpuwhy.model.findings import Background, Evidence, Report, Unchecked
from gpuwhy.model.survey import Job, Labels, Pairs
from gpuwhy.model.units import show_driver
from gpuwhy.record.file_names import OUTPUT_FILE

MACHINE_CAUSES = ("hardware.fault", "stack.driver_broken")
CANCELLED, PREEMPTED, NODE_FAILED = "the job was cancelled", "the job was preempted", "the job's node failed"
_STOPS = {
    NODE_FAILED: r"(?i)(?:node|boot).fail",
    PREEMPTED: r"PREEMPT|REQUEUE|[Ee]victed",
    CANCELLED: r"CANCEL|aborted|TERM_OWNER",
}
_MOST_LOGS_LABELLED = 4
_MOST_FACTS_HELD = 10_000
_VARYING = re.compile(
    r"0x[0-9a-f]+|(?<![\w.])[~.]?/[^\s'\",:]+|(?<![A-Za-z\d])(?<!Errno )\d+(?:[.,e+-]+\d+)*|(?<=[a-z_])\d{3,}"
)


class Judged(NamedTuple):
    job: Job
    printed: Printed
    owner: int | None  # of its first file
    unread: tuple[str, ...]


class _Read(NamedTuple):
    found: Found
    facts: list[Fact]
    unread: tuple[str, ...]
    packages: Pairs


def judge(jobs: Iterable[Found], *, with_rivals: bool) -> Iterator[Judged]:
    """Each step is taken for many jobs in a row. Its code then stays in the CPU's caches, which saves an eighth."""
    for batch in _read_in_batches(jobs):
        verdicts = [diagnosed(each.facts, with_rivals=with_rivals) for each in batch]
        printed = [_printed(each.found) for each in batch]
        yield from map(_judged, batch, verdicts, printed)


def _read_in_batches(jobs: Iterable[Found]) -> Iterator[list[_Read]]:
    batch: list[_Read] = []
    held = 0
    for found in jobs:
        batch.append(_read(found))
        if (held := held + len(batch[-1].facts)) > _MOST_FACTS_HELD:
            yield batch
            batch, held = [], 0
    yield batch


def _printed(found: Found) -> Printed:
    outputs = [path for folder in found.folders[:1] for name in (OUTPUT_FILE, "files/output.log")
               if os.path.isfile(path := os.path.join(folder, name))]  # fmt: skip
    return read_labels([*found.logs, *outputs][:_MOST_LOGS_LABELLED], found.labels)


def _judged(read: _Read, verdict: tuple[Report, Incident | None], printed: Printed) -> Judged:
    report, incident = verdict
    found, facts, unread, packages = read
    labels = found.labels.filled_from(printed.labels)
    if found.folders:  # a list of packages is kept whether or not the job fails
        labels = labels.filled_from(Labels(versions=(*_versions(facts).items(), *packages)))
    first = next(iter(found.logs + found.folders), found.account.source.source if found.account else "")
    is_part = found.kind == "part"
    name = f"{labels.id}/{found.title}" if is_part else labels.id or found.title
    job = Job(name, first, labels, _slim(report), _error_kind(report, found), _machine_cause(report, incident))
    return Judged(job, printed._replace(labels=Labels()), _owner(first) if found.top else None, unread)


def _read(found: Found) -> _Read:
    facts: list[Fact] = []
    unread = []
    noted, packages = requirements_in(found.folders[0]) if found.folders else ({}, ())
    noted |= found.noted
    haste = Haste(has_failed=found.has_failed, already_read=noted)
    for path in reversed(found.logs + found.folders):  # its errors first, which tell whether its details are needed
        try:
            facts[:0] = read_inputs([path], haste=haste)
        except InputError as error:
            if not str(error).endswith("is empty") and path in found.logs:
                facts.append(Unchecked(path, str(error).removeprefix(f"{path}: ")))
                unread.append(str(error))
    facts += (fact for own in noted.values() for fact in own)
    facts += (fault for path in found.logs for fault in caught_error(path))
    if found.account:
        facts += found.account.ending()
    if found.labels.scheduler == "slurm":
        facts.append(Platform(Evidence("", None, "a job of Slurm's"), scheduler="slurm"))
    return _Read(found, [*facts, *found.shown_by_others], tuple(unread), packages)


def _versions(facts: list[Fact]) -> dict[str, str]:
    versions = {fact.name: fact.version.partition("+")[0] for fact in facts if isinstance(fact, Package)}
    drivers = (fact.version for fact in facts if isinstance(fact, Driver) and fact.version and not fact.source.line)
    driver = next(drivers, None)
    return versions | {"driver": show_driver(driver)} if driver else versions


def _slim(report: Report) -> Report:
    """Without what only one job's page shows: ten thousand of them are kept."""
    return report._replace(background=Background(error=report.error))


def _error_kind(report: Report, found: Found) -> str:
    if report.error is None:
        return ""
    if report.findings and report.findings[0].cause == "host.killed":
        texts = f"{report.error.text} {found.account.state if found.account else ''}"
        return next((stop for stop, words in _STOPS.items() if re.search(words, texts)), "")
    if found.account and report.error == found.account.source:
        return found.account.words
    text = re.sub(r"^.*?(?=\b[\w.]*(?:Error|Exception)\b:)", "", report.error.text[:300], count=1)
    text = re.sub(r"(?<=srun: error: )\S+: tasks? [\d,-]+: ", "", text)
    return text if text.startswith("srun: ") else _VARYING.sub("…", text)[:160]


def _machine_cause(report: Report, incident: Incident | None) -> str | None:
    first = report.findings[0] if report.findings else None
    if first is None or first.cause in MACHINE_CAUSES:
        return first.cause if first else None
    if first.confidence == "certain" or first.cause == "not_gpu":
        return None
    return next((cause for cause in (incident.priors if incident else ()) if cause in MACHINE_CAUSES), None)


def _owner(path: str) -> int | None:
    try:
        return os.stat(path).st_uid
    except OSError:
        return None
