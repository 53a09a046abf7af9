"""One `gpuwhy prove`, from what the user gave to the result."""

from collections.abc import Sequence

from gpuwhy.diagnosis.incident import incident_of
from gpuwhy.host.nvml import Nvml
from gpuwhy.launch.job_variables import given_variables
from gpuwhy.logs.inputs import read_inputs
from gpuwhy.model.errors import UserError
from gpuwhy.model.facts import Convolution
from gpuwhy.prove import consent, spoilt_loss
from gpuwhy.prove.bench import Bench
from gpuwhy.prove.conclusion import Result, conclude
from gpuwhy.prove.failure import failure_of
from gpuwhy.prove.inquiry import Inquiry
from gpuwhy.prove.job import find_record, job_of_command, job_of_record
from gpuwhy.prove.replay import Replay
from gpuwhy.prove.reserved_cards import Cards
from gpuwhy.prove.trial import Trial
from gpuwhy.record import store
from gpuwhy.record.side_logs import without_inherited


def prove(path: str | None, words: Sequence[str], budget_seconds: float, agreed: bool, python: str | None) -> Result:
    """`path` is a record or a log. Only a record, or `words`, ever gives a command to run."""
    caller = without_inherited(given_variables())
    folder = find_record(path) if path else None if words else store.latest_failure(spoilt_loss.is_why_it_is_rerun)
    failure = earlier = None
    if folder and not words:
        job = job_of_record(folder.absolute(), caller, budget_seconds)
        earlier = Trial(folder, nan_fails=True)
        failure = earlier.failure
    elif path:
        facts = read_inputs([path])
        incident = incident_of(facts)
        if spoilt := spoilt_loss.as_the_failure(facts, incident):
            facts, incident = spoilt, incident_of(spoilt)
        if incident is None:
            raise UserError(f"{path} shows no failure, so there is nothing to prove")
        failure = failure_of(incident)
        if not words:
            if not any(isinstance(fact, Convolution) for fact in facts):
                raise UserError(
                    f"{path} is not a record, and has no convolution to replay; add `-- COMMAND` to rerun its job"
                )
            replay = Replay(facts, failure, python, caller)
            with Nvml() as nvml, Cards(nvml, caller) as cards, Bench(cards, budget_seconds) as bench:
                return replay.conduct(bench)
    if python:
        raise UserError("--python is only for replaying a log; a job is rerun with its own interpreter")
    if words:
        job = job_of_command(words, caller)
    with Nvml() as nvml, Cards(nvml, caller) as cards:
        consent.ask(job, cards, earlier, budget_seconds, agreed)
        cards.snapshot = nvml.snapshot()  # the answer may have been long in coming
        with Bench(cards, budget_seconds) as bench:
            inquiry = Inquiry(job, bench, failure, earlier)
            inquiry.conduct()
            return conclude(inquiry)
