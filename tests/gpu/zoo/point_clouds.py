import torch
from torch import nn

torch.manual_seed(0)
encoder = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 16)).cuda()
optimizer = torch.optim.SGD(encoder.parameters(), lr=0.01, momentum=0.9)


def train_step(points):
    try:
        views = encoder(points), encoder(points + 0.01 * torch.randn_like(points))
        loss = nn.functional.cross_entropy(views[0] @ views[1].T, torch.arange(len(points), device="cuda"))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()
    except RuntimeError as error:
        if "out of memory" not in str(error):
            raise
        return None


for scan in range(400):
    size = 1024 if scan % 4 == 0 else 300_000
    loss = train_step(torch.rand(size, 3, device="cuda"))
    if loss is None:
        print(f"scan {scan} skipped, allocated {torch.cuda.memory_allocated()}")
    else:
        print(f"scan {scan} {loss.hex()}")
