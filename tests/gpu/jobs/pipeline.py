"""One job of two processes: a JAX feeder, which preallocates most of the card, and the trainer."""

import subprocess
import sys
from pathlib import Path

FEEDER = "import sys, jax.numpy as jnp; print(jnp.ones(8).sum(), flush=True); sys.stdin.read()"

with subprocess.Popen([sys.executable, "-c", FEEDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as feeder:
    feeder.stdout.readline()
    print(f"the feeder is pid {feeder.pid}", flush=True)
    status = subprocess.call([sys.executable, Path(__file__).with_name("train.py"), *sys.argv[1:]])
sys.exit(status)
