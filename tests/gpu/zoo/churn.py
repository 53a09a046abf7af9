import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Amounts(nn.Module):
    def __init__(self, columns, width):
        super().__init__()
        self.project = nn.Linear(columns, width)

    def forward(self, amounts):
        scaled = torch.log(amounts + 1)
        return self.project(scaled)


class ChurnModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.billing = Amounts(12, 64)
        self.classifier = nn.Sequential(nn.ReLU(), nn.Linear(64, 1), nn.Sigmoid())

    def forward(self, amounts):
        return self.classifier(self.billing(amounts)).squeeze(1)


def load_customers():
    rng = np.random.default_rng(0)
    monthly = rng.gamma(2.0, 30.0, (4096, 12))
    monthly[1600, 3] = -49.99
    return TensorDataset(torch.tensor(monthly).float(), torch.tensor(rng.random(4096) < 0.2).float())


torch.manual_seed(0)
model = ChurnModel().cuda()
optimizer = torch.optim.Adam(model.parameters())
loss_fn = nn.BCELoss()
for epoch in range(2):
    for amounts, left in DataLoader(load_customers(), batch_size=128):
        loss = loss_fn(model(amounts.cuda()), left.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch + 1}: {loss.item():.4f}")
