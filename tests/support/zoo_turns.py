"""Makes jobs that each need the whole card take turns on it, while their imports overlap.

The zoo's runner installs this file as the jobs' `sitecustomize`. A process takes the lock named by ZOO_CARD_LOCK just
before it starts CUDA, and holds it until it exits. Its children share its turn.
"""

import contextlib
import fcntl
import functools
import os
import sys
import time

NEARLY_EMPTY = 2 << 30  # the driver keeps about half a GiB of an idle card
PATIENCE = 10


def take_turn():
    path = os.environ.pop("ZOO_CARD_LOCK", None)
    if path is None:
        return
    if "torch" in sys.modules:
        # Every optimizer imports this, which takes seconds that would otherwise be spent holding the card.
        with contextlib.suppress(Exception):
            __import__("torch._dynamo")
    asked = time.time()
    lock = os.open(path, os.O_RDWR | os.O_CREAT)
    # Unlike flock's, this kind of lock is not inherited by a forked worker that may outlive the job.
    fcntl.lockf(lock, fcntl.LOCK_EX)
    with contextlib.suppress(Exception):
        await_empty_card()
    with open(os.environ["ZOO_TURN_LOG"], "a") as log:
        log.write(f"{asked:.2f} {time.time():.2f}\n")


def await_empty_card():
    """The driver may still be freeing the last job's memory when that job's lock is released."""
    import pynvml

    pynvml.nvmlInit()
    try:
        card = pynvml.nvmlDeviceGetHandleByIndex(0)
        deadline = time.monotonic() + PATIENCE
        while pynvml.nvmlDeviceGetMemoryInfo(card).used > NEARLY_EMPTY and time.monotonic() < deadline:
            time.sleep(0.02)
    finally:
        pynvml.nvmlShutdown()


def in_turn(start):
    @functools.wraps(start)
    def _lazy_init():
        try:
            take_turn()
            return start()
        except BaseException as error:
            error.__traceback__ = error.__traceback__.tb_next  # a bare raise does not put this frame back (3.11+)
            raise

    return _lazy_init


class ImportWatcher:
    """Finds nothing, and so is in no import's traceback."""

    wrapped = False

    def find_spec(self, name, path=None, target=None):
        if name.startswith("jax_plugins."):  # JAX loads its GPU plugin when the job first needs a device
            take_turn()
        elif not self.wrapped and "torch.cuda" in sys.modules:
            # This is in time for torch.cuda's own submodules, which copy the name.
            names = vars(sys.modules["torch.cuda"])
            if "_lazy_init" in names:
                self.wrapped = True
                names["_lazy_init"] = in_turn(names["_lazy_init"])


if "ZOO_CARD_LOCK" in os.environ:
    sys.meta_path.insert(0, ImportWatcher())
