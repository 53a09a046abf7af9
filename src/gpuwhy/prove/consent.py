"""Shows what is about to be rerun, and asks."""

import contextlib
import sys
from collections.abc import Iterator

from gpuwhy.host.holders import users_of
from gpuwhy.host.task_place import host_name
from gpuwhy.host.visibility import visible_gpus
from gpuwhy.launch import console
from gpuwhy.model.errors import UserError
from gpuwhy.model.units import show_duration
from gpuwhy.prove.case import Case
from gpuwhy.prove.fitting.course import MOST_RUNS
from gpuwhy.prove.fitting.fit_report import words_for
from gpuwhy.prove.fitting.remedies import Remedies
from gpuwhy.prove.fitting.shortage import own_shortage
from gpuwhy.prove.job import Job
from gpuwhy.prove.planning import plan
from gpuwhy.prove.reserved_cards import Cards
from gpuwhy.prove.tally import PAIRS
from gpuwhy.prove.trial import Trial
from gpuwhy.record.gpu_facts import show_holder

_MOST_FILES = 10
_ANY = "other GPUs, a core dump, synchronous launches, and switches of the allocator, the libraries, cuDNN or NCCL"
_TO_FIT = "with a smaller batch or length, or another of its settings that saves memory"


def ask(job: Job, cards: Cards, earlier: Trial | None, budget_seconds: float, agreed: bool) -> None:
    """Raises UserError unless the user agrees."""
    shortage = own_shortage(earlier) if earlier else None
    savings = list(dict.fromkeys(map(words_for, Remedies(job, shortage).against(shortage, {})))) if shortage else []
    if shortage and not savings:
        return  # nothing will be run
    lines = _plan(job, cards, earlier, savings, budget_seconds)
    console.say("\n  ".join(["this job will be run again, several times", *lines]))
    if agreed:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise UserError("there is no terminal to ask on; give --yes to start")
    answer = ""
    with contextlib.suppress(KeyboardInterrupt, UnicodeError):
        print("Start? [y/N] ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline()
    if answer.strip().lower() not in ("y", "yes"):
        raise UserError("declined; nothing was run")


def _experiments(job: Job, cards: Cards, earlier: Trial | None) -> Iterator[str]:
    changes = f"chosen by its failure from {_ANY}"
    if earlier and earlier.incident:
        labels = [experiment.change.label for experiment in plan(Case(job, cards, earlier))[0]]
        changes = f"as far as is needed: {'; '.join(labels)}" if labels else "if its failure calls for any"
    yield "plan:    first unchanged"
    yield f"         then with one change a run, {changes}"
    yield f"         then, for a fix, {PAIRS} or more pairs of runs with and without it"
    if not earlier:
        yield f"         or, if its own tensors fill the GPU, at most {MOST_RUNS} runs in all, {_TO_FIT}"


def _plan(job: Job, cards: Cards, earlier: Trial | None, savings: list[str], budget_seconds: float) -> Iterator[str]:
    yield f"command: {job.command_line({}, from_its_folder=True)}"
    yield f"folder:  {job.cwd}"
    if earlier and earlier.incident:
        yield f"failure: {earlier.failure}, after {show_duration(earlier.seconds)}"
    if savings:
        yield f"plan:    at most {MOST_RUNS} runs, to find what fits, as far as is needed: {'; '.join(savings)}"
        yield "         after the first pass, the job is run unchanged, to see that it still fails"
        yield "         a setting in a file is changed only as the job reads it"
    else:
        yield from _experiments(job, cards, earlier)
    yield f"budget:  {show_duration(budget_seconds)} in all"
    if job.record and job.record.host.name != host_name(job.caller):
        yield f"warning: the job failed on host {job.record.host.name}, and this is another"
    for gpu in visible_gpus(cards.snapshot, job.variables):
        unused = earlier and earlier.used and gpu.position not in earlier.used
        if not unused and (users := users_of(gpu, cards.snapshot.driver)):
            yield f"warning: the job can use GPU {gpu.position}, and would share it with {show_holder(users[0])}"
    files = job.record.changed_files if job.record else ()
    named = ", ".join(files[:_MOST_FILES]) + (f" and {len(files) - _MOST_FILES} more" if files[_MOST_FILES:] else "")
    yield "warning: each run has the job's side effects, and overwrites its outputs" + (
        f"; these files changed during the failed run: {named}" if files else ""
    )
