"""One run of the job: what was changed, and what was seen."""

import contextlib
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from gpuwhy.diagnosis.incident import incident_of
from gpuwhy.engine.verdict import diagnose
from gpuwhy.launch.monitor.loss_from_hook import loss_warnings
from gpuwhy.logs.inputs import read_inputs
from gpuwhy.model.findings import Evidence, Report
from gpuwhy.prove import spoilt_loss
from gpuwhy.prove.failure import Failure, failure_of
from gpuwhy.record.file_names import OUTPUT_FILE
from gpuwhy.record.gpu_facts import is_working
from gpuwhy.record.load import load_record, load_timeline
from gpuwhy.record.schema import Holding

# finished: by itself. past: ended by us, having printed more than the control did before it failed.
# silent: ended by us with no such sign, so it may have hung. cut: the budget ran out first.
# measured: ended by us, as soon as its peak of memory was known, or its loss had stayed non-finite.
Ending = Literal["finished", "past", "silent", "cut", "measured"]
_NO_WORK = r"(?i)^gpuwhy: |warn|^\s*$"


class Change(NamedTuple):
    label: str
    variables: Mapping[str, str | None] = {}  # None unsets one
    wrapper: tuple[str, ...] = ()  # words before the command
    dump: bool = False
    gpus: tuple[int, ...] = ()  # to reserve for it, as nvidia-smi counts
    announcement: str | None = None  # what the job prints if the change has reached it

    @property
    def key(self) -> object:
        return tuple(sorted(self.variables.items())), self.wrapper, self.dump


CONTROL = Change("none (the control)")


class Trial:
    """A run's record, as it stands when this is made."""

    def __init__(
        self, folder: Path, ending: Ending = "finished", seen_on: frozenset[int] = frozenset(), nan_fails: bool = False
    ) -> None:
        """With `nan_fails`, a loss that has stayed non-finite is the failure of a run that has no other."""
        self.folder, self.ending = folder, ending
        self.record = load_record(folder)
        self.facts = read_inputs([str(folder)])
        self.output = output_of(folder)
        samples, _ = load_timeline(folder)
        holdings = [(use.gpu, held) for sample in samples for use in sample.gpus for held in use.holders]
        self.used = seen_on | {gpu for gpu, held in holdings if held.descendant}
        before = [(use.gpu, held) for use in self.record.before for held in use.holders]
        # Where pids are hidden, what came onto a card during the run is most likely the job itself.
        later = [(gpu, held) for gpu, held in holdings if held.relation == "outside"]
        self.neighbours: dict[int, Holding] = {
            gpu: held
            for gpu, held in sorted([*before, *later], key=lambda pair: pair[1].used_bytes or 0)
            if is_working(held) and not held.descendant
        }
        self.seconds = self.record.seconds or (samples[-1].seconds if samples else 0)
        incident = incident_of(self.facts)
        running = self.record.status is None
        self.incident = None if incident and running and incident.doubtful else incident
        hooked = loss_warnings(str(folder), self.output) if nan_fails else ()
        if nan_fails and (spoilt := spoilt_loss.as_the_failure(self.facts, self.incident, hooked)):
            self.facts, self.incident = spoilt, incident_of(spoilt)
        self.failure: Failure | None = failure_of(self.incident) if self.incident else None
        if self.failure and any(each.where.step for each in hooked):  # the hook counts from this process's start
            self.failure = self.failure._replace(began_finite=True)
        if self.failure is None and self.record.status:  # as when it ends in KeyboardInterrupt
            status = Evidence(str(folder), None, f"the job ended with status {self.record.status}")
            self.failure = Failure((status.text,), None, "child_failed", status)

    @cached_property
    def report(self) -> Report:
        return diagnose(self.facts)

    @property
    def fell_back(self) -> bool:
        """A framework said that it went on with the CPU."""
        return any(warning.id == "gpu.cpu_fallback" for warning in self.report.warnings)

    @property
    def loaded_cuda(self) -> bool:
        return any("libtorch_cpu" not in path for path in self.record.libraries)

    @property
    def is_plain_bug(self) -> bool:
        """An ordinary exception, in a job that never came near a GPU: no GPU switch can bear on it."""
        near_a_gpu = self.used or self.loaded_cuda or self.fell_back
        ordinary = self.incident is not None and self.incident.symptom == "ordinary_error"
        return ordinary and not near_a_gpu and [each.cause for each in self.report.findings[:1]] == ["not_gpu"]

    @cached_property
    def lines_before_failure(self) -> int:
        lines = self.output.split("\n")
        source = self.failure.source if self.failure else None
        error = source.line - 1 if source and source.line and source.source.endswith(OUTPUT_FILE) else len(lines)
        tracebacks = [number for number, line in enumerate(lines[:error]) if "Traceback (most recent" in line]
        return lines_of_work("\n".join(lines[: tracebacks[-1] if tracebacks else error]))

    def quote(self, pattern: str) -> Evidence | None:
        """The first line of the output that matches."""
        lines = enumerate(self.output.split("\n"), 1)
        found = next(((number, line) for number, line in lines if re.search(pattern, line)), None)
        return found and Evidence(str(self.folder / OUTPUT_FILE), found[0], found[1].strip()[:300])


def output_of(folder: Path) -> str:
    with contextlib.suppress(OSError):
        return (folder / OUTPUT_FILE).read_bytes().decode(errors="replace")
    return ""


def lines_of_work(output: str) -> int:
    """A progress bar's redraws count; a warning, which a change may add, does not."""
    return sum(not re.search(_NO_WORK, line) for line in output.splitlines())
