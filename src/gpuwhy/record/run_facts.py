"""A record of `gpuwhy run`, as facts. Its output and side logs are read as any other text."""

import os
import re
import shlex
import signal
from collections.abc import Iterator, Sequence

from gpuwhy.model.errors import InputError
from gpuwhy.model.event_types import Form
from gpuwhy.model.facts import (
    Build,
    Command,
    Fact,
    Fault,
    Library,
    Package,
    Platform,
    SharedMemory,
    Sign,
    Task,
    Variable,
    observed,
)
from gpuwhy.model.findings import CUT_RECORD, Background, Evidence, Step, Unchecked
from gpuwhy.model.symptoms import Symptom
from gpuwhy.model.units import MIB, parse_version, show_size
from gpuwhy.record.file_names import INSIDE_FOLDER, OUTPUT_FILE, RECORD_FILE, TIMELINE_FILE
from gpuwhy.record.gpu_facts import driver_fact, gpu_facts, show_holder
from gpuwhy.record.inside_files import inside_facts
from gpuwhy.record.load import is_damaged, load_record, load_timeline
from gpuwhy.record.schema import Record, Sample
from gpuwhy.record.timeline import activity_series, last_moments, memory_series, uses_at_failure
from gpuwhy.record.used_cards import as_it_ran

# A name ending in .new is a file that was being replaced when gpuwhy was killed.
STRUCTURED_FILES = (
    RECORD_FILE, TIMELINE_FILE, INSIDE_FOLDER, *(f"{name}.new" for name in (RECORD_FILE, TIMELINE_FILE, OUTPUT_FILE)),
)  # fmt: skip

NOT_ENDED = Unchecked("how the job ended", "it is still running, or gpuwhy was killed before it")

GPU_PACKAGE = re.compile(
    r"nvidia-|cuda-|cupy|torch|pytorch|triton|tensorflow|tf-|keras|jax|paddle|onnxruntime|tensorrt|vllm|sglang|flash"
    r"|xformers|deepspeed|bitsandbytes|transformer|accelerate|lightning|apex|numba|numpy$|mmcv|horovod"
)
_LIBRARY = re.compile(
    r"lib(cudart|cudnn\w*|cublas|cufft|curand|cusolver|cusparse|nccl|nvrtc|nvJitLink|cuda)(?:-\w+)?\.so\.?([\d.]*)"
)
_NVML_ERRORS: dict[int, tuple[Symptom, str]] = {
    9: ("driver_not_loaded", "NVML answered: Driver Not Loaded"),
    18: ("driver_mismatch", "NVML answered: Driver/library version mismatch"),
}
_SIGKILL = 9
_MOST_CHANGES = 6


def read_record(folder: str) -> list[Fact]:
    samples, problems = load_timeline(folder)
    try:
        record = load_record(folder)
    except InputError as error:
        unread = Unchecked("how the job was launched, and how it ended", str(error))
        if not samples:
            return [unread]
        record = as_it_ran(Record(), samples)
        background = Background(notes=_largest_outsider(record, samples), memory=memory_series(samples, record))
        return [unread, *_at_failure(folder, record, samples), *inside_facts(folder), *problems, background]
    return [*record_facts(folder, record, samples), *problems]


def record_facts(folder: str, record: Record, samples: Sequence[Sample]) -> list[Fact]:
    path, record = os.path.join(folder, RECORD_FILE), as_it_ran(record, samples)
    host, place = record.host.name, record.task
    command = shlex.join(record.command)
    ending = Evidence(path, None, _show_status(record.status))
    facts: list[Fact] = [
        Task(
            ending,
            folder,
            record.command,
            host,
            place.rank,
            place.world_size,
            record.pid,
            record.status,
            record.interrupted,
            record.visible,
            record.gpus_requested,
            record.min_free_bytes,
        ),
        Command(Evidence(path, None, command), record.command, _own_choice_of_gpus(record), host),
        Platform(
            Evidence(path, None, f"host {host}"),
            "wsl" if record.host.wsl else "linux",
            "nvidia" if record.cards else None,
            record.host.container,
            "slurm" if "SLURM_JOB_ID" in record.variables else "kubernetes" if place.launcher == "kubernetes" else None,
            record.python,
        ),
    ]
    for name, value in {**record.variables, **record.set_variables}.items():
        facts.append(Variable(Evidence(path, None, f"{name}={shlex.quote(value)}"), name, value))
    if record.host.shm_bytes:
        facts.append(
            SharedMemory(Evidence(path, None, f"/dev/shm is {show_size(record.host.shm_bytes)}"), record.host.shm_bytes)
        )
    if record.driver:
        facts.append(driver_fact(path, record.driver, record.driver_cuda))
    facts += _software(path, record)
    facts += gpu_facts(path, record.cards, record.before, "before", host)
    facts += _at_failure(folder, record, samples)
    facts += _faults(path, record, samples)
    facts += inside_facts(folder)
    # Anyone can write a record, so it gives no command to paste.
    facts += (each._replace(fix=tuple(Step(step.text) for step in each.fix)) for each in record.warnings)
    facts += record.unchecked
    if record.cut:
        facts.append(Unchecked(CUT_RECORD, f"it was cut short ({record.cut})"))
    if record.status is None:
        facts.append(NOT_ENDED._replace(why=f"{RECORD_FILE} is damaged") if is_damaged(record) else NOT_ENDED)
    background = Background(
        command,
        notes=(*_notes(record), *(_largest_outsider(record, samples) if is_damaged(record) else ())),
        memory=memory_series(samples, record),
        failed_after_seconds=record.seconds if record.failed else None,
        activity=activity_series(samples, record),
    )
    return [*facts, background]


def _own_choice_of_gpus(record: Record) -> tuple[tuple[str, str], ...]:
    """A rerun without it would land on other cards. A scheduler makes that choice again."""
    chosen = record.variables.get("CUDA_VISIBLE_DEVICES")
    is_granted = "SLURM_JOB_ID" in record.variables or record.task.launcher
    return () if chosen is None or is_granted else (("CUDA_VISIBLE_DEVICES", chosen),)


def _at_failure(folder: str, record: Record, samples: Sequence[Sample]) -> list[Fact]:
    uses, timeline = uses_at_failure(samples, record.seconds), os.path.join(folder, TIMELINE_FILE)
    return gpu_facts(timeline, record.cards, uses, "failure", record.host.name, record.after) if uses else []


def _largest_outsider(record: Record, samples: Sequence[Sample]) -> tuple[str, ...]:
    """Without the card's size no cause can be weighed, but the reader can weigh who was on it."""
    uses = uses_at_failure(samples, record.seconds)
    shared = [use for use in uses if any(held.descendant for held in use.holders)] or uses
    others = [(use.gpu, held) for use in shared for held in use.holders if held.relation != "job" and held.used_bytes]
    if not others or any(card.total_bytes for card in record.cards):
        return ()
    gpu, held = max(others, key=lambda pair: pair[1].used_bytes or 0)
    whose = ", not part of this job," if held.relation == "outside" else ""
    return (
        f"{RECORD_FILE} has lost the GPUs' sizes, but {TIMELINE_FILE} shows that {show_holder(held)}{whose} "
        f"held {show_size(held.used_bytes or 0)} on GPU {gpu} at the end",
    )


def _show_status(status: int | None) -> str:
    if status is None:
        return "the record ends before the job did"
    if status >= 0:
        return f"the job exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"the job was killed by {names.get(-status, f'signal {-status}')}"


def _software(path: str, record: Record) -> Iterator[Fact]:
    for name, version in record.packages.items():
        if GPU_PACKAGE.match(name):
            yield Package(Evidence(path, None, f"{name} {version} is installed"), name, version)
    if record.packages and "pip" not in record.packages:  # as uv makes an environment
        yield Sign(Evidence(path, None, "pip is not installed"), "uv")
    loaded = {}
    for library in record.libraries:
        if found := _LIBRARY.fullmatch(library.rpartition("/")[2]):
            loaded[found[1]] = parse_version(found[2])
            source = Evidence(path, None, f"the job loaded {library}")
            yield Library(source, found[1].lower(), loaded[found[1]] or None, library)
    # Only a framework that the job loaded is its build: a CPU-only torch may lie unused beside JAX.
    torch = {library.rpartition("/")[2] for library in record.libraries} & {"libtorch_cpu.so", "libtorch_cuda.so"}
    if torch and (version := record.packages.get("torch", "")):
        local = re.search(r"\+cu(\d+)(\d)$", version)
        runtimes = [each for name, each in record.packages.items() if name.startswith("nvidia-cuda-runtime")]
        cuda = (
            (int(local[1][:3]), int(local[2]))
            if local
            else parse_version(runtimes[0])[:2]
            if len(runtimes) == 1
            else None
        )
        source = Evidence(path, None, f"the job loaded torch {version}")
        yield Build(source, "torch", version, () if version.endswith("+cpu") else cuda or None)


def _faults(path: str, record: Record, samples: Sequence[Sample]) -> Iterator[Fault]:
    """What the host shows. Unless it is sure to have ended the job, it only bears out what the output says."""

    def fault(symptom: Symptom, text: str, form: Form = "warning", gpu: int | None = None) -> Fault:
        return observed(
            symptom, Evidence(path, None, text), form, "host", rank=record.task.rank, host=record.host.name, gpu=gpu
        )

    if record.oom_kills and record.oom_kills > 0:
        limit = record.host.cgroup_limit_bytes
        text = f"the kernel killed {record.oom_kills} of the control group's processes for lack of RAM"
        killed = record.status in (-_SIGKILL, 128 + _SIGKILL)
        yield fault(
            "oom_kill",
            text + (f" (its limit is {show_size(limit)})" if limit else ""),
            "stop" if killed else "warning",
        )
    free = [
        sample.shm_free_bytes for sample in last_moments(samples, record.seconds) if sample.shm_free_bytes is not None
    ]
    total = record.host.shm_bytes
    if record.failed and free and total and min(free) < min(total // 20, 64 * MIB):
        yield fault("shm_full", f"/dev/shm had {show_size(min(free))} free of {show_size(total)} as the job failed")
    if record.failed and record.nvml_error in _NVML_ERRORS:
        yield fault(*_NVML_ERRORS[record.nvml_error])
    for card in record.cards:
        if card.lost and record.visible and card.gpu in record.visible:
            text = f"GPU {card.gpu} stopped answering while the job ran ({card.lost})"
            yield fault("gpu_lost", text, gpu=record.visible.index(card.gpu))


def _notes(record: Record) -> Iterator[str]:
    if record.cut:
        yield f"this record was cut short ({record.cut}), so the job's error may be missing from it"
    if record.changes is not None:
        more = len(record.changes) - _MOST_CHANGES
        listed = "; ".join(record.changes[:_MOST_CHANGES]) + (
            f"; and {more} more, in {RECORD_FILE}" if more > 0 else ""
        )
        yield (
            f"changed since this command last succeeded: {listed}"
            if listed
            else ("this command last succeeded with the same packages, driver, variables and GPU")
        )
