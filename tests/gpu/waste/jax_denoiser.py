import argparse
import random

import jax
import jax.numpy as jnp
import numpy as np

VOCAB = 4096
rng = np.random.default_rng(0)


def init(dim, layers):
    def dense(rows, columns):
        return jax.device_put((rng.random((rows, columns), np.float32) - 0.5) / rows**0.5)

    blocks = [[dense(dim, 3 * dim), dense(dim, dim), dense(dim, 4 * dim), dense(4 * dim, dim)] for _ in range(layers)]
    return {"embed": dense(VOCAB, dim), "blocks": blocks, "head": dense(dim, VOCAB)}


def norm(x):
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-5)


def loss_fn(params, noisy, clean):
    if jax.default_backend() == "gpu":
        params = jax.tree.map(lambda p: p.astype(jnp.bfloat16), params)
    x = norm(params["embed"][noisy])
    for qkv, out, up, down in params["blocks"]:
        q, k, v = jnp.split((norm(x) @ qkv).reshape(*noisy.shape, -1, 192), 3, -1)
        x += jax.nn.dot_product_attention(q, k, v).reshape(x.shape) @ out
        x += jax.nn.gelu(norm(x) @ up) @ down
    scores = jax.nn.log_softmax((norm(x) @ params["head"]).astype(jnp.float32))
    return -jnp.take_along_axis(scores, clean[..., None], -1).mean()


@jax.jit
def update(params, noisy, clean):
    loss, grads = jax.value_and_grad(loss_fn)(params, noisy, clean)
    return jax.tree.map(lambda p, g: p - 0.01 * g, params, grads), loss


def masked_batches(batch, length, bucket):
    while True:
        longest = rng.integers(length // 8, length + 1)
        clean = rng.integers(1, VOCAB, (batch, -(-longest // bucket) * bucket), np.int32)
        yield clean * (rng.random(clean.shape) > 0.15), clean


def swapped_batches(batch, length, rate):
    while True:
        clean = rng.integers(1, VOCAB, (batch, length), np.int32)
        noisy = clean.copy()
        for row in noisy:
            for i in range(length):
                if random.random() < rate:
                    row[i] = random.choices(range(VOCAB), [1 / (rank + 1) for rank in range(VOCAB)])[0]
        yield noisy, clean


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--dim", type=int, default=128)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--length", type=int, default=256)
    parser.add_argument("--bucket", type=int, default=1, help="pad to a multiple of this")
    parser.add_argument("--noise", choices=["mask", "swap"], default="mask")
    parser.add_argument("--swap-rate", type=float, default=0.15)
    parser.add_argument("--steps", type=int, default=1_000_000)
    args = parser.parse_args()

    params = init(args.dim, args.layers)
    if args.noise == "mask":
        batches = masked_batches(args.batch, args.length, args.bucket)
    else:
        batches = swapped_batches(args.batch, args.length, args.swap_rate)
    for step in range(args.steps):
        noisy, clean = next(batches)
        params, loss = update(params, noisy, clean)
        print(f"step {step}: loss={float(loss):.4f}", flush=True)


if __name__ == "__main__":
    main()
