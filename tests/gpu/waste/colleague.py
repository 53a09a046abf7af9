"""Someone else's process on the same card."""

import argparse
import time

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, default=8192)
parser.add_argument("--hold-mib", type=int, default=0)
parser.add_argument("--seconds", type=float, default=300)
parser.add_argument("--idle", action="store_true")
args = parser.parse_args()

device, dtype = ("cuda", torch.bfloat16) if torch.cuda.is_available() else ("cpu", torch.float32)
held = torch.zeros(args.hold_mib << 20, dtype=torch.uint8, device=device)
layer = torch.nn.Linear(args.size, args.size, device=device).to(dtype).requires_grad_(False)
x = torch.randn(args.size, args.size, device=device, dtype=dtype)
print("ready", flush=True)

deadline = time.monotonic() + args.seconds
while time.monotonic() < deadline:
    if args.idle:
        time.sleep(1)
    else:
        sum(layer(x)[0, 0] for _ in range(20)).item()
