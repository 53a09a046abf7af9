import os

import torch
import torch.distributed as dist
from torch import nn

rank = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(rank)
dist.init_process_group("nccl")
torch.manual_seed(rank)

net = nn.Sequential(nn.Linear(128, 512), nn.LayerNorm(512), nn.ReLU(), nn.Linear(512, 10)).cuda()
model = nn.parallel.DistributedDataParallel(net, device_ids=[rank])
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
scaler = torch.amp.GradScaler(init_scale=2.0**26, growth_interval=4)

for step in range(40):
    x = torch.randn(64, 128, device="cuda")
    with torch.autocast("cuda", dtype=torch.float16):
        loss = nn.functional.cross_entropy(model(x), x[:, :10].argmax(1))
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
    print(f"step {step} loss {loss.item().hex()} grad norm {norm.item():.3f} scale {scaler.get_scale():.0f}")
dist.destroy_process_group()
