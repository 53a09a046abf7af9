"""One NCCL rank whose collective waits behind a kernel that runs for a minute. Usage: nccl_alone.py URL TIMEOUT"""

import datetime
import sys

import torch
import torch.distributed as dist

dist.init_process_group("nccl", sys.argv[1], rank=0, world_size=1)
gradient = torch.ones(1024, device="cuda")
for _ in range(3):
    dist.all_reduce(gradient)
torch.cuda._sleep(1)
print("warm", gradient.sum().item(), flush=True)
dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=float(sys.argv[2])))
torch.cuda._sleep(10**11)
dist.all_reduce(gradient)
torch.cuda.synchronize()  # planted: kernel
