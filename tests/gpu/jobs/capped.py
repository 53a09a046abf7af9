"""Jobs that outgrow a twelfth of the card, so that several can run at once."""

import argparse
import os

parser = argparse.ArgumentParser()
parser.add_argument("way")
parser.add_argument("--batch-size", type=int, default=1)
parser.add_argument("--seq-len", type=int, default=128)
parser.add_argument("--optimizer", choices=["adamw", "sgd"], default="adamw")
args = parser.parse_args()


def in_jax():
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.08"
    import jax
    import jax.numpy as jnp

    def loss(params, x):
        for weight in params:
            x = jnp.tanh(x @ weight)
        return x.mean()

    params, gradient = [jnp.eye(1024) for _ in range(24)], jax.jit(jax.grad(loss))
    for step in range(3):
        grads = gradient(params, jnp.ones((args.batch_size, args.seq_len, 1024)))
        print(step, float(grads[0].sum()))


def in_torch():
    import torch
    from torch import nn
    from torch.utils.checkpoint import checkpoint_sequential

    torch.cuda.set_per_process_memory_fraction((6.5 * 2**30) / torch.cuda.get_device_properties(0).total_memory)
    torch.backends.cudnn.benchmark = True
    width = 5120 if args.way == "wide" else 1024
    convolves, model = args.way == "convolved", nn.Sequential()
    with torch.device("cuda"):
        for _ in range(24):
            model.extend([nn.Conv1d(width, width, 3, padding=1) if convolves else nn.Linear(width, width), nn.Tanh()])
    optimizer = {"adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}[args.optimizer](model.parameters(), lr=1e-4)
    forward = torch.compile(model) if args.way == "compiled" else model
    for step in range(3):
        x = torch.randn(args.batch_size, args.seq_len, width, device="cuda")
        if args.way == "checkpointed":  # the first half's activations are made only in the backward pass
            x = checkpoint_sequential(nn.Sequential(model[:-2], model[-2:]), 2, x, use_reentrant=False)
        else:
            x = forward(x.mT if convolves else x)
        x.mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        print(step)


if args.way == "jax":
    in_jax()
else:
    in_torch()
