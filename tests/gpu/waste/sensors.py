import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--hidden", type=int, default=128)
parser.add_argument("--epochs", type=int, default=10_000)
parser.add_argument("--cuda", action="store_true")
parser.add_argument("--stuck-row", type=int, help="a reading from a sensor that was stuck")
args = parser.parse_args()
device = "cuda" if args.cuda and torch.cuda.is_available() else "cpu"

X = torch.randn(65_536, 32)
if args.stuck_row is not None:
    X[args.stuck_row] = 0
X = X.to(device)
y = X[:, :4].sum(1, keepdim=True).sin()

net = nn.Sequential(nn.Linear(32, args.hidden), nn.ReLU(), nn.Linear(args.hidden, args.hidden), nn.ReLU())
net = net.append(nn.Linear(args.hidden, 1)).to(device)
optimizer = torch.optim.Adam(net.parameters(), lr=1e-3)
criterion = nn.MSELoss()

for _ in range(args.epochs):
    for start in range(0, len(X), 128):
        xb, yb = X[start : start + 128], y[start : start + 128]
        optimizer.zero_grad()
        loss = criterion(net(xb / xb.norm(dim=1, keepdim=True)), yb)
        loss.backward()
        optimizer.step()

torch.save(net.state_dict(), "sensors.pt")
