import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class ResBlock(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv1 = nn.Conv2d(channels, channels, 3, padding=1)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x):
        return x + 0.1 * self.conv2(F.relu(self.conv1(x)))


class Denoiser(nn.Module):
    def __init__(self, channels=64, blocks=16):
        super().__init__()
        self.head = nn.Conv2d(1, channels, 3, padding=1)
        self.body = nn.Sequential(*[ResBlock(channels) for _ in range(blocks)])
        self.tail = nn.Conv2d(channels, 1, 3, padding=1)

    def forward(self, x):
        return x - self.tail(self.body(self.head(x)))


device = "cuda"
patches = TensorDataset(torch.randint(256, (1536, 1, 128, 128), dtype=torch.uint8))
loader = DataLoader(patches, batch_size=1024, shuffle=True, num_workers=2)
net = Denoiser().to(device)
opt = torch.optim.Adam(net.parameters(), 1e-4)

for i, (clean,) in enumerate(loader):
    clean = clean.to(device) / 255
    noisy = clean + 0.1 * torch.randn_like(clean)
    loss = F.l1_loss(net(noisy), clean)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(i, loss.item())
