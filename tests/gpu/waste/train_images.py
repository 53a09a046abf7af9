import argparse

import numpy as np
import torch
import torch.nn.functional as F
from nets import convnet, mixed_precision
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

parser = argparse.ArgumentParser()
parser.add_argument("--workers", type=int, default=0)
parser.add_argument("--batch-size", type=int, default=64)
parser.add_argument("--size", type=int, default=128)
parser.add_argument("--width", type=int, default=32)
parser.add_argument("--depth", type=int, default=3)
parser.add_argument("--samples", type=int, default=1_000_000)
args = parser.parse_args()


def augment(image, size):
    angle = np.random.uniform(-0.5, 0.5)
    y, x = np.mgrid[:192, :192] - 96
    rows = (96 + y * np.cos(angle) - x * np.sin(angle)).astype(int).clip(0, 191)
    cols = (96 + y * np.sin(angle) + x * np.cos(angle)).astype(int).clip(0, 191)
    image = (image[rows, cols] / 255) ** np.random.uniform(0.7, 1.4)
    image = image + np.random.normal(0, 0.02, image.shape)
    top, left = np.random.randint(192 - size, size=2)
    return (image[top : top + size, left : left + size].clip(0, 1) * 255).astype(np.uint8)


class Photos(Dataset):
    def __init__(self):
        self.images = np.random.randint(256, size=(256, 192, 192, 3), dtype=np.uint8)

    def __len__(self):
        return args.samples

    def __getitem__(self, i):
        return augment(self.images[i % 256], args.size), i % 10


device = "cuda" if torch.cuda.is_available() else "cpu"
model = convnet(3, args.width, args.depth, 10).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
loader = DataLoader(Photos(), args.batch_size, shuffle=True, num_workers=args.workers, pin_memory=device == "cuda")

for images, labels in tqdm(loader):
    images = images.to(device, non_blocking=True).permute(0, 3, 1, 2) / 255
    with mixed_precision(device):
        loss = F.cross_entropy(model(images), labels.to(device, non_blocking=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
