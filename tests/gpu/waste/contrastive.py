import argparse
from collections import deque

import torch
import torch.nn.functional as F
from nets import Encoder, mixed_precision
from tqdm import trange


def train(dim, layers, batch, length, steps, queue_size):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    encoder = Encoder(dim, layers, 128).to(device)
    optimizer = torch.optim.AdamW(encoder.parameters(), lr=1e-4)
    negatives = deque(maxlen=queue_size)
    bar = trange(steps)
    for step in bar:
        ids = torch.randint(8000, (batch, length), device=device)
        with mixed_precision(device):
            features = encoder(ids)
        left, right = (F.normalize(half.float().mean(1)) for half in features.chunk(2, 1))
        keys = torch.cat([right, negatives[-1][:, 0].float()]) if negatives else right
        loss = F.cross_entropy(left @ keys.T, torch.arange(batch, device=device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        negatives.append(F.normalize(features.detach(), dim=-1).to(features.dtype))
        if step % 10 == 0:
            bar.set_postfix(loss=loss.item())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name, default in {
        "dim": 768,
        "layers": 6,
        "batch": 64,
        "length": 512,
        "steps": 5000,
        "queue_size": None,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    train(**vars(parser.parse_args()))
