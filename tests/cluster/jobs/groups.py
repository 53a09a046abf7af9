"""Eight ranks on loopback, as two tensor-parallel by two data-parallel by two stages, with some planted to stop.

Usage: groups.py FAULT SEED [BACKEND]. FAULT is sleep, gil or none. A planted rank leaves `stopped-RANK` as it stops.
The backend `nccl2` is Gloo under that name, which PyTorch then records as it does the real one. That needs 2.16.
"""

import ctypes
import os
import random
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

FAULT, SEED, BACKEND = [*sys.argv[1:], "gloo"][:3]
PLANTED = random.Random(SEED).sample(range(8), 2)
PLACES = {rank: random.Random(f"{SEED} {rank}").randrange(4) for rank in PLANTED}


def register_stand_in():
    class StandIn(torch._C._distributed_c10d.Backend):
        def __init__(self, store, rank, size, timeout):
            super().__init__(rank, size)
            self._gloo = dist.ProcessGroupGloo(store, rank, size, timeout)

        def getBackendName(self):
            return "nccl2"

        def allreduce(self, *given):
            return self._gloo.allreduce(*given)

        def send(self, *given):
            return self._gloo.send(*given)

        def recv(self, *given):
            return self._gloo.recv(*given)

    dist.Backend.register_backend("stand_in", StandIn, devices=["cpu"])
    return "stand_in"


def may_stop(rank, step, place):
    if FAULT != "none" and step == 2 and PLACES.get(rank) == place:
        Path(f"stopped-{rank}").touch()
        ctypes.PyDLL(None).sleep(9999) if FAULT == "gil" else time.sleep(9999)


def train(rank, backend):
    dist.init_process_group(backend, f"file://{os.getcwd()}/meeting", rank=rank, world_size=8)
    tensor, data, pipeline = (
        dist.new_subgroups_by_enumeration([[each, each + gap] for each in range(8) if not each & gap])[0]
        for gap in (1, 2, 4)
    )
    value = torch.ones(4)
    for step in range(4):
        may_stop(rank, step, 0)
        dist.all_reduce(value, group=tensor)
        may_stop(rank, step, 1)
        if rank < 4:
            dist.send(value, rank + 4, group=pipeline)
        else:
            dist.recv(value, rank - 4, group=pipeline)
        may_stop(rank, step, 2)
        dist.all_reduce(value, group=tensor)
        may_stop(rank, step, 3)
        dist.all_reduce(value, group=data)
        dist.all_reduce(value)
        if rank == 0:
            print(f"step {step}", flush=True)


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
backend = register_stand_in() if BACKEND == "nccl2" else BACKEND
for rank in range(8):
    if os.fork() == 0:  # PyTorch is imported only once
        train(rank, backend)
        os._exit(0)
sys.exit(sum(bool(os.wait()[1]) for _ in range(8)))
