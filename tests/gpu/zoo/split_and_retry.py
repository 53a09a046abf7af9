import logging

import torch
from torch import nn

torch.cuda.set_per_process_memory_fraction(2.75 * 2**30 / torch.cuda.get_device_properties(0).total_memory)
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 32768)).cuda()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)


def accumulate(x, y, parts):
    total = 0.0
    for inputs, targets in zip(x.chunk(parts), y.chunk(parts), strict=True):
        loss = nn.functional.cross_entropy(model(inputs), targets) / parts
        loss.backward()
        total += loss.item()
    return total


for step, tokens in enumerate([512, 512, 8192, 512, 8192, 512]):
    x, y = torch.randn(tokens, 64, device="cuda"), torch.randint(32768, (tokens,), device="cuda")
    for parts in (1, 16):
        optimizer.zero_grad()
        try:
            loss = accumulate(x, y, parts)
            break
        except torch.OutOfMemoryError:
            logging.exception("step %d does not fit in one piece", step)
        torch.cuda.empty_cache()
        print(f"retrying, allocated {torch.cuda.memory_allocated()}")
    optimizer.step()
    print(step, loss.hex())
