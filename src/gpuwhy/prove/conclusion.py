"""Turns what an inquiry has learnt into the common report."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from gpuwhy.cures.selection import fixes
from gpuwhy.cures.situation import Situation
from gpuwhy.model.facts import Assessment, Support
from gpuwhy.model.findings import Background, Evidence, Experiment, Finding, Report, Step, Unchecked
from gpuwhy.prove.case import Case
from gpuwhy.prove.fitting.fit_report import fitting_report, rows_of
from gpuwhy.prove.inquiry import Inquiry
from gpuwhy.prove.passing_changes import causes_fitting, hides_a_stray_write, sole_cause
from gpuwhy.prove.planning import plan
from gpuwhy.prove.recurrence import CEASED, SOMETIMES
from gpuwhy.prove.tally import Tally


class Result(NamedTuple):
    report: Report
    headline: str = "no cause was proven"  # for a report without findings

    @property
    def proven(self) -> bool:
        return any(finding.confidence == "certain" for finding in self.report.findings[:1])


def conclude(inquiry: Inquiry, with_commands: bool = True) -> Result:
    """Without `with_commands`, what was rerun is not the user's job, and its command line is of no use."""
    case = inquiry.case
    if case is None or (inquiry.recurrence.has_ceased and not _has_seen_the_cause(case, inquiry)):
        return _not_reproduced(inquiry)
    if inquiry.fitting:
        return _with_notes(fitting_report(case, inquiry.fitting, inquiry.stopped), inquiry, None)
    passing = [tally for tally in inquiry.tallies.values() if tally.always_passed]
    cures = [tally for tally in passing if not hides_a_stray_write(case, tally.experiment)]
    # The sharpest that is confirmed; among equals, the later is the milder.
    best = max(cures[::-1], key=lambda each: (each.confirmed, bool(sole_cause(case, each.experiment))), default=None)
    command = inquiry.job.command_line(best.experiment.change.variables) if best and with_commands else None
    report = case.report(*(_assessments(case, best, command, inquiry.recurrence.is_flaky) if best else ()))
    if report.findings:
        report = report._replace(findings=(_with_details(report, case, best), *report.findings[1:]))
    tried = [tally for tally in inquiry.tallies.values() if tally.runs]
    rows = [_row(tally, _meaning(case, tally) if tally in passing else tally.showed) for tally in tried]
    made = {tally.experiment.change.key for tally in tried}
    left = [Unchecked(each.change.label, inquiry.stopped) for each in plan(case, made)[0]] if inquiry.stopped else []
    recurrence = inquiry.recurrence
    how_often = CEASED if recurrence.has_ceased else SOMETIMES if recurrence.is_flaky else "the failure reproduces"
    if report.ruled_out and not report.findings:
        unexplained = Unchecked(f"the cause of: {case.failure.source.text}", "each of its usual causes is ruled out")
        report = report._replace(
            unchecked=tuple(unexplained if each.what == unexplained.what else each for each in report.unchecked)
        )
    report = report._replace(
        experiments=(_row(inquiry.control, f"{how_often}: {case.failure}"), *rows),
        working_command=command if best and best.confirmed and not best.doubt else None,
        unchecked=tuple(dict.fromkeys([*left, *inquiry.unchecked, *report.unchecked])),
    )
    return _with_notes(report, inquiry, best)


def _has_seen_the_cause(case: Case, inquiry: Inquiry) -> bool:
    """A core dump, or a cure that was confirmed while the control still failed, outlasts the failure."""
    return bool(case.proven and case.evidence) or any(tally.confirmed for tally in inquiry.tallies.values())


def _with_notes(report: Report, inquiry: Inquiry, cure: Tally | None) -> Result:
    notes = [*_notes(inquiry, Result(report).proven, cure), *report.background.notes]
    result = Result(report._replace(background=report.background._replace(notes=tuple(notes))))
    return result._replace(headline=f"{SOMETIMES}, and {result.headline}") if inquiry.recurrence.is_flaky else result


def _assessments(case: Case, cure: Tally, command: str | None, flaky: bool) -> Iterator[Assessment]:
    experiment, label = cure.experiment, cure.experiment.change.label
    fitting, sole = causes_fitting(case, experiment), sole_cause(case, experiment)
    evidence = (Evidence("reruns", None, f"{label}: {cure.counts() if cure.pairs else cure.outcome()}"),)
    if not cure.confirmed:
        test = Step(
            "repeat this and the unchanged job in turn, four times each, or give prove a larger --budget", command
        )
    else:
        test = Step("run this to its end, and watch that it works on the GPU", command)
    if sole and cure.confirmed:
        summary = (case.proven == sole and case.answers[sole].summary) or experiment.meaning
        keep = [Step(f"run it with this change: {label}", command)] if cure.doubt or command is None else []
        usual = [step for step in fixes(Situation(case.incident), sole) if not _sets_a_variable(step, cure)]
        fix = (*keep, *usual) or (Step(f"keep this change: {label}", command),)
        support: Support = "shown" if not cure.doubt else case.support(sole) if case.points_at(sole) else "hinted"
        yield Assessment(sole, support, summary, (*evidence, *case.answers[sole].evidence), fix, test)
    elif cure.confirmed or not flaky:
        settled = cure.confirmed and not cure.doubt
        kind = "a workaround, which fits other causes too" if settled else "which is not confirmed"
        for cause in fitting:
            if case.is_suspect(cause) and not case.points_at(cause, "supported") and not case.proven:
                summary = f"the job passes with this change, {kind}: {label}"
                yield Assessment(cause, "hinted", summary, evidence, next_test=None if settled else test)
    if case.proven and case.proven not in (*fitting, "not_gpu") and case.weight(fitting[0] if fitting else ""):
        # The logs say one thing, and the cure another.
        answer = case.answers[case.proven]
        yield Assessment(case.proven, "supported", answer.summary, answer.evidence, next_test=test)


def _sets_a_variable(step: Step, cure: Tally) -> bool:
    """Such advice is a guess at the command that has now been tested."""
    return any(f"{name}=" in (step.command or "") for name in cure.experiment.change.variables)


def _with_details(report: Report, case: Case, cure: Tally | None) -> Finding:
    first = report.findings[0]
    advice = [cure.experiment.advice] if cure and cure.confirmed and cure.experiment.advice else []
    return first._replace(
        where=first.where.updated(case.where),
        evidence=tuple(dict.fromkeys([*case.evidence, *first.evidence])),
        fix=(*advice, *first.fix),
    )


def _meaning(case: Case, cure: Tally) -> str:
    if hides_a_stray_write(case, cure.experiment):
        return "not a fix: a kernel's bad access is only hidden by another layout or timing"
    fitting, sole = causes_fitting(case, cure.experiment), sole_cause(case, cure.experiment)
    fits = f"it fits {', '.join(fitting)}" if fitting else "it names no cause"
    if not cure.confirmed:
        return f"not confirmed{f': {cure.counts()}' if cure.pairs else ''}; {fits}"
    if cure.doubt:
        return f"perhaps a fix, but {cure.doubt}; {fits}"
    return f"a fix for {sole}: {cure.counts()}" if sole else f"a workaround: {cure.counts()}; {fits}"


def _row(tally: Tally, showed: str) -> Experiment:
    return Experiment(tally.experiment.change.label, tally.runs, tally.outcome(), showed)


def _notes(inquiry: Inquiry, proven: bool, cure: Tally | None) -> Iterator[str]:
    if not proven:
        found = "; a workaround was found" if cure and cure.confirmed and not cure.doubt else ""
        yield f"no cause was proven{found}"
    if inquiry.case and inquiry.case.control.is_plain_bug and not inquiry.tallies:
        yield "no change was tried: the job loaded no GPU library and held no GPU"
    yield from _notes_on_the_runs(inquiry)


def _notes_on_the_runs(inquiry: Inquiry) -> Iterator[str]:
    if (inquiry.failure or inquiry.case) and (remark := inquiry.recurrence.remark()):
        yield remark
    if inquiry.stopped:
        yield f"the experiments stopped early: {inquiry.stopped}"
    if inquiry.bench.folder:
        yield f"the runs' records are in {shlex.quote(str(inquiry.bench.folder))}"


def _not_reproduced(inquiry: Inquiry) -> Result:
    control, failure = inquiry.control, inquiry.failure
    if inquiry.stopped and not control.runs:
        headline = f"nothing was proven: {inquiry.stopped} before the job had failed"
    elif inquiry.other_failure:
        headline = f"{CEASED}; the job now fails with {inquiry.other_failure}"
    else:
        headline = CEASED
    notes = list(_notes_on_the_runs(inquiry))
    if folder := inquiry.job.folder or (inquiry.case and inquiry.case.control.folder):
        notes.append(f"what the failed run itself shows: gpuwhy explain {shlex.quote(str(folder))}")
    void = "nothing: the unchanged job no longer fails in this way"
    tried = [tally for tally in inquiry.tallies.values() if tally.runs]
    rows = [_row(tally, void if tally.outcomes["passed"] else tally.showed) for tally in tried]
    rows += [row._replace(showed=void) for row in rows_of(inquiry.fitting)] if inquiry.fitting else []
    unchecked = (Unchecked(f"the cause of: {failure.source.text}", headline),) if failure else ()
    report = Report(
        bool(failure or inquiry.other_failure),
        unchecked=unchecked,
        experiments=(_row(control, headline), *rows) if control.runs else (),
        background=Background(shlex.join(inquiry.job.words), notes=tuple(notes), error=failure and failure.source),
    )
    return Result(report, headline)
