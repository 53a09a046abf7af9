"""Fits a neural field to samples of a simulation."""

import torch
from torch import nn

torch.set_float32_matmul_precision("high")
device = torch.device("cuda")

layers = [nn.Linear(3, 512), nn.SiLU()]
for _ in range(7):
    layers += [nn.Linear(512, 512), nn.SiLU()]
model = nn.Sequential(*layers, nn.Linear(512, 1)).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
criterion = nn.MSELoss()


def batches(count):
    for _ in range(count):
        points = torch.rand(65536, 3, device=device)
        yield points, points.sin().sum(1, keepdim=True)


def validate(count=100):
    model.eval()
    val_loss = 0
    for points, values in batches(count):
        val_loss += criterion(model(points), values)
    return val_loss / count


for epoch in range(5):
    model.train()
    for points, values in batches(10):
        optimizer.zero_grad()
        loss = criterion(model(points), values)
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}  train {loss.item():.5f}", flush=True)
    print(f"epoch {epoch}  val {validate():.5f}")
