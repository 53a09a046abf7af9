import logging

import hydra
import torch
from torch import nn

log = logging.getLogger(__name__)


def mlp(width, hidden):
    return nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))


class MixerBlock(nn.Module):
    def __init__(self, dim, patches):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.tokens, self.channels = mlp(patches, 2 * patches), mlp(dim, 4 * dim)

    def forward(self, x):
        x = x + self.tokens(self.norm1(x).transpose(1, 2)).transpose(1, 2)
        return x + self.channels(self.norm2(x))


class Mixer(nn.Module):
    def __init__(self, dim, depth, patches, classes):
        super().__init__()
        self.stem = nn.Linear(48, dim)
        self.blocks = nn.Sequential(*(MixerBlock(dim, patches) for _ in range(depth)))
        self.head = nn.Linear(dim, classes)

    def forward(self, patches):
        return self.head(self.blocks(self.stem(patches)).mean(1))


@hydra.main(config_path="conf", config_name="mixer", version_base=None)
def main(cfg):
    model = Mixer(**cfg.model, classes=cfg.data.classes).to("cuda", torch.bfloat16)
    for block in model.blocks:
        block.compile(backend=cfg.train.backend)
    optimizer = torch.optim.AdamW(model.parameters(), lr=cfg.train.lr)

    for step in range(cfg.train.steps):
        x = torch.randn(cfg.data.batch_size, cfg.model.patches, 48, device="cuda", dtype=torch.bfloat16)
        y = torch.randint(cfg.data.classes, (len(x),), device="cuda")
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        log.info("step %d loss %.3f", step, loss.item())


if __name__ == "__main__":
    main()
