"""A job that fails in a convolution, with an error that names no cause. Its options plant the cause."""

import argparse
import ctypes
import time

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--extension", help="a library whose kernel is launched, unchecked, before the third step")
parser.add_argument("--jax", action="store_true", help="start JAX, and then keep what fits of a data set on the card")
options = parser.parse_args()


def cache_what_fits(wanted):
    chunks, size = [], 1 << 30
    while wanted > 0 and size >= 1 << 20:
        try:
            chunks.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
            wanted -= size
        except torch.OutOfMemoryError:
            size //= 2
    return chunks


if options.jax:
    import jax

    seed = jax.device_put(1).block_until_ready()
model = torch.nn.Conv2d(64, 64, 3, padding=1, bias=False).cuda()
images = torch.randn(8, 64, 64, 64).cuda()
if options.jax:
    activations = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
    cache = cache_what_fits(torch.cuda.mem_get_info()[1] * 0.3)
    del activations
for step in range(1, 5):
    if options.extension and step == 3:
        ctypes.CDLL(options.extension).scatter(ctypes.c_void_p(images.data_ptr()))
        time.sleep(0.2)  # as loading the next batch would
    features = model(images)
    print(f"step {step}/4 mean {features.mean().item():.4f}", flush=True)
