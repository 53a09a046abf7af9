"""Warnings: mistakes and alarming messages that did not cause the failure. And what could not be looked at."""

from collections.abc import Iterator

from gpuwhy.diagnosis.fates import Seen
from gpuwhy.diagnosis.fellow_processes import exposed_parameter_server
from gpuwhy.diagnosis.incident import Incident, Setting
from gpuwhy.diagnosis.outcome import Outcome
from gpuwhy.diagnosis.unserved import unserved_in
from gpuwhy.engine.waste import nan_warning
from gpuwhy.knowledge.gpu_variables import misspelt
from gpuwhy.model.facts import Fault, SpoiltLoss, Variable
from gpuwhy.model.findings import ReportWarning, Unchecked
from gpuwhy.model.symptoms import Symptom, traits
from gpuwhy.model.units import show_size

_FALLS_BACK: tuple[Symptom, ...] = (
    "no_device", "no_gpu_backend", "driver_not_found", "driver_too_old", "driver_mismatch", "cpu_build",
)  # fmt: skip
_FALLBACK_WORDS = ("Cannot dlopen some GPU libraries", "CUDAExecutionProvider")


def warnings_of(setting: Setting, faults: list[Seen], causes: list[str]) -> Iterator[ReportWarning]:
    """`causes` are those named in the findings, so that none is told twice."""
    for variable in setting.all(Variable):
        if meant := misspelt(variable.name):
            yield ReportWarning(
                "env.typo", f"{variable.name} is read by nothing; did you mean {meant}?", (variable.source,)
            )
    blamed = causes[0] if causes else ""
    if spoilt := setting.all(SpoiltLoss):
        yield nan_warning(min(spoilt, key=lambda each: each.first.step or 0))  # of many ranks, the first
    if blamed != "memory.sibling" and (server := exposed_parameter_server(setting)):
        summary = (
            "a parameter server can see the GPUs, and will reserve their memory; start it with CUDA_VISIBLE_DEVICES="
        )
        yield ReportWarning("launch.ps_has_gpus", summary, (server.source,))
    if not blamed.startswith("memory."):
        yield from _busy_cards(setting)
    if not blamed.startswith(("stack.", "device.hidden")):
        for fault in (seen.fault for seen in faults if seen.fault.weight != "clue"):
            if fault.symptom in _FALLS_BACK or any(words in fault.source.text for words in _FALLBACK_WORDS):
                yield ReportWarning(
                    "gpu.cpu_fallback", "a framework found no usable GPU, and went on with the CPU", (fault.source,)
                )
            elif fault.symptom == "arch_unsupported":
                yield ReportWarning(
                    "gpu.arch_unlisted",
                    "the framework says that its build does not list this GPU's generation",
                    (fault.source,),
                )
    if blamed == "not_gpu" and (
        beside := next((seen.fault for seen in faults if _is_beside_the_error(seen.fault)), None)
    ):
        summary = f'"{(beside.words or beside.source.text)[:100]}" came earlier, and is not what ended the job'
        yield ReportWarning("harmless.unrelated", summary, (beside.source,))
    recovered = next((seen.fault for seen in faults if seen.fault.symptom == "gpu_oom" and seen.survived), None)
    if recovered and not blamed.startswith("memory."):
        failed = sum(each.times for each in unserved_in(setting.facts) if each.symptom == "gpu_oom")
        summary = "the job ran out of GPU memory earlier, and went on"
        if failed:
            requests = "a request" if failed == 1 else f"{failed:,} requests"
            summary = f"{requests} ran out of GPU memory, and the server went on"
        yield ReportWarning("harmless.recovered", summary, (recovered.source,))


def _is_beside_the_error(fault: Fault) -> bool:
    """A GPU's message that has no warning of its own."""
    told_apart = (*_FALLS_BACK, "arch_unsupported", "gpu_oom", "ordinary_error", "unclear_error")
    return (
        fault.specificity == "exact"
        and fault.weight in ("warning", "error")
        and not traits(fault.symptom).echo
        and fault.symptom not in told_apart
    )


def _busy_cards(setting: Setting) -> Iterator[ReportWarning]:
    for device in setting.devices:
        if device.moment == "pasted" and device.total_bytes and (device.used_bytes or 0) > device.total_bytes * 0.85:
            held = f"{show_size(device.used_bytes or 0)} of {show_size(device.total_bytes)}"
            summary = f"GPU {device.index or 0} is nearly full ({held}); nothing here shows that this harmed the job"
            yield ReportWarning("gpu.busy", summary, (device.source,))


def unchecked_of(incident: Incident, causes: list[str]) -> Iterator[Unchecked]:
    """What would have told the causes apart."""
    absent = "not among the inputs"
    looked_now = any(device.moment == "now" for device in incident.devices)
    if any(cause in ("memory.taken", "memory.sibling") for cause in causes) and not incident.card:
        yield Unchecked("who held the GPU (nvidia-smi)", absent)
    if "stack.arch" in causes and not incident.capabilities:
        yield Unchecked("the GPU's model", absent)
    if "stack.arch" in causes and not incident.build:
        yield Unchecked("the framework's build", absent)
    if {"hardware.fault", "host.memory"} & set(causes) and not (incident.task or looked_now):
        yield Unchecked("the kernel log", absent)


def other_failures(incident: Incident) -> Iterator[str]:
    """Inputs are taken as one job, and a folder of unrelated logs would otherwise pass for one."""
    if incident.fault.rank is not None or incident.task:
        return
    others = {
        seen.fault.source.source
        for seen in incident.faults
        if seen.could_be_fatal
        and seen.fault.weight == "fatal"
        and seen.fault.rank is None
        and seen.fault.symptom not in (incident.symptom, incident.reported.symptom)
        and not (traits(seen.fault.symptom).echo or traits(seen.fault.symptom).vague)
    } - {incident.fault.source.source, incident.reported.source.source}
    if others:
        more = f" and {len(others) - 1} more" if len(others) > 1 else ""
        yield f"another failure is in {min(others)}{more}; if these are separate jobs, name each file, with --each"


def other_launches(outcome: Outcome, others: list[Incident]) -> Iterator[str]:
    if others and outcome.is_post:
        yield f"this file holds {len(others) + 1} separate failures; each was judged on its own"
    elif others:
        error = others[0].reported.source
        yield f"this file holds several launches; another failed at line {error.line}: {error.text[:100]}"
