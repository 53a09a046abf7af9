"""Classifies DNA sequences as enhancers or not."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

SEQ_LEN = 1000
WIDTH = 256
BATCH_SIZE = 1280
LEARNING_RATE = 3e-4


def stage(depth):
    settings = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
    return nn.Sequential(*(nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, **settings) for _ in range(depth)))


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.bases = nn.Linear(4, WIDTH)
        self.positions = nn.Parameter(torch.zeros(SEQ_LEN, WIDTH))
        self.stages = nn.ModuleList([stage(12), stage(12)])
        self.out = nn.Linear(WIDTH, 2)

    def forward(self, sequences):
        x = self.bases(nn.functional.one_hot(sequences, 4).float()) + self.positions
        for layers in self.stages:
            x = checkpoint(layers, x, use_reentrant=False)
        return self.out(x.mean(1))


def train(model, loader):
    optimizer = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE)
    for sequences, labels in loader:
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = nn.functional.cross_entropy(model(sequences.cuda()), labels.cuda())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"loss={loss.item():.4f}")


if __name__ == "__main__":
    data = TensorDataset(torch.randint(4, (1500, SEQ_LEN)), torch.randint(2, (1500,)))
    train(Classifier().cuda(), DataLoader(data, batch_size=BATCH_SIZE, shuffle=True))
