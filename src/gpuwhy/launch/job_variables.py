"""The job's environment, and the part of it that may go into a record."""

import os
import re
from collections.abc import Mapping

from gpuwhy.host import processes
from gpuwhy.knowledge.gpu_variables import misspelt
from gpuwhy.launch.hook_variables import without_outer_hook

_PREFIXES = (
    "CUDA_", "CUDNN_", "CUBLAS", "NVIDIA_", "NCCL_", "GLOO_", "TORCH_", "PYTORCH_", "TORCHINDUCTOR_", "TORCHDYNAMO_",
    "TRITON_", "XLA_", "JAX_", "FLAGS_", "VLLM_", "CUPY_", "TF_FORCE_", "TF_GPU_", "TF_CUDNN_", "TF_XLA_", "TF_CPP_",
    "TF_ENABLE_", "TF_USE_", "TF_DETERMINISTIC_",
)  # fmt: skip
_SETTINGS = (
    "PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "OMP_NUM_THREADS",
    "TF_CONFIG", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU",
)  # fmt: skip
# These differ from one launch to the next without anything having changed.
PER_LAUNCH = (
    "RANK", "LOCAL_RANK", "GROUP_RANK", "MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID",
    "TORCHELASTIC_RESTART_COUNT",
    "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS", "SLURM_NNODES",
    "SLURM_JOB_NUM_NODES", "SLURM_JOB_NODELIST", "SLURM_STEP_NODELIST", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS",
    "SLURM_GPUS_ON_NODE", "SLURM_RESTART_COUNT", "SLURMD_NODENAME", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
    "PMI_RANK", "PMI_SIZE", "JOB_COMPLETION_INDEX",
)  # fmt: skip
_SECRET = r"KEY|TOKEN(?!S|IZER)|SECRET|PASSW|PASS$|PWD|AUTH|CREDENTIAL|COOKIE|PRIVATE|SIGNATURE"
_LONGEST_VALUE = 8192


def given_variables() -> dict[str, str]:
    """The environment that gpuwhy was given. In the C locale, Python has since added LC_CTYPE to it."""
    variables = without_outer_hook(os.environ)
    original = processes.read(os.getpid(), "environ").split(b"\0")
    if len(original) > 1 and variables.pop("LC_CTYPE", None) is not None:
        for entry in original:
            if entry.startswith(b"LC_CTYPE="):
                variables["LC_CTYPE"] = os.fsdecode(entry.partition(b"=")[2])
    return variables


def allowed(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in sorted(variables.items())
        if (name.startswith(_PREFIXES) or name in _SETTINGS or name in PER_LAUNCH or misspelt(name))
        and len(value) <= _LONGEST_VALUE
        and not re.search(_SECRET, name.upper())
        and not ("://" in value and ("@" in value or "?" in value))  # an address may carry a password
    }
