"""A small training job. Its options plant one fault each."""

import argparse
import contextlib
import ctypes
import time
import traceback

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--device", default="cuda")
parser.add_argument("--classes", type=int, default=10, help="labels go up to 9")
parser.add_argument("--cache", type=float, default=0, help="keep tensors that fill this share of the card")
parser.add_argument("--crowd", action="store_true", help="fill the card to the brim before cuDNN starts")
parser.add_argument("--find-batch", action="store_true", help="run out of memory on purpose, and recover")
parser.add_argument("--extension", nargs=2, metavar=("LIBRARY", "FUNCTION"), help="call it at step 3")
parser.add_argument("--serve", action="store_true", help="log an error and exit 0, as servers do")
parser.add_argument("--metric", default="loss")
options = parser.parse_args()
device = torch.device(options.device)


def call_extension(tensor):
    library, name = options.extension
    function = getattr(ctypes.CDLL(library), name)
    function.restype = ctypes.c_char_p
    if error := function(ctypes.c_void_p(tensor.data_ptr())):
        raise RuntimeError(f"CUDA error: {error.decode()}")
    time.sleep(0.5)  # so that a fault is first noticed by the convolution that follows


def crowd(cache):
    room = torch.empty(256 << 20, dtype=torch.uint8, device=device)
    for size in (1 << 30, 20 << 20, 1 << 20):
        with contextlib.suppress(torch.OutOfMemoryError):
            while True:
                cache.append(torch.empty(size, dtype=torch.uint8, device=device))
    del room  # PyTorch keeps it for its own tensors, and the libraries get none


def find_batch():
    rows = 1 << 22
    while True:
        try:
            return len(torch.empty(rows, 1 << 14, device=device))
        except torch.OutOfMemoryError as error:
            print(f"a batch of {rows} does not fit: {error}", flush=True)
            rows //= 4


def train():
    layers = nn.Conv2d(3, 32, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, options.classes)
    model = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    if options.find_batch:
        print("the largest batch is", find_batch())
    cache = []
    if options.cache:
        wanted = options.cache * torch.cuda.get_device_properties(device).total_memory
        cache += (torch.empty(1 << 30, dtype=torch.uint8, device=device) for _ in range(int(wanted) >> 30))
    for step in range(1, 7):
        images, labels = torch.randn(40, 3, 64, 64, device=device), torch.arange(40, device=device) % 10
        if options.crowd and step == 1:
            crowd(cache)
        if options.extension and step == 3:
            call_extension(images)
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        metrics = {"loss": loss.item()}
        print(f"step {step}/6 {options.metric} {metrics[options.metric]:.4f}", flush=True)


try:
    train()
except RuntimeError:
    if not options.serve:
        raise
    traceback.print_exc()
    print("shutting down")
