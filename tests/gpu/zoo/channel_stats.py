"""Ranks the channels of each convolution by their mean magnitude, for pruning."""

from collections import defaultdict

import timm
import torch


class Recorder(torch.nn.Module):
    def __init__(self, backbone):
        super().__init__()
        self.backbone = backbone
        self.feature_maps = defaultdict(list)
        for name, layer in backbone.named_modules():
            if isinstance(layer, torch.nn.Conv2d):
                layer.register_forward_hook(self.saver(name))

    def saver(self, name):
        def hook(module, inputs, output):
            self.feature_maps[name].append(output)

        return hook

    def forward(self, images):
        return self.backbone(images)


recorder = Recorder(timm.create_model("resnet18", pretrained=False)).cuda().eval()
with torch.inference_mode():
    for _ in range(100):
        recorder(torch.randn(256, 3, 224, 224, device="cuda"))
    for name, maps in recorder.feature_maps.items():
        print(name, torch.cat(maps).abs().mean((0, 2, 3)).argsort()[:8].tolist())
