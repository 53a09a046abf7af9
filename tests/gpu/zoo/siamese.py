import math

import torch
from torch import nn


def contrastive_loss(a, b, same, margin=1.0):
    distance = torch.sqrt(((a - b) ** 2).sum(1))
    return (same * distance**2 + (1 - same) * (margin - distance).clamp(min=0) ** 2).mean()


def pairs(signatures, writers, batch_size=32):
    first = torch.arange(len(signatures))
    second = (first * 7 + 983) % len(signatures)
    for i, j in zip(first.split(batch_size), second.split(batch_size), strict=True):
        yield signatures[i].cuda(), signatures[j].cuda(), (writers[i] == writers[j]).float().cuda()


torch.manual_seed(0)
signatures, writers = torch.randn(2003, 256), torch.randint(40, (2003,))
encoder = nn.Sequential(nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 32)).cuda()
optimizer = torch.optim.Adam(encoder.parameters(), lr=1e-3)

for step, (left, right, same) in enumerate(pairs(signatures, writers)):
    loss = contrastive_loss(encoder(left), encoder(right), same)
    if not math.isfinite(loss.item()):
        raise RuntimeError(f"Loss is {loss.item()}, stopping training")
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.4f}")
