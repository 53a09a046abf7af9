"""What the variables and flags of a launch mean for its GPUs."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

Grant = Literal["reserved", "allocated", "chosen"]

KNOWN_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "CUDA_LAUNCH_BLOCKING",
    "NVIDIA_VISIBLE_DEVICES",
    "PYTORCH_CUDA_ALLOC_CONF",
    "TF_FORCE_GPU_ALLOW_GROWTH",
    "XLA_PYTHON_CLIENT_PREALLOCATE",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
    "TORCH_CUDA_ARCH_LIST",
    "NCCL_SOCKET_IFNAME",
    "GLOO_SOCKET_IFNAME",
    "NCCL_P2P_DISABLE",
    "NCCL_SHM_DISABLE",
    "NCCL_IB_DISABLE",
    "NCCL_NVLS_ENABLE",
)
_SCHEDULED = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "_CONDOR_JOB_AD", "SGE_TASK_ID")
# Real variables that lie within two edits of one above.
_NEIGHBOURS = re.compile(r"(?:TP|UCX|[HR]CCL|[CEMXB]CCL|CCL|CNCL|PYTORCH_HIP|MUSA|MACA|SUPA|NCCL_(?:PXN|NET|C2C|MIG))_")


def misspelt(name: str) -> str | None:
    """The GPU variable that `name` was probably meant to be; None if it is right, or like none of them."""
    if name in KNOWN_VARIABLES or _NEIGHBOURS.match(name):
        return None
    typed = name.upper()
    for known in KNOWN_VARIABLES:
        # A prefix or suffix of the user's own, as in CUDA_VISIBLE_DEVICES_0, makes another variable.
        deliberate = typed.startswith((known + "_", *(known + digit for digit in "0123456789"))) or "_" + known in typed
        if not deliberate and abs(len(typed) - len(known)) <= 2 and _edits(typed, known) <= 2:
            return known
    return None


def _edits(first: str, second: str) -> int:
    if len(set(first) ^ set(second)) > 4:  # cheap, and true of nearly every variable
        return len(first)
    row = list(range(len(second) + 1))
    for position, letter in enumerate(first, 1):
        diagonal, row[0] = row[0], position
        for column, other in enumerate(second, 1):
            diagonal, row[column] = row[column], min(row[column] + 1, row[column - 1] + 1, diagonal + (letter != other))
    return row[-1]


def visible_indices(value: str | None, uuids: Sequence[str]) -> list[int]:
    """The positions in `uuids` that a CUDA_VISIBLE_DEVICES exposes, in the job's order, under PCI_BUS_ID order.

    CUDA drops an invalid entry and all after it, and a repeated entry hides everything. List a MIG instance's UUID in
    `uuids` to have it matched.
    """
    if value is None:
        return list(range(len(uuids)))
    entries = [entry.strip() for entry in value.split(",")]
    by_uuid = entries[0].startswith(("GPU-", "MIG-"))
    chosen: list[int] = []
    for entry in entries:
        if by_uuid:
            matches = [index for index, uuid in enumerate(uuids) if len(entry) > 4 and uuid.startswith(entry)]
        else:
            digits = re.match(r"\+?\d{1,9}", entry)
            matches = [int(digits[0])] if digits and int(digits[0]) < len(uuids) else []
        if len(matches) != 1:
            break
        if matches[0] in chosen:
            return []
        chosen += matches
    return chosen


def hides_every_gpu(value: str) -> bool:
    """True of a CUDA_VISIBLE_DEVICES that exposes nothing on any machine."""
    return "GPU-" not in value[:5] and "MIG-" not in value[:5] and not visible_indices(value, [""] * 1024)


def task_role(words: Sequence[str], variables: Mapping[str, str]) -> str | None:
    """A TensorFlow task's role (`ps`, `worker`, `chief`), from its flags or TF_CONFIG."""
    flag = re.search(r"(?:^| )--?job[_-]name[= ]['\"]?(\w+)", " ".join(words))
    task = re.search(r"""task["']\s*:\s*\{[^{}]{0,200}?type["']\s*:\s*["'](\w+)""", variables.get("TF_CONFIG", ""))
    return match[1] if (match := flag or task) else None


def is_parameter_server(words: Sequence[str], variables: Mapping[str, str]) -> bool:
    return task_role(words, variables) == "ps"


def grant_of(variables: Mapping[str, str], visible: int) -> Grant | None:
    """How a job came by all of the `visible` GPUs, unless `gpuwhy run` reserved them. None if they are merely there."""
    is_chosen = bool(variables.get("CUDA_VISIBLE_DEVICES"))
    from_slurm = variables.get("SLURM_STEP_GPUS") or variables.get("SLURM_JOB_GPUS")
    is_scheduled = any(map(variables.get, _SCHEDULED))
    # Kubernetes' device plugin lists what it gives. An image's own value is `all`.
    in_a_pod = "KUBERNETES_SERVICE_HOST" in variables and variables.get("NVIDIA_VISIBLE_DEVICES", "all") != "all"
    if (is_scheduled and is_chosen) or in_a_pod or (from_slurm and visible <= len(from_slurm.split(","))):
        return "allocated"
    return "chosen" if is_chosen else None
