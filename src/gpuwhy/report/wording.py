"""What every format says in the same words."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpuwhy.causes.registry import CAUSES
from gpuwhy.knowledge.waste import NAN
from gpuwhy.model.findings import (
    CUT_RECORD,
    Background,
    Evidence,
    Finding,
    MemorySeries,
    RankState,
    Report,
    ReportWarning,
    Step,
    Table,
    Unchecked,
    Where,
)
from gpuwhy.model.units import show_gpu, show_size

NO_FAILURE = "no failure shown"
_ENDED = {"finished": f"{NO_FAILURE}: the job finished", "interrupted": f"{NO_FAILURE}: the job was interrupted"}
_NO_FAILURE_MEANS = {
    "finished": "It reached its end, and recovered from any error on the way.",
    "interrupted": "It was stopped by hand, with Ctrl-C or from a debugger. Errors after that are only its aftermath.",
    "unknown": "Nothing here shows a failure. That is not proof that the job succeeded: a log can end early.",
}
UNEXPLAINED = "the job failed, and nothing here says why"
UNEXPLAINED_STEP = Step(
    "Give gpuwhy the whole log, from the launch to the last line, with standard error. Or rerun the job under"
    " `gpuwhy run`, which records what the driver saw."
)
RECORDED_STEP = Step("Read the job's own last lines. If you suspect the GPU or the install, test them.", "gpuwhy check")
FOLDED = "packages, libraries and settings"
ACTION_MEANS = {
    "retry": "the same job may well work if it is run again",
    "exclude_node": "run the job again on another machine",
}
RELATION_MEANS = {"job": "this job", "outside": "outside the job", "unknown": "owner unknown"}
STATE_MEANS = {
    "first": "failed first",
    "missing": "missing",
    "failed": "also failed",
    "victim": "lost a peer",
    "quiet": "no error shown",
}

Rows = tuple[tuple[str, str], ...]


class Group(NamedTuple):
    """The inputs of a sweep that share a first cause."""

    key: str  # the cause's id, "unexplained" or "ok"
    title: str
    members: tuple[tuple[str, Report], ...]


def title(cause: str) -> str:
    known = CAUSES.get(cause)
    return known.title if known else cause


def explanation(cause: str) -> str:
    known = CAUSES.get(cause)
    return " ".join(known.explanation.split()) if known else ""


def claim(finding: Finding) -> str:
    """A heading is often all that is read, so it must not sound surer than the finding."""
    return f"{'perhaps ' if finding.confidence == 'possible' else ''}{title(finding.cause)}"


def verdict(report: Report, headline: str | None = None) -> str:
    if report.findings:
        return claim(report.findings[0])
    if not headline and report.outcome == "unknown" and any(what == CUT_RECORD for what, _ in report.unchecked):
        return "the record was cut short, and does not say how the job ended"
    return headline or (UNEXPLAINED if report.failed else _ENDED.get(report.outcome, NO_FAILURE))


def no_failure_meaning(report: Report) -> str:
    if any(warning.id == NAN for warning in report.warnings):
        return "It did not crash, but its loss became NaN or infinite: see the warning."
    if report.outcome == "finished" and any(warning.id.startswith("slow.") for warning in report.warnings):
        return "It reached its end, but more slowly than it might have: see the warning."
    return _NO_FAILURE_MEANS[report.outcome]


def sentence(text: str) -> str:
    """With a capital, unless it starts with a name such as cuDNN or nvcc."""
    first = text.partition(" ")[0]
    return text[0].upper() + text[1:] if first.isalpha() and first.islower() and first != "nvcc" else text


def steps(finding: Finding, most_fixes: int | None = None) -> list[tuple[str, Step]]:
    """A cause that is only possible is worth testing before it is worth mending."""
    fixes = [("fix", _with_its_shell(step)) for step in finding.fix[:most_fixes]]
    test = [("next test", _with_its_shell(finding.next_test))] if finding.next_test else []
    return test + fixes if finding.confidence == "possible" else fixes + test


def _with_its_shell(step: Step) -> Step:
    """PowerShell would take cmd.exe's way of setting a variable in silence, and set none."""
    is_cmds = (step.command or "").startswith('set "')
    return step._replace(text=f'{step.text} (in cmd.exe; in PowerShell, write $env:NAME="value")') if is_cmds else step


def first_steps(report: Report, headline: str | None, most_fixes: int | None = None) -> list[tuple[str, Step]]:
    """What to do about the report as a whole."""
    # A fix that gives the same command says what it changes, and what that does to the results.
    same = (step for finding in report.findings[:1] for step in finding.fix if step.command == report.working_command)
    works = [("this works", next(same, Step("the job passed when run like this", report.working_command)))]
    works = works if report.working_command else []
    if report.findings:
        own = steps(report.findings[0], most_fixes)
        return works + [(label, step) for label, step in own if not (works and step.command == report.working_command)]
    unexplained_log = report.failed and not headline and report.experiments is None
    recorded = report.background.failed_after_seconds is not None or _is_in_record(report.background.error)
    return [("next", RECORDED_STEP if recorded else UNEXPLAINED_STEP)] if unexplained_log else works


def _is_in_record(error: Evidence | None) -> bool:
    return error is not None and os.path.isfile(os.path.join(os.path.dirname(error.source), "record.json"))


def leading_and_rivals(report: Report) -> tuple[list[Finding], list[Finding]]:
    """The findings that get a full account (the first, and separate faults), and the other explanations."""
    others = report.findings[1:]
    separate = [finding for finding in others if finding.confidence != "possible"]
    return [*report.findings[:1], *separate], [finding for finding in others if finding.confidence == "possible"]


def mistakes_and_harmless(report: Report) -> tuple[list[ReportWarning], list[ReportWarning]]:
    harmless = [warning for warning in report.warnings if warning.id.startswith("harmless.")]
    return [warning for warning in report.warnings if not warning.id.startswith("harmless.")], harmless


def warning_steps(warning: ReportWarning, most: int | None = None) -> list[tuple[str, Step]]:
    return [("fix", step) for step in warning.fix[:most]]


def coordinates(where: Where) -> list[tuple[str, str]]:
    file = where.file if not where.file or where.line is None else f"{where.file}:{where.line}"
    gpu = None if where.gpu is None and where.gpu_index is None else show_gpu(where.gpu, where.gpu_index)
    machine = (("rank", where.rank), ("host", where.host), ("GPU", gpu), ("kernel", where.kernel))
    named = (*machine, ("module", where.module), ("step", where.step), ("at", file))
    return [(label, str(value)) for label, value in named if value is not None]


def place(where: Where) -> str:
    """Such as "rank 3, host n2, GPU 1, at train.py:40"."""
    return ", ".join(f"{label} {value}" for label, value in coordinates(where))


def cite(evidence: Evidence) -> str:
    return evidence.source if evidence.line is None else f"{evidence.source}:{evidence.line}"


def quotations(report: Report, finding: Finding | None) -> list[Evidence]:
    """A finding's evidence. The first finding's includes the error that ended the job."""
    evidence = list(finding.evidence) if finding else []
    error = report.background.error
    if error and finding in (None, *report.findings[:1]) and all(item[:2] != error[:2] for item in evidence):
        evidence.append(error)
    return list(dict.fromkeys(evidence))


def by_reason(unchecked: Iterable[Unchecked]) -> list[tuple[list[str], str]]:
    """A folder of checkpoints is many things skipped for one reason."""
    reasons: dict[str, list[str]] = {}
    for what, why in dict.fromkeys(unchecked):
        reasons.setdefault(why, []).append(what)
    return [(things, why) for why, things in reasons.items()]


def some(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tables(report: Report) -> list[Table]:
    rows = tuple((row.change, str(row.runs), row.outcome, row.showed) for row in report.experiments or ())
    experiments = [Table("Experiments", ("change", "runs", "outcome", "what it showed"), rows)] if rows else []
    return experiments + [
        table._replace(title=sentence(table.title)) for table in report.background.tables if table.rows
    ]


def shown_and_folded(environment: Rows) -> tuple[Rows, Rows]:
    """A record's environment is some sixty rows, the machine and the framework first."""
    cards = sum(label.startswith("GPU") for label, _ in environment)
    shown = len(environment) if len(environment) <= 12 + cards else 4 + cards
    return environment[:shown], environment[shown:]


def process(series: MemorySeries) -> str:
    name = series.name if series.pid is None else f"{series.name}, pid {series.pid}"
    return f"{name}, {series.owner}" if series.owner and series.relation != "job" else name


def peak(series: MemorySeries) -> int:
    return max((held for _, held in series.points), default=0)


def card(series: MemorySeries) -> str:
    return f"GPU {series.gpu} of {series.host}" if series.host else f"GPU {series.gpu}"


def memory_table(background: Background, most: int = 12) -> Table | None:
    largest = sorted(background.memory, key=peak, reverse=True)[:most]
    rows = tuple((card(item), process(item), RELATION_MEANS[item.relation], show_size(peak(item))) for item in largest)
    return Table("GPU memory", ("card", "process", "whose", "peak"), rows) if rows else None


def rank_summary(ranks: Sequence[RankState]) -> dict[str, str]:
    """For each state, a line such as "lost a peer: ranks 0-12, 14-31, on n1, n2"."""
    lines = {}
    for state, meaning in STATE_MEANS.items():
        if members := sorted((rank for rank in ranks if rank.state == state), key=lambda rank: rank.rank):
            hosts = some(list(dict.fromkeys(rank.host for rank in members if rank.host)), 4)
            numbers = some(_runs([rank.rank for rank in members]), 8)
            lines[state] = f"{meaning}: rank{'s' * (len(members) > 1)} {numbers}" + (f", on {hosts}" if hosts else "")
    return lines


def _runs(numbers: Sequence[int]) -> list[str]:
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number <= runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return [str(first) if first == last else f"{first}-{last}" for first, last in runs]


def by_cause(named: Iterable[tuple[str, Report]]) -> list[Group]:
    """The commonest cause first, and the inputs that show no failure last."""
    members: dict[str, list[tuple[str, Report]]] = {}
    for name, report in named:
        key = report.findings[0].cause if report.findings else "unexplained" if report.failed else "ok"
        members.setdefault(key, []).append((name, report))
    titles = {"unexplained": UNEXPLAINED, "ok": NO_FAILURE}
    groups = [Group(key, titles.get(key) or title(key), tuple(reports)) for key, reports in members.items()]
    return sorted(groups, key=lambda group: (group.key == "ok", group.key == "unexplained", -len(group.members)))


def sweep_summary(named: Sequence[tuple[str, Report]]) -> str:
    return f"{sum(report.failed for _, report in named):,} of {counted(len(named), 'input')} failed"


def gist(report: Report) -> str:
    """One input's line in a sweep."""
    if report.findings:
        return f"{report.findings[0].confidence}: {report.findings[0].summary}"
    if report.background.error:
        return report.background.error.text
    return ": ".join(report.unchecked[0]) if report.unchecked and not report.warnings else _warned(report)


def _warned(report: Report) -> str:
    mistakes, _ = mistakes_and_harmless(report)
    return "warning: " + some(list(dict.fromkeys(warning.id for warning in mistakes)), 3) if mistakes else ""
