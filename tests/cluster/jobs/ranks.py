"""Data-parallel steps over Gloo, with one fault planted on one rank.

Usage: ranks.py FAULT RANK [--timeout SECONDS] [--device cpu|cuda] [--meet URL].
A line that ends in `# planted: FAULT` is the one that a report should name.
"""

import argparse
import datetime
import os
import signal
import time

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("fault")
parser.add_argument("rank", type=int)
parser.add_argument("--timeout", type=float, default=600)
parser.add_argument("--device", default="cpu")
parser.add_argument("--meet", default="env://")
options = parser.parse_args()


def load_batch(fault):
    if fault == "exception":
        raise ValueError("the batch has no labels")  # planted: exception
    if fault == "sigkill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "sleep":
        time.sleep(1e6)  # planted: sleep
    if fault == "oom":
        torch.empty(1 << 40, device=options.device)  # planted: oom
    if fault == "index":
        torch.ones(4, device=options.device)[torch.tensor([9], device=options.device)].item()  # planted: index
    return torch.ones(1024, device=options.device)


def train():
    for step in range(10**9 if options.fault == "endless" else 6):
        fault = options.fault if dist.get_rank() == options.rank and step == 5 else None
        gradient = load_batch(fault)
        if fault == "other":
            dist.broadcast(gradient, (options.rank + 1) % dist.get_world_size())  # planted: other
        elif fault != "skip":
            dist.all_reduce(gradient)  # waits
        if dist.get_rank() == 0:
            print(f"step {step} loss {gradient.mean().item() / (step + 1):.4f}", flush=True)
        time.sleep(1 if options.fault == "endless" else 0)
    dist.barrier()  # planted: skip


if "RANK" not in os.environ:  # started by srun or mpirun
    os.environ["RANK"] = os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["SLURM_PROCID"]
    os.environ["WORLD_SIZE"] = os.environ.get("OMPI_COMM_WORLD_SIZE") or os.environ["SLURM_NTASKS"]
torch.ones(1, device=options.device)
place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
dist.init_process_group("gloo", options.meet, datetime.timedelta(seconds=120), **place)
dist.barrier()  # a short timeout must not catch a rank that is merely slow to start
set_timeout = getattr(dist, "set_timeout", None) or dist.distributed_c10d._set_pg_timeout  # renamed by 2.16
set_timeout(datetime.timedelta(seconds=options.timeout))
train()
dist.destroy_process_group()
