import torch
from torch import nn


class Encoder(nn.Module):
    def __init__(self, dim, layers, outputs, vocab=8000):
        super().__init__()
        self.tokens = nn.Embedding(vocab, dim)
        self.positions = nn.Embedding(1024, dim)
        layer = nn.TransformerEncoderLayer(dim, max(1, dim // 64), 4 * dim, 0.0, batch_first=True, norm_first=True)
        self.body = nn.TransformerEncoder(layer, layers, nn.LayerNorm(dim), enable_nested_tensor=False)
        self.head = nn.Linear(dim, outputs)

    def forward(self, ids):
        positions = torch.arange(ids.shape[1], device=ids.device)
        return self.head(self.body(self.tokens(ids) + self.positions(positions)))


def convnet(channels, width, depth, classes):
    layers = [nn.Conv2d(channels, width, 3, stride=2, padding=1)]
    for _ in range(depth):
        layers += [nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
    net = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes))
    return net.to(memory_format=torch.channels_last)


def mixed_precision(device):
    return torch.autocast(device, torch.bfloat16, enabled=device == "cuda")
