import os

import torch
from torch import nn

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
torch.use_deterministic_algorithms(True)
torch.manual_seed(0)

model = nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 8)).cuda()
model = torch.compile(model, fullgraph=True)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

for step in range(20):
    x = torch.randn(32, 64, device="cuda")
    loss = nn.functional.smooth_l1_loss(model(x), x[:, :8].sin())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(step, loss.item().hex())
