"""Puts what the search found into the common report: the runs, the cure, and what it may do to the results."""

import re
from collections.abc import Iterator

from gpuwhy.knowledge.setting_roles import Role
from gpuwhy.model.facts import Assessment
from gpuwhy.model.findings import Evidence, Experiment, Report, Step, Unchecked
from gpuwhy.model.units import show_size
from gpuwhy.prove.case import Case
from gpuwhy.prove.fitting.course import MOST_RUNS, Attempt, Course
from gpuwhy.prove.fitting.knobs import Values
from gpuwhy.prove.fitting.leaner import Switch
from gpuwhy.prove.fitting.remedies import Remedy
from gpuwhy.prove.fitting.shortage import Shortage
from gpuwhy.prove.recurrence import SOMETIMES
from gpuwhy.prove.trial import CONTROL

_EFFECTS: dict[Role, str] = {
    "length": "results change, since the inputs or outputs are smaller",
    "dimension": "results change, since the inputs are smaller",
    "precision": "results can change with the lower precision",
    "dtype": "results can change with the lower precision",
    "optimizer": "results change with another optimizer, which may need another learning rate",
    "adapter": "results change, since only adapters are trained",
    "quantise": "results change with quantised weights",
    "checkpointing": "checkpointing keeps the results, and makes each step slower",
    "foreach": "the optimizer then updates one tensor at a time, with the same results",
    "offload": "offloading keeps the results, and is slower",
    "eval_accumulation": "the predictions are then gathered in the host's memory",
}


def fitting_report(case: Case, course: Course, stopped: str | None) -> Report:
    report, ledger, cure = case.report(), course.first.ledger, course.cure
    first = report.findings[0]
    if cure and first.confidence != "certain" and not case.control.neighbours:
        report = case.report(Assessment(first.cause, "shown", first.summary, first.evidence, first.fix))
        first = report.findings[0]
    if cure:
        measured = Evidence("reruns", None, f"{cure.alteration.label}: {cure.outcome}; {cure.seen}")
        # Any other command, or advice on the batch, is a guess at what has now been run.
        others = [step for step in first.fix if not (step.command or "batch" in step.text)][:1]
        first = first._replace(evidence=(*first.evidence, measured), fix=(_fix(cure, course.first), *others))
    else:  # what has just been tried is no advice
        futile = "prove finds" + "|lower the batch" * any(map(_changes_the_batch, course.attempts))
        first = first._replace(fix=tuple(step for step in first.fix if not re.search(futile, step.text)) or first.fix)
    shown = (
        f"it held {show_size(ledger.allocated_bytes)} and wanted {show_size(ledger.wanted_bytes)} more, with room for "
        f"{show_size(ledger.room_bytes)}; {show_size(ledger.fixed_bytes)} is needed before any batch"
    )
    tally, is_flaky = course.recurrence.control, course.recurrence.is_flaky
    control = Experiment(
        CONTROL.label if tally.runs else "none (the record)",
        tally.runs,
        tally.outcome() if is_flaky else "ran out of memory",
        f"{SOMETIMES}: {shown}" if is_flaky else shown,
    )
    why_not = stopped or f"the search makes at most {MOST_RUNS} runs"
    if tally.outcomes["passed"]:
        why_not = "the unchanged job passes too, so a few runs cannot tell a fix from luck"
    left = [] if cure else [Unchecked(words_for(remedy), why_not) for remedy in course.untried]
    if cure and not (course.recheck and course.recheck.verdict == "short"):
        why = f"when rerun, it {course.recheck.outcome}" if course.recheck else why_not
        left.append(Unchecked("whether the unchanged job still runs out of memory", why))
    return report._replace(
        findings=(first, *report.findings[1:]),
        experiments=(control, *rows_of(course)),
        working_command=cure.alteration.command if cure and not cure.alteration.edits else None,
        unchecked=tuple(dict.fromkeys([*left, *report.unchecked])),
        background=report.background._replace(notes=(*_notes(course), *report.background.notes)),
    )


def _changes_the_batch(attempt: Attempt) -> bool:
    return attempt.verdict in ("short", "unreached") and any(knob.role == "batch" for knob in attempt.alteration.values)


def words_for(remedy: Remedy) -> str:
    if isinstance(remedy, Switch):
        return f"{remedy.knob.name} set to {remedy.value}"
    if remedy.accumulation and remedy.is_divided:
        return f"a higher {remedy.accumulation.name}"
    return f"a lower {remedy.knobs[0].name}" + (f", with {remedy.accumulation.name}" if remedy.accumulation else "")


def rows_of(course: Course) -> Iterator[Experiment]:
    for attempt in course.attempts:
        showed = f"{attempt.seen}; chosen as: {attempt.why}" if attempt.why else attempt.seen
        is_luck = attempt.verdict == "fits" and not course.cure
        showed = f"no proof of a fix, since the unchanged job passed too; {showed}" if is_luck else showed
        yield Experiment(attempt.alteration.label, 1, attempt.outcome, showed)
    if (again := course.recheck) and again.verdict not in ("fits", "short"):
        yield Experiment("none (again)", 1, again.outcome, f"nothing: {again.seen}")


def _notes(course: Course) -> Iterator[str]:
    if course.first.is_leak and not course.attempts:
        yield "no change was tried: memory is kept from step to step, so a smaller batch would only fail later"
    elif not course.attempts and not course.untried:
        yield "no change was tried: no setting was found that would make it fit"
    elif not course.cure and not course.recurrence.control.outcomes["passed"]:
        yield "no setting that was tried makes it fit"


def _fix(cure: Attempt, first: Shortage) -> Step:
    change = cure.alteration
    what = f"edit {'; and '.join(change.edits)}" if change.edits else f"run it with {change.label}"
    if change.edits and change.has_new_command:
        what += ", and run this"
    how_far = "ran to its end" if cure.trial.ending == "finished" else "ran well past the failure"
    peak = f", with a peak of {show_size(cure.peak)} of {show_size(first.ledger.room_bytes)}" if cure.peak else ""
    text = "; ".join([f"{what} (it {how_far}{peak})", *dict.fromkeys(_effects(change.values, first))])
    return Step(text, change.command if change.has_new_command else None)


def _may_train(shortage: Shortage) -> bool:
    """JAX has no optimizers to be seen."""
    return shortage.side == "training" and (shortage.ledger.census.framework == "jax" or shortage.phase == "backward")


def _effects(values: Values, first: Shortage) -> Iterator[str]:
    batches = [knob for knob in values if knob.role == "batch" or knob.name.lower() in ("b", "-b")]
    batch = next((knob for knob in batches if knob.side != "evaluation"), None)
    steps = next((knob for knob in values if knob.role == "accumulation"), None)
    if steps:
        before = (batch.number if batch else 1) * (steps.number or 1)
        after = int(values[batch]) * int(values[steps]) if batch else before
        effective = (
            f"the effective batch goes from {before} to {after}" if after != before else "the effective batch is kept"
        )
        yield f"{effective}, though batch norm, and a loss that compares samples, see only the smaller one"
    elif batch and (first.takes_steps or _may_train(first)):
        yield (
            f"results can change: each step now sees {values[batch]} samples and not {batch.value}, unless the program "
            "accumulates gradients to make up for it"
        )
    yield from (_EFFECTS[knob.role] for knob in values if knob not in batches and knob.role in _EFFECTS)
