"""Fits a model for a moment, then leaves it at a prompt, or waits for checkpoints to score."""

import argparse
import code
import time
from pathlib import Path

import torch
from nets import Encoder

parser = argparse.ArgumentParser()
parser.add_argument("--dim", type=int, default=512)
parser.add_argument("--steps", type=int, default=60)
parser.add_argument("--watch", type=Path)
args = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
model = Encoder(args.dim, 4, 10).to(device)
optimizer = torch.optim.Adam(model.parameters(), 1e-4)
ids = torch.randint(8000, (8, 64), device=device)


def get_loss():
    return torch.nn.functional.cross_entropy(model(ids).mean(1), ids[:, 0] % 10)


for _ in range(args.steps):
    optimizer.zero_grad()
    get_loss().backward()
    optimizer.step()
print("Ready, loss", get_loss().item(), flush=True)

seen = set()
while args.watch:
    for path in sorted(set(args.watch.glob("*.pt")) - seen):
        model.load_state_dict(torch.load(path))
        print(path, get_loss().item())
        seen.add(path)
    time.sleep(1)
code.interact(local=globals())
