"""The card itself, or the display that shares it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpuwhy.cures import advice
from gpuwhy.diagnosis.cause import Answer, Cause, Remark, blocker, by_part, suspicion
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.knowledge.gpu_recovery import RESET, recovery
from gpuwhy.knowledge.xids import HARDWARE_XIDS
from gpuwhy.model.findings import ReportWarning, Step
from gpuwhy.model.inspected import measured
from gpuwhy.model.units import show_duration

if TYPE_CHECKING:
    from gpuwhy.diagnosis.readiness import Readiness
    from gpuwhy.model.installed import ProbeFailure
    from gpuwhy.model.machine_state import GpuState, Xid

_FRESH_XID_SECONDS, _RECENT_XID_SECONDS = 3600, 7 * 86400
_SURVIVABLE_XIDS = {94, *range(144, 151)}  # contained in one process, or not always fatal


def _read_xids(incident: Incident) -> Step:
    if advice.on_windows(incident):
        return Step("look for nvlddmkm errors in Event Viewer's System log, and try the job on another card")
    return Step(
        "read the kernel log (it may need root): Xid 48, 74, 79, 94, 95 or 119 is the hardware; 13, 31 or 43 is "
        "the job's own kernel",
        "dmesg -T | grep -i xid",
    )


def _health(here: Readiness, gpu: GpuState) -> Iterator[Remark]:
    recent = [xid for xid in gpu.xids if xid.number in HARDWARE_XIDS and xid.age_seconds < _RECENT_XID_SECONDS]
    fresh = [xid for xid in recent if xid.number not in _SURVIVABLE_XIDS and xid.age_seconds < _FRESH_XID_SECONDS]
    seen = [measured("the kernel log", xid.text) for xid in fresh[-2:]]
    what, certain = _defect(gpu)
    if what:
        seen.insert(0, measured("NVML", f"{gpu.label} {what}"))
    elif fresh and gpu.job_index not in here.worked:
        what = _logged(fresh[-1])
    if what:
        needed = recovery(gpu.recovery_action) if gpu.recovery_action else RESET
        command = f"sudo nvidia-smi --gpu-reset -i {gpu.position}" if needed.is_reset else None
        reset = Step(f"ask an administrator to {needed.request}", command)
        test = None if certain else Step("read its counters", f"nvidia-smi -q -d ECC,ROW_REMAPPER -i {gpu.position}")
        yield blocker(f"{gpu.label} {what}", seen, reset, test=test, where=gpu.where, action="exclude_node")
    elif recent:
        logged = measured("the kernel log", recent[-1].text)
        yield ReportWarning("gpu.health", f"{gpu.label} {_logged(recent[-1])}", (logged,))
    elif gpu.remap_pending:
        pending = f"{gpu.label} will remap a bad row of memory at its next reset"
        yield ReportWarning("gpu.health", f"{pending}; new jobs are not affected", (measured("NVML", pending),))


def _defect(gpu: GpuState) -> tuple[str | None, bool]:
    """What NVML says is wrong with it, and whether that is sure to stop a job."""
    if gpu.trouble and gpu.trouble != "forbidden":
        return f"does not answer: {gpu.reason}", gpu.trouble != "no_answer"
    if gpu.recovery_action:
        return f"needs {recovery(gpu.recovery_action).need}, the driver says", True
    if gpu.remap_failed:
        return "failed to remap a bad row of memory", True
    if gpu.ecc_uncorrected:
        return f"has had {gpu.ecc_uncorrected} uncorrected ECC errors since its last reset", False
    return None, False


def _logged(xid: Xid) -> str:
    return f"logged Xid {xid.number} {show_duration(xid.age_seconds)} ago: {HARDWARE_XIDS[xid.number]}"


def _odd_card(_: Readiness, failure: ProbeFailure) -> Iterator[Remark]:
    look = Step("look for an Xid in the kernel's log", "sudo dmesg | grep NVRM")
    yield from suspicion(failure, "the GPU may be faulty", "hung", "wrong", test=look)
    if failure.silent and failure.card and failure.twin:
        twin = measured("probe", f"the same work was right on {failure.twin.label}, of the same model")
        fix = Step(f"keep jobs off {failure.card.label}, and tell an administrator")
        seen = (failure.result.quote, twin)
        yield blocker(failure.summary, seen, fix, test=look, where=failure.card.where, action="exclude_node")


def _watchdog(incident: Incident) -> Answer | None:
    drives_display = advice.on_windows(incident) or (incident.card is not None and incident.card.display)
    if incident.symptom in ("launch_failed", "unknown_error") and drives_display and incident.fault.phase != "startup":
        return Answer("hinted", "this GPU may also drive a display, whose watchdog ends kernels that run for seconds")
    return None


CAUSES = (
    Cause(
        "hardware.fault",
        "the GPU, its memory, its link or its power failed",
        "The driver reported a fault of the card itself. No change to the job fixes it.",
        _read_xids,
        shown_by=("hardware_error",),
        supported_by=("gpu_lost",),
        action="exclude_node",
        inspect=by_part(gpu=_health, probe=_odd_card),
    ),
    Cause(
        "hardware.watchdog",
        "the display's watchdog ended a long kernel",
        "A GPU that drives a screen may not run one kernel for more than a few seconds.",
        lambda _: Step(
            "rerun with a much smaller batch, or on a GPU with no display",
            "nvidia-smi --query-gpu=index,display_active --format=csv",
        ),
        shown_by=("launch_timeout",),
        check=_watchdog,
    ),
)
