"""Experiments that make a failure show more of itself."""

import os
import shutil
from collections.abc import Iterator

from gpuwhy.diagnosis.occupancy import out_of_memory
from gpuwhy.model.facts import Assessment, Fault, Support
from gpuwhy.model.findings import Unchecked, Where
from gpuwhy.model.symptoms import Symptom
from gpuwhy.model.units import parse_version
from gpuwhy.prove.case import STRAY, Case, Reading
from gpuwhy.prove.experiment import Experiment
from gpuwhy.prove.failure import ASSERTIONS, BAD_ACCESSES, KERNEL_FAULTS
from gpuwhy.prove.trial import Change, Trial
from gpuwhy.record.side_logs import DUMP_DRIVER

_IN_KERNELS = (STRAY, "code.index", "code.numeric")
# What a library reports when an earlier kernel has faulted.
_ECHOES = ("library_failed", "handle_failed", "unknown_error", "unknown_gpu_error", "invalid_value", "nccl_cuda")
_ON_THE_CPU: dict[Symptom, str] = {
    "index_error": "code.index",
    "not_finite": "code.numeric",
    "shape_mismatch": "code.shape",
}
_NEEDS_A_GPU = ("no_device", "no_gpu_backend", "bad_ordinal", "driver_not_found")


def core_dump(case: Case) -> Iterator[Experiment | Unchecked]:
    if case.incident.fault.kernel or case.where.kernel or not any(map(case.weight, _IN_KERNELS)):
        return
    if parse_version(case.cards.snapshot.driver or "") < DUMP_DRIVER:
        yield Unchecked("a core dump", f"a light one needs driver {DUMP_DRIVER[0]} or later")
    else:
        yield Experiment(Change("a core dump armed", dump=True), _IN_KERNELS, read=_read_dump, cures=False, promise=1.2)


def _read_dump(case: Case, trial: Trial) -> Reading | None:
    dumps = (fact for fact in trial.facts if isinstance(fact, Fault) and fact.source.text.startswith("GPU core dump"))
    dumped = next(dumps, None)
    if dumped and trial.failure and (trial.failure.is_same(case.failure) or trial.failure.place == case.failure.place):
        where = Where(kernel=dumped.kernel)
        return Reading(dumped.source.text, clearer=True, evidence=(dumped.source,), where=where)
    if any(warning.id == "launch.no_dump" for warning in trial.record.warnings):
        return Reading("nothing: the job has its own settings for core dumps")
    return Reading("no kernel faulted", clean_look="dump") if _is_clean(case, trial) else None


def synchronous_launches(case: Case) -> Iterator[Experiment]:
    if case.job.variables.get("CUDA_LAUNCH_BLOCKING") != "1" and any(map(case.weight, _IN_KERNELS)):
        change = Change("synchronous launches", {"CUDA_LAUNCH_BLOCKING": "1"})
        # A pass means a race between streams, which is hidden and not mended.
        causes = (*filter(case.weight, _IN_KERNELS), "stack.known_bug")
        yield Experiment(change, causes, read=_read_synchronous, moves_memory=True, slowdown=2)


def _read_synchronous(case: Case, trial: Trial) -> Reading | None:
    if _is_its_kernel_fault(case, trial):
        frame = trial.incident.user_frame if trial.incident else None
        if frame is None or trial.failure is None:
            return Reading("a kernel faulted", clearer=True)
        showed = f"a kernel faulted at {os.path.basename(frame.file)}:{frame.line}, or in an unchecked launch before it"
        return Reading(showed, clearer=True, where=Where(file=frame.file, line=frame.line))
    return Reading("no earlier launch reported a fault", clean_look="synchronous") if _is_clean(case, trial) else None


def sanitizer(case: Case) -> Iterator[Experiment | Unchecked]:
    if not case.weight(STRAY):
        return
    variables = case.job.variables
    toolkits = [os.path.join(home, "bin") for home in (variables.get("CUDA_HOME"), "/usr/local/cuda") if home]
    tool = shutil.which("compute-sanitizer", path=os.pathsep.join([*os.get_exec_path(variables), *toolkits]))
    if tool is None:
        yield Unchecked("compute-sanitizer", "it is not installed")
        return
    flags = ("--tool", "memcheck", "--target-processes", "all", "--report-api-errors", "no", "--print-limit", "3")
    # Inside PyTorch's cache, an overrun lands in memory that the process owns.
    change = Change("compute-sanitizer", {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}, (os.path.abspath(tool), *flags))
    yield Experiment(change, (STRAY,), read=_read_sanitizer, cures=False, slowdown=10, promise=0.6)


def _read_sanitizer(case: Case, trial: Trial) -> Reading | None:
    seen = next((fact for fact in trial.facts if isinstance(fact, Fault) and fact.library == "sanitizer"), None)
    if seen is None:
        clean = trial.quote(r"ERROR SUMMARY: 0 errors") and _is_clean(case, trial)
        return Reading("no bad access", clean_look="sanitizer") if clean else None
    address = trial.quote(r"= +(?:Address|Access (?:at|to)) 0x[0-9a-f]+")
    evidence = (seen.source, *filter(None, [address]))
    wrote = " read " not in seen.source.text
    summary = f"kernel {seen.kernel or 'of unknown name'} {'wrote' if wrote else 'read'} outside its memory"
    showed = summary + (f": {address.text.strip('= ')}" if address else "")
    # Healthy programs read a little past their buffers, and that explains no error but a kernel's own fault.
    echo = case.incident.symptom in ("library_failed", "unknown_error") and not out_of_memory(case.incident)
    if case.incident.symptom in BAD_ACCESSES | {"launch_failed"} or (wrote and echo):
        if case.where.kernel not in (None, seen.kernel):
            return Reading(f"{showed}; the core dump named another kernel")
        return Reading(showed, (Assessment(STRAY, "shown", summary),), True, evidence, Where(kernel=seen.kernel))
    return Reading(f"{showed}, which may be harmless", (Assessment(STRAY, "hinted", summary, evidence),))


def no_gpu(case: Case) -> Iterator[Experiment]:
    if case.incident.symptom not in _NEEDS_A_GPU and not case.is_open:
        change = Change("no GPU", {"CUDA_VISIBLE_DEVICES": ""})
        causes = tuple(_ON_THE_CPU.values())
        yield Experiment(change, causes, read=_read_cpu, cures=False, leaves_the_gpu=True, slowdown=5, promise=0.7)


def _read_cpu(case: Case, trial: Trial) -> Reading | None:
    incident = trial.incident
    if incident is None or trial.failure is None or trial.used:
        return None
    cause = _ON_THE_CPU.get(incident.symptom)
    if incident.symptom in _NEEDS_A_GPU:
        return Reading("nothing: the job does not run without a GPU")
    if cause is None or not case.weight(cause):
        return None
    # A job can take another path on the CPU, and meet another bug there.
    asserted = case.incident.symptom in ASSERTIONS and cause != "code.shape"
    support: Support = "shown" if asserted or trial.failure.place == case.failure.place is not None else "hinted"
    frame, source = incident.user_frame, incident.fault.source
    assessment = Assessment(cause, support, f"on the CPU, the job fails with {trial.failure}", (source,))
    if support != "shown":
        return Reading(f"the CPU's error: {trial.failure}", (assessment,))
    where = frame and Where(file=frame.file, line=frame.line)
    return Reading(f"the readable error: {trial.failure}", (assessment,), evidence=(source,), where=where)


def _is_its_kernel_fault(case: Case, trial: Trial) -> bool:
    """Whether a kernel faulted in this run, and that is what the control's error reported."""
    if trial.failure is None or trial.failure.root not in KERNEL_FAULTS:
        return False
    return trial.failure.is_same(case.failure) or case.failure.root in _ECHOES


def _is_clean(case: Case, trial: Trial) -> bool:
    failure = trial.failure
    return bool(failure and failure.is_same(case.failure) and not {failure.root, case.incident.symptom} & KERNEL_FAULTS)


DEFINITIONS = (core_dump, synchronous_launches, sanitizer, no_gpu)
