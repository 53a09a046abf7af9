import gc

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


class Attention(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.qkv, self.drop, self.norm = nn.Linear(dim, 3 * dim), nn.Dropout(0.1), nn.LayerNorm(dim)

    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, -1)
        weights = (q @ k.mT / q.shape[-1] ** 0.5).softmax(-1)
        return self.norm(x + self.drop(weights) @ v)


torch.manual_seed(0)
layers = nn.ModuleList(Attention(32) for _ in range(4)).cuda()
optimizer = torch.optim.AdamW(layers.parameters(), lr=1e-3)

for step, length in enumerate([256, 512, 150_000, 384, 128, 200_000, 640, 256]):
    x = target = torch.randn(4, length, 32, device="cuda")
    skipped = False
    try:
        for layer in layers:
            x = checkpoint(layer, x, use_reentrant=False)
        loss = nn.functional.mse_loss(x, target.roll(1, 1))
        loss.backward()
    except torch.cuda.OutOfMemoryError:
        skipped = True
    if skipped:
        del x, target
        gc.collect()
        torch.cuda.empty_cache()
        print(f"WARNING: ran out of memory, skipping batch {step}; allocated {torch.cuda.memory_allocated()}")
    else:
        optimizer.step()
        print(step, loss.item().hex())
    optimizer.zero_grad()
