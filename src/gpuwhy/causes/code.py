"""Mistakes in the job's own code or data."""

from gpuwhy.causes.values import synchronously
from gpuwhy.cures import advice
from gpuwhy.cures.command_line import CommandLine
from gpuwhy.diagnosis.cause import Answer, Cause, step
from gpuwhy.diagnosis.incident import Incident
from gpuwhy.diagnosis.second_gpu import second_gpu
from gpuwhy.diagnosis.seen_values import seen_index, seen_number
from gpuwhy.model.findings import Step

_IN_A_FRAMEWORK = r"-packages[/\\](?:torch|paddle|tensorflow|jax)[/\\]"


def _illegal_access(incident: Incident) -> Answer | None:
    kernel = incident.fault.kernel
    if incident.symptom == "bad_access_seen" and kernel:
        return Answer("shown", f"kernel {kernel} read or wrote outside its memory")
    if incident.symptom == "illegal_address":
        echoed = incident.reported.symptom != "illegal_address"
        # A framework's own kernels go astray only when they are given a bad index, or another GPU's memory.
        is_plain = incident.called(_IN_A_FRAMEWORK, innermost=1) and not (echoed or kernel or incident.task)
        return Answer(
            "hinted" if is_plain or (second_gpu(incident) and not kernel) else "supported",
            "the GPU stopped at a bad address" + (", and the job's error follows from it" if echoed else ""),
        )
    return None


def _sanitize(incident: Incident) -> Step:

    def sanitized(line: CommandLine) -> CommandLine:
        is_torch = advice.base_framework(incident) == "torch"
        line = line.with_variable("PYTORCH_NO_CUDA_MEMORY_CACHING", "1") if is_torch else line
        return line.behind("compute-sanitizer", "--tool", "memcheck")

    command = advice.edited(incident, sanitized)
    if command is None:
        return synchronously(incident)
    return Step(
        "run it under the CUDA toolkit's sanitizer, which names the kernel and the address; if it finds nothing, "
        "suspect the card",
        command,
    )


def _shape(incident: Incident) -> Answer | None:
    if incident.symptom == "bad_parameter" and incident.fault.library == "cudnn":
        return Answer("hinted", "cuDNN refused the shapes or types that it was given")
    return None


def _size_limit(incident: Incident) -> Answer | None:
    if incident.symptom == "not_supported" and incident.called(
        r":(?:grid_sample|affine_grid|batch_norm)$", innermost=1
    ):
        return Answer("supported", "cuDNN takes a batch of at most 65,535 in this operation")
    return None


def _fork(incident: Incident) -> Answer | None:
    if incident.symptom == "init_error" and incident.called(r"multiprocessing[/\\]|:_worker_loop|billiard|gunicorn"):
        return Answer("supported", "CUDA failed to start in a worker that was forked from a process already using it")
    return None


def _not_gpu(incident: Incident) -> Answer | None:
    fault = incident.fault
    if incident.symptom not in ("ordinary_error", "unclear_error") or seen_index(incident) or seen_number(incident):
        return None
    saw_no_gpu = incident.clue("no_device", "no_gpu_backend", "cpu_build", "driver_too_old", "fabric_not_ready")
    is_plain = fault.specificity == "exact" and not (saw_no_gpu and fault.event.name == "IndexError")
    is_escaped = fault.event.name and fault.source.text[:40] not in fault.event.message
    runs_on = fault.source.text.endswith(":")
    said = fault.event.message[:200] if is_escaped or runs_on else fault.source.text
    return Answer("unknown" if incident.symptom == "unclear_error" else "shown" if is_plain else "supported", said)


CAUSES = (
    Cause(
        "code.illegal_access",
        "a kernel read or wrote outside its memory",
        "Kernels run asynchronously, so the error surfaces at some later call, which may be any library's.",
        _sanitize,
        shown_by=("bad_access_seen",),
        supported_by=("illegal_address",),
        check=_illegal_access,
    ),
    Cause(
        "code.shape",
        "an operation got shapes, types or a layout that it does not take",
        "The operands do not fit each other or the layer. GPU libraries often report this only as a bad parameter.",
        step("run one batch on the CPU, where a wrong shape gets a readable message"),
        shown_by=("shape_mismatch",),
        check=_shape,
    ),
    Cause(
        "code.size_limit",
        "a tensor or a launch is past a fixed limit of its kernel",
        "Kernels have limits that no amount of memory lifts: 32-bit indices, 65,535 blocks in a grid's "
        "dimension, shared memory.",
        step("rerun with a batch of a few items: if that passes with most of the memory free, it is a limit"),
        shown_by=("size_limit",),
        supported_by=("launch_too_large",),
        check=_size_limit,
    ),
    Cause(
        "code.fork",
        "CUDA was used in a process forked after CUDA had started",
        "A forked child inherits CUDA's state and cannot use it. Data-loader workers and multiprocessing fork by "
        "default on Linux.",
        step("rerun with no worker processes (num_workers=0): if it passes, this was it"),
        shown_by=("forked",),
        check=_fork,
    ),
    Cause(
        "code.capture",
        "a call that CUDA graph capture forbids was made during it",
        "While a graph is captured, nothing may wait for the GPU: no .item(), no copy to the CPU, no shape that "
        "depends on data.",
        step("rerun with graph capture off: if it passes, this was it"),
        shown_by=("capture",),
    ),
    Cause(
        "code.ddp",
        "the model breaks a rule of data-parallel training",
        "Every parameter must get exactly one gradient in each step. Unused parameters, and reentrant "
        "checkpointing, break that.",
        step("rerun on one GPU without DistributedDataParallel"),
        shown_by=("ddp_rule",),
    ),
    Cause(
        "not_gpu",
        "an ordinary error, with nothing to do with the GPU",
        "The program failed as it would on any machine. Any GPU warnings around it played no part.",
        step("if in doubt, run the same step on the CPU, where it should fail the same way"),
        check=_not_gpu,
    ),
)
