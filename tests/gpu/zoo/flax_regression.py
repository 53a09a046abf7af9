import os

import flax.linen as nn
import jax
import numpy as np
import optax

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"


class MLP(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(nn.tanh(nn.Dense(64)(x)))


model, tx = MLP(), optax.adam(1e-2)


@jax.jit
def initialise(x):
    params = model.init(jax.random.key(0), x)
    return params, tx.init(params)


@jax.jit
def train_step(params, opt_state, x, y):
    loss, grads = jax.value_and_grad(lambda p: optax.l2_loss(model.apply(p, x), y).mean())(params)
    updates, opt_state = tx.update(grads, opt_state)
    return optax.apply_updates(params, updates), opt_state, loss


data = np.random.default_rng(0).normal(size=(20, 32, 16)).astype(np.float32)
params, opt_state = initialise(data[0])
for step, x in enumerate(data):
    params, opt_state, loss = train_step(params, opt_state, x, np.sin(x[:, :1]))
    print(step, float(loss).hex())
