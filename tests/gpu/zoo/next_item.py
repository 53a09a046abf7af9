"""Recommends the next item of a session."""

import torch
from torch import nn

N_ITEMS = 50_000


class Recommender(nn.Module):
    def __init__(self, dim=64):
        super().__init__()
        self.items = nn.EmbeddingBag(N_ITEMS, dim)
        self.scorer = nn.Linear(dim, N_ITEMS)

    def forward(self, sessions):
        return self.scorer(self.items(sessions))


def train_epoch(model, optimizer, sessions):
    all_scores, all_targets = [], []
    for i, batch in enumerate(sessions.split(4096)):
        scores = model(batch[:, :-1])
        loss = nn.functional.cross_entropy(scores, batch[:, -1])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        all_scores.append(scores.detach())
        all_targets.append(batch[:, -1])
        if i % 25 == 0:
            print(f"batch {i}: {loss.item():.3f}")
    top = torch.cat(all_scores).topk(20).indices
    return (top == torch.cat(all_targets)[:, None]).any(1).float().mean().item()


if __name__ == "__main__":
    model = Recommender().cuda()
    optimizer = torch.optim.Adagrad(model.parameters(), lr=0.05)
    sessions = torch.randint(N_ITEMS, (1_000_000, 11), device="cuda")
    for epoch in range(3):
        print(f"epoch {epoch}: recall@20 {train_epoch(model, optimizer, sessions):.3f}")
