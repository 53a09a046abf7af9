"""The job asks for a GPU that it cannot have, or uses the wrong one."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpuwhy.cures import advice
from gpuwhy.diagnosis.cause import Answer, Cause, Remark, answer, blocker, by_part, step
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.diagnosis.second_gpu import second_gpu
from gpuwhy.knowledge.gpu_variables import hides_every_gpu, visible_indices
from gpuwhy.model.facts import Assessment, Variable
from gpuwhy.model.findings import ReportWarning, Step
from gpuwhy.model.inspected import measured
from gpuwhy.model.units import show_version

if TYPE_CHECKING:
    from gpuwhy.diagnosis.readiness import Readiness
    from gpuwhy.model.machine_state import GpuState, Machine

_ASK_SMI = Step("see what the driver's own tool says", "nvidia-smi")
_ASK_SLURM = Step("ask Slurm for a GPU", "srun --gpus 1 gpuwhy check")
_GIVE_CONTAINER = Step(
    "start the container again with GPUs: `docker run --gpus all`, `apptainer exec --nv`, or a limit of "
    "`nvidia.com/gpu` in Kubernetes"
)


def _card_count(incident: Incident) -> int:
    return len({device.index for device in incident.devices if device.total_bytes and device.index is not None})


def _hiding_variable(incident: Incident) -> Variable | None:
    visible, count = incident.variable("CUDA_VISIBLE_DEVICES"), _card_count(incident)
    if visible is None:
        return None
    past_the_end = count and visible.value[:1].isdigit() and not visible_indices(visible.value, [""] * count)
    return visible if hides_every_gpu(visible.value) or past_the_end else None


def _hidden(incident: Incident) -> Answer | None:
    if hiding := _hiding_variable(incident):
        return answer("shown", f"CUDA_VISIBLE_DEVICES={hiding.value[:40]!r} hides every GPU from the job", hiding)
    if incident.clue("driver_mismatch", "driver_not_loaded", "fabric_not_ready", "driver_too_old", "gpu_lost"):
        return None
    if "NVML: Unknown Error" in incident.fault.event.message and not incident.platform.container:
        return Answer("supported", "NVML says this in a container that has lost its GPUs")
    sees_none = incident.clue("no_device", "driver_not_found")
    if sees_none and (incident.driver or _card_count(incident)):
        return answer(
            "supported",
            "the machine has a working driver and GPU, and the job was shown none",
            incident.card or incident.driver,
        )
    if sees_none and (incident.platform.container or incident.platform.scheduler):
        return Answer("supported", "the container or allocation seems to have been given no GPU")
    if incident.symptom == "no_device" and incident.fault.framework == "torch":
        return Answer("supported", "the driver answered, and showed this process no GPU")
    return None


def _test_hidden(incident: Incident) -> Step:
    both = "nvidia-smi -L" if advice.on_windows(incident) else 'nvidia-smi -L; echo "[$CUDA_VISIBLE_DEVICES]"'
    framework = advice.sees_gpu(incident)
    return Step(
        "run this where the job runs. GPUs listed, and none for the framework: they are hidden, or it is a CPU "
        "build. An error from nvidia-smi: the driver, or a container without GPUs",
        both if framework.startswith("nvidia") else f"{both}{' &' if advice.on_windows(incident) else ';'} {framework}",
    )


def _none_shown(here: Readiness, machine: Machine) -> Iterator[Remark]:
    seen = machine.evidence_of_absence
    if here.absence == "forbidden":
        yield _forbidden(machine)
    elif here.absence == "container_lost":
        summary = "this container has lost access to its GPUs, as happens after `systemctl daemon-reload` on its host"
        yield blocker(summary, seen, Step("recreate the container"), test=_ASK_SMI)
    elif here.absence == "container_without":
        yield blocker("this container was started without GPUs", seen, _GIVE_CONTAINER)
    elif here.absence == "none_given" and machine.in_slurm:
        yield blocker("Slurm has given this step no GPU", seen, _ASK_SLURM)
    elif here.absence == "none_given":
        yield blocker("the driver sees no GPU", seen, Step("run on a machine that has a GPU"))
    elif here.absence == "no_card":
        test = _ASK_SMI if machine.files.system != "linux" or machine.files.pci_drivers is None else None
        summary = "no NVIDIA GPU or driver was found" if test else "this machine has no NVIDIA GPU"
        fix = Step("run on a machine that has one; on a cluster, ask the scheduler for it")
        yield blocker(summary, seen, fix, test=test)
    elif here.absence == "no_sign":
        summary = "no NVIDIA GPU was seen on the bus: a login node often has the driver's libraries and no GPU"
        yield Assessment("", "hinted", summary, seen, next_test=advice.LIST_THE_BUS)


def _forbidden(machine: Machine) -> Remark:
    nodes = machine.files.forbidden_nodes
    if not nodes:
        reason = machine.reason or next((gpu.reason for gpu in machine.gpus if gpu.reason), "")
        fix = _ASK_SLURM if machine.in_slurm else Step("ask the scheduler or administrator for a GPU")
        return blocker("this process is not allowed to open any GPU", [measured("NVML", reason)], fix)
    node, group = nodes[0]
    fix = Step(f"ask an administrator to let you read and write {node}")
    if group not in ("", "root"):
        command = f'sudo usermod -aG {shlex.quote(group)} "$USER"'
        fix = Step(f"ask an administrator to add you to the group {group}, then log in again", command)
    seen = [measured(path, "this user may not read and write it") for path, _ in nodes]
    return blocker(f"this user may not open {node}", seen, fix)


def _forbidden_uvm(_: Readiness, machine: Machine) -> Iterator[Remark]:
    if machine.files.uvm_forbidden:
        yield _forbidden(machine)


def _given_no_cuda(_: Readiness, machine: Machine) -> Iterator[Remark]:
    if machine.given_no_cuda:
        fix = Step("start the container again with NVIDIA_DRIVER_CAPABILITIES=compute,utility")
        yield blocker("this container was given nvidia-smi but not CUDA", [machine.files.libcuda_seen], fix)


def _visibility(_: Readiness, machine: Machine) -> Iterator[Remark]:
    value, count = machine.variables.get("CUDA_VISIBLE_DEVICES"), len(machine.visible)
    entries = [entry for entry in (value or "").split(",") if entry.strip()]
    openable = sum(gpu.trouble != "forbidden" for gpu in machine.gpus)
    seen = (measured("the environment", f"CUDA_VISIBLE_DEVICES={value}"), measured("NVML", f"{_gpus(openable)} here"))
    if not openable:
        yield _forbidden(machine)
    elif not count:
        unset = Step("unset it, or give it indices counted from 0", "unset CUDA_VISIBLE_DEVICES")
        summary = f"CUDA_VISIBLE_DEVICES={value!r} exposes no GPU, though this machine has {openable}"
        yield blocker(summary, seen, _ASK_SLURM if machine.in_slurm else unset)
    elif count < len(entries) and entries[count] != "-1":
        summary = f"CUDA_VISIBLE_DEVICES={value!r} exposes only {_gpus(count)}: CUDA stops at {entries[count]!r}"
        yield ReportWarning("env.visible_devices", summary, seen)
    if value and count and not machine.order_known:
        summary = (
            "this machine has unlike GPUs, and CUDA_VISIBLE_DEVICES was read as nvidia-smi counts them; "
            "set CUDA_DEVICE_ORDER=PCI_BUS_ID if that is what it means"
        )
        yield ReportWarning("env.device_order", summary)


def _gpus(count: int) -> str:
    return "1 GPU" if count == 1 else f"{count} GPUs"


def _ordinal(incident: Incident) -> Answer | None:
    visible, count = incident.variable("CUDA_VISIBLE_DEVICES"), _card_count(incident)
    asked = next(
        (seen.fault.subject for seen in incident.faults if seen.fault.symptom == "bad_ordinal" and seen.fault.subject),
        None,
    )
    wanted = f"GPU {asked}" if asked else "a GPU index"
    if visible and visible.value[:1].isdigit():
        seen = len(visible_indices(visible.value, [""] * (count if count > 1 else 1024)))
        if seen:
            return answer(
                "shown",
                f"the job asks for {wanted} that it cannot see: CUDA_VISIBLE_DEVICES leaves it {seen}, numbered from 0",
                visible,
            )
    if count:
        return answer(
            "shown",
            f"the job asks for {wanted}, and the machine has only {count}, numbered from 0",
            incident.devices[0],
        )
    return Answer("shown", f"the job asks for GPU {asked}, which it cannot see") if asked else None


def _exclusive(incident: Incident) -> Answer | None:
    card = incident.card
    if card and card.exclusive:
        return answer("shown", f"GPU {card.index} admits one process at a time, and already had one", card)
    if card and card.mig:
        return answer("supported", f"GPU {card.index} is split with MIG, and a process can use only one instance", card)
    if card and (card.exclusive is False or "Default" in card.source.text) and incident.symptom == "device_busy":
        return Answer("contradicted", f"GPU {card.index} is in the default compute mode")
    return None


def _refusal(_: Readiness, gpu: GpuState) -> Iterator[Remark]:
    if gpu.compute_mode == "prohibited":
        fix = Step("ask an administrator to admit processes", f"sudo nvidia-smi -i {gpu.position} -c DEFAULT")
        seen = [measured("NVML", f"the compute mode of {gpu.label} is Prohibited")]
        yield blocker(f"{gpu.label} admits no process", seen, fix, where=gpu.where, action="exclude_node")
    elif gpu.mig_instances == 0:
        fix = Step("ask an administrator to create an instance, or to turn MIG off")
        seen = [measured("NVML", f"MIG is enabled on {gpu.label}")]
        summary = f"{gpu.label} is in MIG mode and has no instance"
        yield blocker(summary, seen, fix, where=gpu.where, action="exclude_node")
    elif gpu.compute_mode == "exclusive" and gpu.users and not (gpu.shared_by_mps or gpu.is_full):
        summary = f"{gpu.label} admits one process at a time, and {gpu.who}"
        yield blocker(summary, gpu.holding, advice.QUEUE, where=gpu.where, action="retry")


def _unsupported(incident: Incident) -> Answer | None:
    newest = max(incident.capabilities, default=None)
    if newest and newest >= (7, 5) and "requires GPUs with sm75" in incident.fault.event.message:
        return Answer("contradicted", f"this GPU's compute capability is {show_version(newest)}")
    if incident.symptom == "feature_missing" and newest:
        return answer(
            "shown",
            f"this GPU, of compute capability {show_version(newest)}, lacks a feature that the job asks for",
            incident.capabilities[newest],
        )
    if incident.symptom == "not_supported" and "16BF" in incident.fault.event.message and (newest or ()) < (8,):
        return Answer("supported", "the product is in bfloat16, which needs compute capability 8.0")
    return None


def _placement(incident: Incident) -> Answer | None:
    if incident.symptom in ("illegal_address", "bad_handle", "library_failed") and (chosen := second_gpu(incident)):
        summary = "the job works on a GPU other than 0, and a kernel may have been started on GPU 0 with its memory"
        return Answer("hinted" if incident.symptom == "library_failed" else "supported", summary, (chosen,))
    return None


CAUSES = (
    Cause(
        "device.hidden",
        "the process is shown no GPU",
        "A working GPU can be hidden by CUDA_VISIBLE_DEVICES, a container started without GPUs, an allocation "
        "with none, or permissions.",
        _test_hidden,
        shown_by=("not_exposed",),
        check=_hidden,
        inspect=by_part(
            absence=_none_shown,
            libcuda=_given_no_cuda,
            uvm=_forbidden_uvm,
            visibility=_visibility,
        ),
        fails_every_time=True,
    ),
    Cause(
        "device.ordinal",
        "the job asks for a GPU index that it cannot see",
        "Visible GPUs are numbered from 0, whatever their numbers in nvidia-smi. A hard-coded index, a global "
        "rank or more processes than GPUs runs past the end.",
        lambda incident: Step("count the GPUs that the job can see", advice.sees_gpu(incident)),
        shown_by=("bad_ordinal",),
        check=_ordinal,
        fails_every_time=True,
    ),
    Cause(
        "device.exclusive",
        "the GPU's compute mode refuses this process",
        "In exclusive mode, or under MPS or MIG, a GPU admits only certain processes. A second one is told that "
        "it is busy.",
        step(
            "read each card's mode: Exclusive_Process confirms it; Default with full memory means that the "
            "card is taken",
            "nvidia-smi --query-gpu=index,compute_mode,memory.used --format=csv",
        ),
        shown_by=("mode_refused",),
        supported_by=("device_busy",),
        check=_exclusive,
        inspect=by_part(gpu=_refusal),
    ),
    Cause(
        "device.unsupported",
        "this GPU lacks a feature that the job asks for",
        "Each generation and make of GPU has its own number types, kernels and codecs. No reinstall adds one.",
        step("read the GPU's compute capability", "nvidia-smi --query-gpu=name,compute_cap --format=csv"),
        shown_by=("feature_missing",),
        check=_unsupported,
        fails_every_time=True,
    ),
    Cause(
        "device.duplicate",
        "two ranks were given the same GPU",
        "NCCL needs one GPU for each rank. Ranks that never choose a device all use GPU 0.",
        lambda incident: Step(
            'rerun with NCCL\'s warnings on, and look for "Duplicate GPU detected"',
            advice.rerun(incident, NCCL_DEBUG="WARN"),
        ),
        shown_by=("duplicate_gpu",),
        supported_by=("nccl_usage",),
        fails_every_time=True,
    ),
    Cause(
        "device.placement",
        "tensors that must share a device are on different ones",
        "An input, a buffer or a part of the model was left on the CPU or on another GPU. Code that assumes GPU "
        "0 does this on any other card.",
        step("print the .device of each operand just before the failing line"),
        shown_by=("mixed_devices",),
        check=_placement,
    ),
)
