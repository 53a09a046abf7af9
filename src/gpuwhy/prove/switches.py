"""Experiments that turn one thing off, or on, in the hope of a cure."""

import os
import re
from collections.abc import Iterator, Mapping
from glob import escape, glob

from gpuwhy import inside
from gpuwhy.launch.hook_variables import on_the_path
from gpuwhy.model.findings import Step
from gpuwhy.prove.case import Case
from gpuwhy.prove.experiment import Experiment
from gpuwhy.prove.trial import Change

_ON_DEMAND = {
    "tensorflow": ("TF_FORCE_GPU_ALLOW_GROWTH", "true"),
    "jax": ("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
    "paddle": ("FLAGS_allocator_strategy", "auto_growth"),
}
_NCCL = (
    ("peer-to-peer transfers", "NCCL_P2P_DISABLE", "1", "dist.p2p", ()),
    ("shared memory", "NCCL_SHM_DISABLE", "1", "host.shm", ()),
    ("InfiniBand", "NCCL_IB_DISABLE", "1", "dist.network", ("host.limit",)),
    ("NVLink SHARP", "NCCL_NVLS_ENABLE", "0", "dist.p2p", ("stack.driver_broken",)),
)
CROWDING = ("memory.taken", "memory.sibling")
_CUDNN_OFF = "cuDNN off"


def preallocation_off(case: Case) -> Iterator[Experiment]:
    present = [framework for framework in _ON_DEMAND if case.has(framework)]
    settings = (_ON_DEMAND[framework] for framework in present or _ON_DEMAND)
    variables = {name: value for name, value in settings if case.job.variables.get(name, "").lower() != value}
    if variables:
        yield Experiment(
            Change("preallocation off", variables),
            ("memory.preallocated",),
            relieves=CROWDING,
            refutes=("memory.preallocated",) if present and not case.has("vllm") else (),
            moves_memory=True,
            promise=2 if present else 0.9,
            meaning="a framework reserves most of the GPU at start, and the job passes when it does not",
        )


def with_expandable_segments(variables: Mapping[str, str]) -> dict[str, str]:
    """Empty if the job has them. Some releases ignore the newer name for this option, and all read the older."""
    given = variables.get("PYTORCH_CUDA_ALLOC_CONF") or variables.get("PYTORCH_ALLOC_CONF", "")
    kept = re.sub(r",?expandable_segments:\w+", "", given).strip(",")
    wanted = f"{kept},expandable_segments:True".lstrip(",")
    return {} if "expandable_segments:True" in given else {"PYTORCH_CUDA_ALLOC_CONF": wanted}


def expandable_segments(case: Case) -> Iterator[Experiment]:
    variables = with_expandable_segments(case.job.variables)
    if variables and case.incident.framework in ("torch", "vllm", "sglang", None):
        yield Experiment(
            Change("expandable segments", variables),
            ("memory.exhausted",),
            relieves=(*CROWDING, "memory.preallocated"),
            moves_memory=True,
            promise=0.6,
            meaning="PyTorch's cache is fragmented, and the job fits when its segments can grow",
        )


def own_libraries(case: Case) -> Iterator[Experiment]:
    folders = case.job.variables.get("LD_LIBRARY_PATH", "").split(":")
    kept = [folder for folder in folders if _holds_only_the_driver(os.path.join(case.job.cwd, folder))]
    dropped = [folder for folder in folders if folder and folder not in kept]
    if not dropped:
        return
    loaded = [path for path in case.control.record.libraries if os.path.dirname(path) in map(os.path.realpath, dropped)]
    false_driver = any(re.match(r"libcuda\.so", os.path.basename(path)) for path in loaded)
    yield Experiment(
        Change("without LD_LIBRARY_PATH", {"LD_LIBRARY_PATH": ":".join(kept) or None}),
        ("stack.driver_broken",) if false_driver else ("stack.lib_mismatch",),
        promise=3 if loaded else 1.5 if any(map(os.path.isdir, dropped)) else 1.1,
        meaning=f"LD_LIBRARY_PATH makes the job load {loaded[0] if loaded else 'a library that does not suit it'}",
    )


def _holds_only_the_driver(folder: str) -> bool:
    """Containers and WSL find the driver this way, and without it the job would fall back to the CPU."""
    names = [os.path.basename(path) for path in glob(os.path.join(escape(folder), "lib*.so*"))]
    toolkit = any(re.match(r"lib(?:cudart|cudnn|cublas|nccl|nvJitLink)", name) for name in names)
    return "libnvidia-ml.so.1" in names and not toolkit


def forced_ptx(case: Case) -> Iterator[Experiment]:
    if case.job.variables.get("CUDA_FORCE_PTX_JIT") != "1" and case.weight("stack.arch"):
        change = Change("forced PTX compilation", {"CUDA_FORCE_PTX_JIT": "1"})
        yield Experiment(change, ("stack.arch", "stack.known_bug"), slowdown=5)


def nccl_transports(case: Case) -> Iterator[Experiment]:
    if case.is_open and len(case.control.used) < 2 and "nccl" not in case.control.output.lower():
        return
    for transport, name, value, cause, relieves in _NCCL:
        if case.job.variables.get(name) != value and (
            cause.startswith("dist.") or "nccl" in case.control.output.lower()
        ):
            named = (case.incident.symptom == "nvls_failed") == ("NVLS" in name)
            change = Change(f"NCCL without {transport}", {name: value})
            meaning = f"NCCL fails with {transport}, and works without"
            yield Experiment(change, (cause,), relieves, slowdown=2, promise=1 if named else 0.4, meaning=meaning)


def cudnn_off(case: Case) -> Iterator[Experiment]:
    if _in_cudnn(case) and _may_be_torch(case):
        yield Experiment(
            Change(_CUDNN_OFF, _in_process(case, "enabled"), announcement="torch.backends.cudnn.enabled"),
            ("stack.known_bug", "stack.lib_mismatch", "stack.arch", "memory.exhausted", "code.size_limit"),
            relieves=(*CROWDING, "memory.preallocated"),
            moves_memory=True,
            slowdown=2,
            promise=1.4,
            advice=Step("to keep cuDNN off, which is slower, set torch.backends.cudnn.enabled = False in the job"),
        )


def autotuning_off(case: Case) -> Iterator[Experiment]:
    if not _in_cudnn(case):
        return
    label, advice = "cuDNN's autotuning off", None
    if _may_be_torch(case):
        change = Change(label, _in_process(case, "benchmark"), announcement="torch.backends.cudnn.benchmark")
        advice = Step("to keep autotuning off, set torch.backends.cudnn.benchmark = False in the job")
    elif case.incident.framework == "jax":
        flags = f"{case.job.variables.get('XLA_FLAGS', '')} --xla_gpu_autotune_level=0"
        change = Change(label, {"XLA_FLAGS": flags.strip()})
    elif case.incident.framework == "paddle":
        change = Change(label, {"FLAGS_cudnn_exhaustive_search": "0"})
    else:
        change = Change(label, {"TF_CUDNN_USE_AUTOTUNE": "0"})
    yield Experiment(
        change,
        ("stack.known_bug", "memory.exhausted"),
        relieves=(*CROWDING, "memory.preallocated"),
        moves_memory=True,
        promise=4 if _CUDNN_OFF in case.helped else 0.6,
        advice=advice,
    )


def _in_cudnn(case: Case) -> bool:
    return case.incident.reported.library == "cudnn" or case.incident.called(r"(?i)conv|cudnn|rnn|batch_norm", 3)


def _may_be_torch(case: Case) -> bool:
    return case.incident.framework == "torch" or (case.incident.framework is None and not case.has("tensorflow"))


def _in_process(case: Case, flag: str) -> dict[str, str]:
    """With the hook's folder, so that the command that works does so without gpuwhy."""
    return {**on_the_path(case.job.variables), inside.CUDNN_OFF: flag}


DEFINITIONS = (
    own_libraries, preallocation_off, expandable_segments, nccl_transports, cudnn_off, autotuning_off, forced_ptx,
)  # fmt: skip
