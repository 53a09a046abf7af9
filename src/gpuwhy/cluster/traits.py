"""What should be the same on every node of a job, as short texts that can be compared."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence

from gpuwhy.cluster.interfaces import Interface
from gpuwhy.diagnosis.odd_node import GPU_COUNT
from gpuwhy.launch.job_variables import PER_LAUNCH, allowed
from gpuwhy.model.facts import Build, Device, Driver, Fact, Library, Platform
from gpuwhy.model.units import show_driver, show_size, show_version

_LIBRARIES = {"cudart": "CUDA runtime", "cudnn": "cuDNN", "cublas": "cuBLAS", "nccl": "NCCL"}
# A scheduler gives each task other GPUs, and the names of a container's own ends of its cables are random.
_DIFFER_BY_DESIGN = ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", *PER_LAUNCH)
_PASSING_INTERFACES = r"veth|cali|lxc|br-|tap|vnet"
_RDMA_PORTS = "/sys/class/infiniband"


def traits_of(
    facts: Sequence[Fact], variables: Mapping[str, str], interfaces: Sequence[Interface], chosen: Interface | None
) -> dict[str, str]:
    traits = dict(_of_check(facts))
    devices = {fact.index: fact for fact in facts if isinstance(fact, Device)}.values()
    models = {f"{each.name} ({show_size(each.total_bytes or 0)})" for each in devices if each.name}
    traits[GPU_COUNT] = str(len(devices))
    if models:
        traits["GPU model"] = ", ".join(sorted(models))
    if "CUDA_VISIBLE_DEVICES" in variables:
        traits["GPUs in CUDA_VISIBLE_DEVICES"] = str(
            len(list(filter(None, variables["CUDA_VISIBLE_DEVICES"].split(","))))
        )
    traits["interfaces"] = ", ".join(
        sorted({each.name for each in interfaces if not re.match(_PASSING_INTERFACES, each.name)})
    )
    if chosen:
        traits["NCCL's interface"] = f"{chosen.name} (IPv{chosen.address.version}, MTU {chosen.mtu})"
    if ports := sorted(_active_rdma_ports()):
        traits["active RDMA ports"] = ", ".join(ports)
    return traits | {name: value for name, value in allowed(variables).items() if name not in _DIFFER_BY_DESIGN}


def _of_check(facts: Sequence[Fact]) -> Iterator[tuple[str, str]]:
    for fact in facts:
        if isinstance(fact, Driver) and fact.version:
            yield "driver", show_driver(fact.version)
        elif isinstance(fact, Platform) and fact.python:
            yield "Python", fact.python
        elif isinstance(fact, Build):
            yield fact.framework, (fact.version or "?") + (f" for CUDA {show_version(fact.cuda)}" if fact.cuda else "")
        elif isinstance(fact, Library) and fact.name in _LIBRARIES:
            if fact.version:
                yield f"{_LIBRARIES[fact.name]} version", show_version(fact.version)
            if fact.path:
                yield f"{_LIBRARIES[fact.name]} folder", os.path.dirname(fact.path)


def _active_rdma_ports() -> Iterator[str]:
    for path in glob.glob(f"{_RDMA_PORTS}/*/ports/*/state"):
        with open(path) as file:
            if "ACTIVE" in file.read():
                device, _, port = path.split("/")[-4:-1]
                yield f"{device}:{port}"
