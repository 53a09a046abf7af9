import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def advance(u):
    around = jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) + jnp.roll(u, 1, 1) + jnp.roll(u, -1, 1)
    return u + 0.2 * (around - 4 * u)


def simulate(size, steps):
    u = jnp.eye(size)
    frames = []
    for t in range(steps):
        u = advance(u).block_until_ready()
        frames.append(u)
        if t % 100 == 0:
            print(f"t={t}", flush=True)
    return frames


np.save("movie.npy", np.stack([frame[::64, ::64] for frame in simulate(8192, 1000)]))
