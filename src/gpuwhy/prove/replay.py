"""Without the job: rebuilds the convolution that a log describes, and runs it alone on each GPU."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpuwhy.diagnosis.incident import incident_of
from gpuwhy.engine.verdict import diagnose, ranking
from gpuwhy.host.gpus import Gpu
from gpuwhy.host.visibility import exposing
from gpuwhy.launch.monitor import job_software
from gpuwhy.model.errors import UserError
from gpuwhy.model.facts import Assessment, Convolution, Fact
from gpuwhy.model.findings import Evidence, Experiment, Report, Step, Unchecked
from gpuwhy.model.units import GIB
from gpuwhy.prove import sizing
from gpuwhy.prove.bench import Bench, OutOfBudget, Point
from gpuwhy.prove.conclusion import Result, conclude
from gpuwhy.prove.failure import Failure
from gpuwhy.prove.inquiry import Inquiry
from gpuwhy.prove.job import Job
from gpuwhy.prove.recurrence import Recurrence
from gpuwhy.prove.trial import Change, Trial

_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "scripts", "convolution.py")
_USUAL_RUN, _COLD_START = Point(5, 1 << 30), 8  # the script prints nothing until it is done
_IF_UNKNOWN_BYTES = 2 * GIB  # where the GPU shares the host's memory, NVML gives no figure
_STACK = ("stack.lib_mismatch", "stack.arch", "stack.known_bug")
_EARLIER = ("code.illegal_access", "memory.exhausted", "memory.taken", "code.index")
_WITH_THE_JOB = Step("have the job itself rerun, by giving its command after `gpuwhy prove --`")


class _Run(NamedTuple):
    gpu: Gpu
    job: Job
    trial: Trial
    outcome: str
    shrunk: bool
    label: str


class Replay:
    def __init__(self, facts: Sequence[Fact], failure: Failure, python: str | None, caller: Mapping[str, str]) -> None:
        self._facts, self._failure, self._caller = facts, failure, caller
        self._call = next(fact for fact in facts if isinstance(fact, Convolution))
        sizing.validate(self._call)
        self._python = _python_with_torch(python, caller)
        self._runs: list[_Run] = []
        self._unchecked: list[Unchecked] = []

    def conduct(self, bench: Bench) -> Result:
        cards = bench.cards
        if not cards.allowed:
            why = cards.snapshot.failure.reason if cards.snapshot.failure is not None else "none is visible"
            raise UserError(f"there is no GPU to replay the convolution on ({why}); run this where the job failed")
        try:
            for gpu in cards.allowed:
                self._run_on(gpu, bench)
        except (OutOfBudget, KeyboardInterrupt) as stop:
            why = "the budget ran out" if isinstance(stop, OutOfBudget) else "it was interrupted"
            self._unchecked.append(Unchecked("the rest of the replay", why))
            return self._result(self._report([]), bench)
        failing = [run for run in self._runs if run.outcome == "failed the same way"]
        if not failing:
            return self._result(self._report(list(self._on_none())), bench)
        # The script is now a job that fails as the user's did, and can be examined as one.
        inquiry = Inquiry(failing[0].job, bench, failing[0].trial.failure, failing[0].trial)
        inquiry.conduct()
        found = conclude(inquiry, with_commands=False)
        if inquiry.stopped:
            self._unchecked.append(Unchecked("the rest of the replay", inquiry.stopped))
        assessments = list(self._on_some(failing, inquiry.recurrence))
        if found.proven:
            proof = found.report.findings[0]
            summary = f"in a replay of its convolution: {proof.summary}"
            assessments = [Assessment(proof.cause, "shown", summary, proof.evidence)]
        report = self._report(assessments)
        if found.proven:
            where = report.findings[0].where._replace(gpu_uuid=failing[0].gpu.uuid)
            report = report._replace(findings=(report.findings[0]._replace(where=where),))
        return self._result(report._replace(experiments=found.report.experiments), bench)

    def _run_on(self, gpu: Gpu, bench: Bench) -> None:
        cards, label = bench.cards, f"the convolution alone on GPU {gpu.position}"
        if not cards.hold(gpu):  # even a context could crash whoever is using it
            self._unchecked.append(Unchecked(label, cards.obstacles[gpu.uuid]))
            return
        call = sizing.fitted(self._call, cards.held[0].free_bytes or _IF_UNKNOWN_BYTES)
        if call is None:
            self._unchecked.append(
                Unchecked(label, "it does not fit in the card's free memory, however small its input")
            )
        else:
            variables = {**self._caller, **exposing(cards.snapshot, [gpu])}
            job = Job((self._python, _SCRIPT, sizing.argument(call)), os.getcwd(), variables, self._caller)
            shrunk = call != self._call
            change = Change(label + (f", with its input cut to {list(call.input_shape)}" if shrunk else ""))
            trial = bench.run(job, change, _USUAL_RUN, self._outcome, _COLD_START)
            self._runs.append(_Run(gpu, job, trial, self._outcome(trial), shrunk, change.label))
        cards.keep_only([])

    def _outcome(self, trial: Trial) -> str:
        if trial.failure:
            return "failed the same way" if trial.failure.error == self._failure.error else "failed differently"
        return "passed" if trial.quote(r"^replayed with torch") else "did not finish"

    def _on_none(self) -> Iterator[Assessment]:
        if {run.outcome for run in self._runs} != {"passed"}:
            return
        whole = not any(run.shrunk for run in self._runs)
        passed = "the convolution alone passes here" + ("" if whole else ", with a smaller input")
        evidence = tuple(filter(None, (run.trial.quote(r"^replayed with torch") for run in self._runs[:1])))
        summary = f"{passed}, which points at something earlier in the job, or at what else held the card then"
        read = [finding.cause for finding in diagnose(self._facts).findings]
        for cause in dict.fromkeys(each for each in (*read, *_EARLIER) if each in _EARLIER):
            yield Assessment(cause, "hinted", summary, evidence, next_test=_WITH_THE_JOB)
        if whole and not self._unchecked:
            for cause in ("stack.arch", "stack.lib_mismatch"):
                yield Assessment(cause, "contradicted", f"{passed}, if this is the job's machine and Python")

    def _on_some(self, failing: list[_Run], recurrence: Recurrence) -> Iterator[Assessment]:
        pointers = [] if recurrence.has_ceased else list(self._pointers(failing))
        incident = incident_of(self._facts)
        asked = [each.cause for each in ranking(incident, pointers)] if incident else []
        yield from {each.cause: each for each in (*pointers, *recurrence.contradicted(asked))}.values()

    def _pointers(self, failing: list[_Run]) -> Iterator[Assessment]:
        names = ", ".join(str(run.gpu.position) for run in failing)
        passing = [run.gpu for run in self._runs if run.outcome == "passed"]
        evidence: tuple[Evidence, ...] = tuple(run.trial.failure.source for run in failing[:1] if run.trial.failure)
        if passing:
            summary = f"the convolution alone fails on GPU {names} and passes on GPU {passing[0].position}"
            summary += ", which points at that card"
            alike = any(gpu.name == failing[0].gpu.name for gpu in passing)
            causes = ["hardware.fault"] if alike else ["stack.arch", "hardware.fault"]
        else:
            summary = f"the convolution alone fails on every GPU tried ({names}), which points at the software stack"
            causes = [*_STACK, *(["hardware.fault"] if len(failing) == 1 else [])]
        yield from (Assessment(cause, "hinted", summary, evidence) for cause in causes)
        for cause in ("code.index", "device.placement", "memory.taken"):
            yield Assessment(cause, "contradicted", "the convolution fails in the same way alone, on an idle card")

    def _report(self, assessments: list[Assessment]) -> Report:
        """A replay that proves nothing does not overrule what the log itself supports."""
        firm = {finding.cause for finding in diagnose(self._facts).findings if finding.confidence != "possible"}
        kept = [each for each in assessments if each.support == "shown" or each.cause not in firm]
        return diagnose([*self._facts, *kept])

    def _result(self, report: Report, bench: Bench) -> Result:
        rows = [Experiment(run.label, 1, run.outcome, self._showed(run)) for run in self._runs]
        notes = [f"the log's convolution was replayed with {self._python}; the job itself was not run"] * bool(rows)
        notes += [f"the runs' records are in {bench.folder}"] * bool(bench.folder)
        report = report._replace(
            experiments=(*rows, *(report.experiments or ())),
            unchecked=(*self._unchecked, *report.unchecked),
            background=report.background._replace(notes=(*notes, *report.background.notes)),
        )
        return Result(report)

    def _showed(self, run: _Run) -> str:
        if run.outcome == "passed":
            return "this card and stack can run it"
        if run.outcome == "failed differently":
            return f"another failure, for `gpuwhy check` to examine: {run.trial.failure}"
        return "the failure needs nothing of the job" if run.trial.failure else "nothing: it hung, or is very slow"


def _python_with_torch(given: str | None, caller: Mapping[str, str]) -> str:
    python = shutil.which(given) if given else shutil.which("python") or shutil.which("python3")
    found = python and job_software.installation(python, caller)
    if not found or "torch" not in found.packages:
        raise UserError(
            f"the replay needs the job's PyTorch, and {python or given or 'python'} has none; give --python"
        )
    return found.python
